"""Giving labels to points, from whatever a segmenter sends instead, or from nothing."""
