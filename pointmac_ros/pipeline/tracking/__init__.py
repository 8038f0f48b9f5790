"""Objects across frames: who is who, how they move, and what was seen of them before."""
