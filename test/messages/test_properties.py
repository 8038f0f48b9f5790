"""Seeded properties of the PointCloud2 and depth parsers, and of a frame's way there and back."""

import struct

import feeds
import numpy as np
import pytest
from feeds import camera_info, cloud, image
from scipy.spatial.transform import Rotation
from stage import CAMERA
from test_pointcloud2 import CODES, message

from pointmac_ros import InputError
from pointmac_ros.completion.cluster import Cluster
from pointmac_ros.formats.records import vectors
from pointmac_ros.geometry.poses import Pose
from pointmac_ros.messages.pointcloud2 import view_cloud
from pointmac_ros.pipeline.settings import Settings

EXTREMES = [0, 1, 2, 3, 4, 7, 8, 12, 16, 255, 2**16, 2**31, 2**32 - 1]
ODD_NUMBERS = [0.0, -1.0, 1e-320, 1e-30, 1e30, 1e308, np.inf, np.nan]


@pytest.fixture(params=range(8))
def rng(request):
    return np.random.default_rng(request.param)


def read(input, *messages):
    return feeds.read(Settings(input=input), messages)


def outcome(input, *messages):
    try:
        frame = read(input, *messages)
    except InputError as error:
        assert "\n" not in str(error)
        return "refused"
    assert frame.points.shape[1:] == (3,)
    assert frame.labels is None or frame.labels.size == frame.size
    return "read"


def test_any_bytes_in_any_layout_read_as_struct_reads_them(rng):
    for _ in range(20):
        codes, order = rng.choice(list(CODES), 3), rng.choice(["<", ">"])
        offsets = (rng.permutation(3) * 9 + rng.integers(2)).tolist()
        height, width, padding = rng.integers(1, 5, 3).tolist()
        rows, layout = [()] * (height * width), list(zip("xyz", offsets, codes, strict=True))
        sent = message(layout, 29, rows, height, padding, order)
        sent.data = rng.bytes(len(sent.data))
        starts = [r * sent.row_step + c * 29 for r in range(height) for c in range(width)]
        expected = [
            [struct.unpack_from(order + code, sent.data, start + at)[0] for _, at, code in layout]
            for start in starts
        ]
        np.testing.assert_array_equal(vectors(view_cloud(sent)), expected)


def test_a_damaged_cloud_is_read_or_refused(rng):
    outcomes = set()
    for _ in range(100):
        sent = cloud(np.ones((12, 3)), np.ones(12, int), rng.choice(["label", "rgb"]))
        sent.data = rng.bytes(len(sent.data))
        part = rng.choice([sent, *sent.fields])
        numbers = [name for name, value in vars(part).items() if type(value) is int]
        setattr(part, rng.choice(numbers), int(rng.choice(EXTREMES)))
        outcomes |= {outcome(input, sent) for input in ("labels", "colours", "raw")}
    assert outcomes == {"read", "refused"}


def test_depth_in_any_encoding_projects_back_onto_its_pixels(rng):
    height, width = rng.integers(2, 30, 2).tolist()
    millimetres = rng.choice([0, 1, 700, 65_534], (height, width))
    mask = image(np.ones((height, width), "u1"), "mono8", padding=1)
    for kind, encoding in [("<u2", "16UC1"), (">u2", "mono16"), ("<f4", "32FC1"), (">f4", "32FC1")]:
        pixels = (millimetres / (1000 if "f" in kind else 1)).astype(kind)
        depth = image(pixels, encoding, padding=rng.integers(4))
        x, y, z = read("depth_mask", depth, mask, camera_info(height=height, width=width)).points.T
        assert z == pytest.approx(millimetres[millimetres > 0] / 1000)
        projected = np.c_[CAMERA.fy * y / z + CAMERA.cy, CAMERA.fx * x / z + CAMERA.cx]
        assert projected == pytest.approx(np.argwhere(millimetres), abs=1e-6)


def test_a_damaged_depth_frame_is_read_or_refused(rng):
    outcomes = set()
    for _ in range(200):
        depth = image(np.frombuffer(rng.bytes(4 * 48), "f4").reshape(6, 8), "32FC1")
        mask = image(rng.integers(3, size=(6, 8), dtype="u1"), "mono8")
        info = camera_info(height=6, width=8)
        part = rng.choice([depth, mask, info, info.roi])
        numbers = [name for name, value in vars(part).items() if type(value) is int]
        if rng.random() < 0.5:
            setattr(part, rng.choice(numbers), int(rng.choice(EXTREMES)))
        else:
            info.k[rng.choice([0, 2, 4, 5])] = rng.choice(ODD_NUMBERS)
        outcomes.add(outcome("depth_mask", depth, mask, info))
    assert outcomes == {"read", "refused"}


def test_a_labelled_frame_survives_its_message(rng):
    count = rng.integers(50)
    points = (rng.normal(size=(count, 3)) * 10.0 ** rng.integers(-3, 6)).astype("f4").astype(float)
    labels = rng.integers(*[(-1, 2**31), (0, 2**32)][rng.integers(2)], count)
    frame = read("labels", cloud(points, labels))
    assert frame.points.tolist() == points.tolist()
    assert not count or frame.labels.tolist() == labels.tolist()


def test_points_return_from_their_objects_frame_wherever_they_were(rng):
    points = rng.normal(size=(200, 3)) * 10.0 ** rng.uniform(-2, 1, 3)
    sensor = np.broadcast_to(rng.normal(size=3) * 30, points.shape)
    up = Rotation.random(random_state=rng).apply([0.0, 0, 1])
    pose = Pose(Rotation.random(random_state=rng).as_matrix(), rng.normal(size=3) * 1e6)
    here = Cluster(points, sensor, up)
    there = Cluster(pose.apply(points), pose.apply(sensor), pose.rotation @ up)
    local = there.object_frame().to_local(there.points)
    assert local == pytest.approx(here.object_frame().to_local(points), abs=1e-4)
    assert there.object_frame().to_world(local) == pytest.approx(there.points, abs=1e-5, rel=0)
