uint32 id # That of its CompletedObject.

# Midway between the fingertips, or at the cup's lip. The gripper approaches along z, and closes along y.
geometry_msgs/PoseStamped pose

float32 width # To open to before approaching, in metres. 0 for a cup.
float32 score # From 0 to 1. It ranks grasps, and is no probability.
