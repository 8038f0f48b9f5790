"""Points as NumPy records, the form that messages and files share: reading ours, and theirs."""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
import numpy.typing as npt

from pointmac_ros.errors import InputError
from pointmac_ros.geometry.arrays import Floats, Ints
from pointmac_ros.pipeline.frame import Frame, FrameObject

Records = npt.NDArray[np.void]

MOST_CLOUD_POINTS = 10_000_000  # a 4K depth image has 8.3 million
LABEL_FIELDS = ("label", "cluster_id", "cluster")
COLOUR_FIELDS = ("rgb", "rgba")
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


def frame_of(records: Records) -> Frame:
    """The points of records with fields x, y and z, and the first label field that they have."""
    require_coordinates(records.dtype.names or ())
    name = next((name for name in LABEL_FIELDS if name in (records.dtype.names or ())), None)
    with np.errstate(invalid="ignore"):  # drivers send signalling NaNs
        points = vectors(records)
        if name is None:
            return Frame(points)
        labels = records[name].reshape(-1)
        if labels.dtype.kind == "f":  # as Python publishers often store them, with NaN for none
            usable = np.isfinite(labels) & np.isfinite(points).all(1)
            points, labels = points[usable], labels[usable]
            if (wrong := (labels != labels.round()) | (np.abs(labels) >= 2**32)).any():
                raise InputError(
                    f"its field {name} must hold whole numbers, not {labels[wrong][0]:g}"
                )
        return Frame(points, labels.astype(np.int64))


def colours_of(records: Records) -> Ints:
    """0xRRGGBB. The field packs four bytes, though it is usually declared as a float."""
    name = next((name for name in COLOUR_FIELDS if name in (records.dtype.names or ())), None)
    if not records.size:
        return np.zeros(0, np.int64)
    if name is None or records[name].itemsize != 4:
        raise InputError("it has no field of four bytes named rgb or rgba")
    packed = records[name].ravel()
    return (packed.view(f"{packed.dtype.byteorder}u4") & 0xFFFFFF).astype(np.int64)


def require_coordinates(names: Collection[str]) -> None:
    if absent := [axis for axis in "xyz" if axis not in names]:
        raise InputError(f"it has no field named {' or '.join(absent)}")


def labelled_records(frame: Frame) -> Records:
    """The inverse of `frame_of`, in float32."""
    columns: dict[str, npt.NDArray[Any]] = dict(
        zip("xyz", frame.points.T.astype("<f4"), strict=True)
    )
    if frame.labels is not None:
        columns["label"] = frame.labels.astype("<i4" if (frame.labels < 0).any() else "<u4")
    records = np.empty(
        len(frame.points), [(name, column.dtype) for name, column in columns.items()]
    )
    for name, column in columns.items():
        records[name] = column
    return records


def vectors(records: Records, prefix: str = "") -> Floats:
    """The fields x, y and z, or those after a prefix such as `normal_`, as (N, 3) float64."""
    found = np.empty((*records.shape, 3))
    for column, axis in enumerate("xyz"):
        found[..., column] = records[prefix + axis]
    return found.reshape(-1, 3)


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
