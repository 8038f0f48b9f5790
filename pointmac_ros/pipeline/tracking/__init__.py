"""Objects across frames: their ids, their motion, and the shapes that they keep."""
