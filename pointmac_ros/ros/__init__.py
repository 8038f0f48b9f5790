"""The node. The only package that imports ROS; it wires and schedules, and computes nothing."""
