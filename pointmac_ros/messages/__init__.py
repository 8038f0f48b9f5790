"""Messages to arrays and back. Duck-typed: nothing here imports ROS."""
