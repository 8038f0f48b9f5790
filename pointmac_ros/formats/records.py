"""Points as NumPy records, the form that messages and files share."""

from collections.abc import Collection

import numpy as np
import numpy.typing as npt

from pointmac_ros.errors import InputError
from pointmac_ros.geometry.arrays import Floats, Ints

Records = npt.NDArray[np.void]

LABEL_FIELDS = ("label", "cluster_id", "cluster")
COLOUR_FIELDS = ("rgb", "rgba")


def require_coordinates(names: Collection[str]) -> None:
    if absent := [axis for axis in "xyz" if axis not in names]:
        raise InputError(f"it has no field named {' or '.join(absent)}")


def vectors(records: Records, prefix: str = "") -> Floats:
    """The fields x, y and z, or those after a prefix such as `normal_`, as (N, 3) float64."""
    found = np.empty((*records.shape, 3))
    with np.errstate(invalid="ignore"):  # drivers send signalling NaNs
        for column, axis in enumerate("xyz"):
            found[..., column] = records[prefix + axis]
    return found.reshape(-1, 3)


def colours_of(records: Records) -> Ints:
    """0xRRGGBB. The field packs four bytes, though it is usually declared as a float."""
    name = next((name for name in COLOUR_FIELDS if name in (records.dtype.names or ())), None)
    if not records.size:
        return np.zeros(0, np.int64)
    if name is None or records[name].itemsize != 4:
        raise InputError("it has no field of four bytes named rgb or rgba")
    packed = records[name].ravel()
    return (packed.view(f"{packed.dtype.byteorder}u4") & 0xFFFFFF).astype(np.int64)


def labels_of(records: Records) -> tuple[Floats, Ints | None]:
    """The points, and the first label field that they have."""
    name = next((name for name in LABEL_FIELDS if name in (records.dtype.names or ())), None)
    points = vectors(records)
    if name is None:
        return points, None
    labels = records[name].reshape(-1)
    if labels.dtype.kind == "f":  # as Python publishers often store them, with NaN for none
        usable = np.isfinite(labels) & np.isfinite(points).all(1)
        points, labels = points[usable], labels[usable]
        if (wrong := (labels != labels.round()) | (np.abs(labels) >= 2**32)).any():
            raise InputError(f"its field {name} must hold whole numbers, not {labels[wrong][0]:g}")
    return points, labels.astype(np.int64)
