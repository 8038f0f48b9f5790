"""Boxes and captions for RViz, as rclpy's messages."""

from collections.abc import Sequence
from types import SimpleNamespace

from geometry_msgs.msg import Point
from std_msgs.msg import ColorRGBA, Header
from visualization_msgs.msg import Marker, MarkerArray

from pointmac_ros.messages import markers
from pointmac_ros.pipeline.frame import FrameObject

_TYPES = SimpleNamespace(ColorRGBA=ColorRGBA, Marker=Marker, MarkerArray=MarkerArray, Point=Point)


def markers_of(header: Header, objects: Sequence[FrameObject]) -> MarkerArray:
    return markers.markers_of(header, objects, _TYPES)
