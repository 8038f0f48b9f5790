"""Known parts: their files, recognising them in a frame, and learning new ones."""
