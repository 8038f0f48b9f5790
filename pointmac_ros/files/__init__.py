"""Point cloud files, bags and pictures, and completing them with the node's own code."""
