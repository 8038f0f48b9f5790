"""A frame to its completed objects. It needs no ROS."""
