"""How fast it is on this machine, beside baselines in the same run. Needs no ROS or Open3D."""
