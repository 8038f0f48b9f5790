"""Boxes and captions for RViz. Points go on ~/points: as a marker they would cost far more."""

from collections.abc import Sequence
from typing import Any

from pointmac_ros.completion.result import Completion, Status
from pointmac_ros.geometry.arrays import lengths
from pointmac_ros.messages.geometry import fill_vector
from pointmac_ros.pipeline.frame import FrameObject

_EDGES = [(corner, corner | bit) for bit in (1, 2, 4) for corner in range(8) if not corner & bit]
_COMPLETED = {"r": 0.3, "g": 0.85, "b": 0.45, "a": 1.0}
_GUESS = {"r": 0.95, "g": 0.75, "b": 0.2, "a": 1.0}
_AS_MEASURED = {"r": 0.95, "g": 0.3, "b": 0.3, "a": 1.0}


def markers_of(header: Any, objects: Sequence[FrameObject], types: Any) -> Any:
    """A MarkerArray. `types` holds the message classes, as for an `Answer`."""
    marker = types.Marker
    # With no namespace this clears them all, and cannot be taken for a duplicate of what follows.
    markers = [marker(header=header, action=marker.DELETEALL)]
    for index, item in enumerate(objects):
        box, (colour, note) = item.completion.box, _style_of(item.completion)
        scale = max(float(lengths(box.size)), 0.05)
        common = {"header": header, "id": index, "color": types.ColorRGBA(**colour)}

        corners = [fill_vector(types.Point(), corner) for corner in box.corners()]
        edges = marker(ns="boxes", type=marker.LINE_LIST, **common)
        edges.points = [corners[end] for edge in _EDGES for end in edge]
        edges.scale.x = 0.008 * scale

        caption = marker(ns="ids", type=marker.TEXT_VIEW_FACING, **common)
        caption.text = f"{item.id}{note}"
        caption.text += f":{item.part.name}" if item.part else ""
        caption.scale.z = 0.12 * scale
        above = box.center + box.rotation[:, 2] * (box.size[2] / 2 + 0.1 * scale)
        fill_vector(caption.pose.position, above)
        markers += [edges, caption]
    return types.MarkerArray(markers=markers)


def _style_of(result: Completion) -> tuple[dict[str, float], str]:
    """A colour, and what follows the id in the caption."""
    if result.status is not Status.COMPLETED:
        return _AS_MEASURED, f":{result.status}"
    return (_GUESS, ":guess") if result.is_guess else (_COMPLETED, "")
