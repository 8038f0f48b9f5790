"""What each of an input's topics carries."""

_CLOUD, _IMAGE = "sensor_msgs/msg/PointCloud2", "sensor_msgs/msg/Image"
_TYPES = {"depth": _IMAGE, "mask": _IMAGE, "camera_info": "sensor_msgs/msg/CameraInfo"}
_FOREIGN_TYPES = {
    ("autoware", "clusters"): "tier4_perception_msgs/msg/DetectedObjectsWithFeature",
    ("depth_yolo", "detections"): "yolo_msgs/msg/DetectionArray",
    ("boxes", "detections"): "vision_msgs/msg/Detection3DArray",
}


def type_name(input: str, role: str) -> str:
    return _FOREIGN_TYPES.get((input, role)) or _TYPES.get(role, _CLOUD)
