"""Grasps from a completed scene, and a simulated cell that tries them."""
