# One object, in the frame of the message that holds it. Lengths are metres.

# With any status but COMPLETED, `cloud` and the box hold only what was measured.
uint8 COMPLETED=0
uint8 TOO_FEW_POINTS=1
uint8 TOO_LARGE=2
uint8 OUT_OF_TIME=3
uint8 POOR_FIT=4

uint32 id    # Lasts across frames. The `label` of this object's points on ~/points.
uint8 status
uint16 steps # Adaptation steps run, whether or not they were kept.
uint8 views  # How many it was completed from: this one, and those gathered before.
string collision_id # Its name in MoveIt's scene, or empty.

# What the segmenter said. Strings are empty, and the score negative, where it said nothing.
bool has_source_label
int64 source_label
string source_id
string class_name
float32 score -1.0

sensor_msgs/PointCloud2 cloud  # With the fields of ~/points.

geometry_msgs/Pose box_pose    # The box's centre. Its z axis is up when that is known.
geometry_msgs/Vector3 box_size # Full lengths along its axes.

# Relative to fixed_frame if there is one, along this frame's axes. Only the linear part is estimated.
# As in sensor_msgs/Imu, covariance[0] is -1 when there is no estimate.
geometry_msgs/TwistWithCovariance velocity
builtin_interfaces/Time last_seen  # The stamp of the newest frame that measured the object.
