"""One frame of labelled points to its completed objects, with no ROS in sight."""
