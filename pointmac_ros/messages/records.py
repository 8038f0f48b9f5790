"""Frames from point records, and completed objects as records."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import numpy.typing as npt

from pointmac_ros.formats.records import Records, colours_of, labels_of, vectors
from pointmac_ros.geometry.depth_image import DepthImage
from pointmac_ros.pipeline.frame import Frame, FrameObject
from pointmac_ros.pipeline.segmentation.labelling import by_colour
from pointmac_ros.pipeline.settings import Settings

_FLOAT32_REACH = 1000.0  # metres, within which a float32 keeps a twentieth of a millimetre
COMPLETED_POINT = np.dtype(
    [
        *((axis, "<f4") for axis in "xyz"),
        ("label", "<u4"),
        ("uncertainty", "<f4"),
        *((f"normal_{axis}", "<f4") for axis in "xyz"),
        ("observed", "u1"),
    ],
    align=True,
)


def frame_of(records: Records, settings: Settings | None = None) -> Frame:
    """For the inputs labels, colours and raw. With no label field, a cloud is one object."""
    if settings and settings.input == "colours":
        return by_colour(vectors(records), colours_of(records), settings)
    if settings and settings.input == "raw":
        return Frame.of_points(vectors(records))
    frame = Frame.of_points(*labels_of(records))
    return frame.as_one_object() if frame.labels is None else frame


def labelled_records(frame: Frame) -> Records:
    """The inverse of `frame_of`, in float32."""
    columns: dict[str, npt.NDArray[Any]] = dict(
        zip("xyz", frame.points.T.astype("<f4"), strict=True)
    )
    if (labels := frame.labels) is not None:
        labels = (
            labels.ravel()[frame.data.measured()] if isinstance(frame.data, DepthImage) else labels
        )
        columns["label"] = labels.astype("<i4" if (labels < 0).any() else "<u4")
    records = np.empty(
        len(frame.points), [(name, column.dtype) for name, column in columns.items()]
    )
    for name, column in columns.items():
        records[name] = column
    return records


def completed_records(objects: Sequence[FrameObject]) -> Records:
    """All points of the objects, one object after another."""
    records = np.zeros(sum(len(item.completion.points) for item in objects), COMPLETED_POINT)
    start = 0
    for item in objects:
        result = item.completion
        rows = records[start : start + len(result.points)]
        rows["label"], rows["observed"] = item.id, result.observed
        rows["uncertainty"] = result.uncertainty
        for column, axis in enumerate("xyz"):
            rows[axis], rows[f"normal_{axis}"] = result.points[:, column], result.normals[:, column]
        start += len(rows)
    return records


def stored_records(objects: Sequence[FrameObject], unit: float = 1.0) -> Records:
    """For files: with lengths in `unit` metres, and doubles for map coordinates."""
    points = np.concatenate([item.completion.points for item in objects])
    kind = "<f8" if np.abs(points).max(initial=0) > _FLOAT32_REACH else "<f4"
    fields = [(n, kind if n in "xyz" else COMPLETED_POINT[n]) for n in COMPLETED_POINT.names or ()]
    records = completed_records(objects).astype(fields)
    records["x"], records["y"], records["z"] = points.T / unit
    records["uncertainty"] /= unit
    return records
