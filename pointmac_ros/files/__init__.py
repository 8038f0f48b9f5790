"""Point cloud files and pictures."""
