"""Reading and writing clouds and meshes. Errors say "it", and the caller adds the path."""
