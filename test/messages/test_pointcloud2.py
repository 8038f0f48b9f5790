"""PointCloud2 parsing, on plain objects with the message's attributes."""

import struct
from types import SimpleNamespace

import numpy as np
import pytest

from pointmac_ros import InputError
from pointmac_ros.formats.records import vectors
from pointmac_ros.messages.pointcloud2 import fill_cloud, view_cloud
from pointmac_ros.messages.records import completed_records, frame_of
from pointmac_ros.pipeline.frame import Source

CODES = {"b": 1, "B": 2, "h": 3, "H": 4, "i": 5, "I": 6, "f": 7, "d": 8}
XYZ = [("x", 0, "f"), ("y", 4, "f"), ("z", 8, "f")]
ROWS = [(n + 0.5, -n, 2 * n, n % 3) for n in range(6)]


def message(layout, step, rows=ROWS, height=1, padding=0, order="<", **changes):
    """Packed value by value, sharing no code with the parser."""
    width = len(rows) // height
    row_step = width * step + padding
    data = bytearray(b"\xff" * (height * row_step))
    for index, row in enumerate(rows):
        start = index // width * row_step + index % width * step
        for (_, offset, code), value in zip(layout, row, strict=False):
            struct.pack_into(order + code, data, start + offset, value)
    fields = [SimpleNamespace(name=n, offset=o, datatype=CODES[c], count=1) for n, o, c in layout]
    cloud = {"height": height, "width": width, "point_step": step, "row_step": row_step}
    return SimpleNamespace(
        **cloud | {"fields": fields, "data": data, "is_bigendian": order == ">"} | changes
    )


@pytest.mark.parametrize("seed", range(40))
def test_any_layout_gives_the_same_frame(seed):
    rng = np.random.default_rng(seed)
    names = [*"xyz", rng.choice(["label", "cluster_id", "cluster", "Label"])]
    codes = [*rng.choice(["f", "d"], 3), rng.choice(list(CODES))]
    offsets = rng.permutation(4) * 11 + rng.integers(3, size=4)
    layout = list(zip(names, offsets.tolist(), codes, strict=True))
    shape = {
        "height": rng.choice([1, 2, 3]),
        "padding": rng.choice([0, 5]),
        "order": rng.choice(["<", ">"]),
    }
    frame = frame_of(view_cloud(message(layout, 48, **shape)))
    assert np.c_[frame.points, frame.labels].tolist() == [list(row) for row in ROWS]


def test_other_fields_are_left_alone_however_odd():
    cloud = message(XYZ, 12, row_step=0)
    cloud.fields += [SimpleNamespace(name="_", offset=99, datatype=0, count=4)] * 2
    frame = frame_of(view_cloud(cloud))
    assert (len(frame.points), frame.sources) == (6, {1: Source()})


def test_an_empty_cloud_needs_no_fields():
    assert frame_of(view_cloud(message([], 0, rows=[]))).points.shape == (0, 3)


def test_a_point_with_a_nan_label_is_ignored():
    cloud = message([*XYZ, ("label", 12, "f")], 16, rows=[(1, 1, 1, np.nan), (1, 1, 1, 4)])
    assert frame_of(view_cloud(cloud)).labels.tolist() == [4]


def with_field(**changes):
    cloud = message(XYZ, 12)
    vars(cloud.fields[2]).update(changes)
    return cloud


@pytest.mark.parametrize(
    ("cloud", "cause"),
    [
        (message(XYZ[:2], 12), "no field named z"),
        (message(XYZ, 12, data=bytes(71)), "71 bytes, but 6 × 1 points of 12 bytes need 72"),
        (message(XYZ, 12, data=bytes(144)), "144 bytes"),
        (message(XYZ, 12, width=0), "72 bytes"),
        (message(XYZ, 12, point_step=0, row_step=0, data=b""), "x ends beyond its point_step"),
        (message(XYZ, 12, point_step=2**32 - 1), "72 bytes"),
        (message(XYZ, 12, height=2, row_step=20), "row_step"),
        (message(XYZ, 12, width=2**32 - 1), "the limit is"),
        (with_field(offset=9), "field z ends beyond"),
        (with_field(datatype=42), "unknown datatype 42"),
        (with_field(count=3), "3 values a point"),
        (with_field(name="x"), "field x appears twice"),
        (message([*XYZ, ("label", 12, "f")], 16, rows=[(1, 1, 1, 0.5)]), "whole numbers, not 0.5"),
    ],
)
def test_a_malformed_cloud_is_refused_with_its_cause(cloud, cause):
    with pytest.raises(InputError, match=cause):
        frame_of(view_cloud(cloud))


@pytest.mark.parametrize("seed", range(5))
def test_no_header_raises_anything_but_an_input_error(seed):
    rng, extremes = np.random.default_rng(seed), [0, 1, 2, 6, 12, 36, 72, 2**31, 2**32 - 1]
    outcomes = set()
    for _ in range(300):
        cloud = message(XYZ, 12)
        for name in rng.choice(["height", "width", "point_step", "row_step"], 2):
            setattr(cloud, name, int(rng.choice(extremes)))
        try:
            outcomes.add(len(vectors(view_cloud(cloud))) == cloud.height * cloud.width)
        except InputError:
            outcomes.add("refused")
    assert outcomes == {True, "refused"}


def test_an_empty_answer_keeps_its_fields_and_step():
    cloud = SimpleNamespace()
    fill_cloud(cloud, completed_records([]), SimpleNamespace)
    layout = {field.name: (field.offset, field.datatype) for field in cloud.fields}
    assert [layout[axis] for axis in "xyz"] == [(0, 7), (4, 7), (8, 7)]
    assert set(layout) == {
        *"xyz",
        "label",
        "observed",
        "uncertainty",
        "normal_x",
        "normal_y",
        "normal_z",
    }
    assert (cloud.width, cloud.point_step, len(cloud.data)) == (0, 36, 0)
