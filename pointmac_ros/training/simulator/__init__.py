"""Shapes, and how depth cameras and LiDARs see them."""
