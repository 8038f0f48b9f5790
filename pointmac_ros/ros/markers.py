"""Boxes and captions for RViz. Points go on ~/points: as a marker they would cost far more."""

from collections.abc import Sequence

from geometry_msgs.msg import Point
from std_msgs.msg import ColorRGBA, Header
from visualization_msgs.msg import Marker, MarkerArray

from pointmac_ros.completion.result import Status
from pointmac_ros.geometry.arrays import Floats, lengths
from pointmac_ros.pipeline.frame import FrameObject

_EDGES = [(corner, corner | bit) for bit in (1, 2, 4) for corner in range(8) if not corner & bit]
_COMPLETED = ColorRGBA(r=0.3, g=0.85, b=0.45, a=1.0)
_AS_MEASURED = ColorRGBA(r=0.95, g=0.3, b=0.3, a=1.0)


def markers_of(header: Header, objects: Sequence[FrameObject]) -> MarkerArray:
    # With no namespace this clears them all, and cannot be taken for a duplicate of what follows.
    markers = [Marker(header=header, action=Marker.DELETEALL)]
    for index, item in enumerate(objects):
        box, status = item.completion.box, item.completion.status
        completed, scale = status is Status.COMPLETED, max(float(lengths(box.size)), 0.05)
        common = {"header": header, "id": index, "color": _COMPLETED if completed else _AS_MEASURED}

        corners = [_point(corner) for corner in box.corners()]
        edges = Marker(ns="boxes", type=Marker.LINE_LIST, **common)
        edges.points = [corners[end] for edge in _EDGES for end in edge]
        edges.scale.x = 0.008 * scale

        caption = Marker(ns="ids", type=Marker.TEXT_VIEW_FACING, **common)
        caption.text = f"{item.id}" if completed else f"{item.id}:{status}"
        caption.scale.z = 0.12 * scale
        caption.pose.position = _point(
            box.center + box.rotation[:, 2] * (box.size[2] / 2 + 0.1 * scale)
        )
        markers += [edges, caption]
    return MarkerArray(markers=markers)


def _point(vector: Floats) -> Point:
    x, y, z = vector.tolist()
    return Point(x=x, y=y, z=z)
