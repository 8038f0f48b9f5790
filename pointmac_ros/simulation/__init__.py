"""Shapes and scenes, and how depth cameras, LiDARs and segmenters see them."""
