"""Every kind of input, from its messages to completed objects."""

import io
import struct
from dataclasses import replace
from types import SimpleNamespace

import feeds
import numpy as np
import pytest
from scans import mean_distance
from stage import CAMERA, CAN, CARTON, pipeline_with, shoot, surface_of

from pointmac_ros import InputError, Status
from pointmac_ros.geometry.poses import Pose
from pointmac_ros.pipeline.cameras import Lens
from pointmac_ros.pipeline.frame import Source
from pointmac_ros.pipeline.settings import INPUTS
from pointmac_ros.simulation.procedural import cuboid

SHAPES = [CAN.moved([0, -0.1, 0]), CARTON.moved([0, 0.1, 0])]
SHOT = shoot(SHAPES)


@pytest.fixture(scope="module")
def pipeline():
    return pipeline_with(gravity_frame="world", tracking=False)


@pytest.fixture
def run(pipeline, caplog):
    """Objects from left to right, and the warnings."""

    def run(input, messages=None, shot=SHOT, topic="", frames=None, **settings):
        caplog.clear()
        settings = replace(pipeline.settings, input=input, **settings)
        poses = {"world": shot.pose.inverse()} | (frames or {})
        frame = feeds.read(settings, messages or feeds.feeds(shot, SHAPES)[input], topic, **poses)
        objects = pipeline.complete(frame, settings=settings)
        return sorted(objects, key=lambda item: item.completion.box.center[0]), list(
            caplog.messages
        )

    return run


def assert_same_objects(found, expected, tolerance=0.003):
    assert len(found) == len(expected) == 2
    for a, b in zip(found, expected, strict=True):
        assert mean_distance(a.completion.points, b.completion.points) < tolerance


@pytest.mark.parametrize("input", INPUTS)
def test_every_input_gives_the_same_objects(run, input):
    (objects, warnings), (usual, _) = run(input), run("labels")
    assert (len(objects), warnings) == (2, [])
    for found, same, shape in zip(objects, usual, SHAPES, strict=True):
        assert mean_distance(same.completion.points, found.completion.points) < 0.004
        assert found.completion.box.center == pytest.approx(same.completion.box.center, abs=0.01)
        assert mean_distance(surface_of(shape), SHOT.pose.apply(found.completion.points)) < 0.006
        assert (found.cluster.support_plane is None) == (input in ("cluster_clouds", "autoware"))


@pytest.mark.parametrize(
    ("input", "source"),
    [
        ("labels", Source(2)),
        ("depth_mask", Source(2)),
        ("depth_yolo", Source(None, "t2", "carton", 0.8)),
        ("boxes", Source(None, "t2", "carton", 0.8)),
        ("autoware", Source(None, "", "car", 0.5)),
        ("raw", Source()),
    ],
)
def test_what_the_segmenter_said_is_carried_through(run, input, source):
    assert run(input)[0][1].source == source


@pytest.mark.parametrize(
    ("settings", "kept"),
    [
        ({"classes": "[Can, mug]"}, ["can"]),
        ({"ignore_classes": ["can"]}, ["carton"]),
        ({"min_score": 0.5}, ["carton"]),
        ({"workspace_frame": "world", "workspace_max": [1, 0, 1]}, ["can"]),
        ({"workspace_frame": "lost", "workspace_max": [1, 0, 1]}, ["can", "carton"]),
    ],
)
def test_filters_choose_objects(run, settings, kept):
    assert [item.source.class_name for item in run("boxes", **settings)[0]] == kept


@pytest.mark.parametrize(("kind", "encoding"), [("<u2", "16UC1"), (">u2", "mono16")])
def test_whole_numbers_of_depth_are_millimetres(run, kind, encoding):
    millimetres = np.nan_to_num(1000 * SHOT.depth, posinf=0).round().astype(kind)
    _, *rest = feeds.feeds(SHOT, SHAPES)["depth_mask"]
    found = run("depth_mask", [feeds.image(millimetres, encoding, padding=6), *rest])[0]
    assert mean_distance(found[0].completion.points, run("labels")[0][0].completion.points) < 0.002


def test_a_mask_of_another_size_is_refused_unless_it_may_be_stretched(run):
    depth, _, info = feeds.feeds(SHOT, SHAPES)["depth_mask"]
    doubled = SHOT.mask.repeat(2, 0).repeat(2, 1)
    for input, mask in [
        ("depth_mask", feeds.image(doubled.astype("u1"), "mono8")),
        ("depth_yolo", feeds.outlines(doubled)),
    ]:
        with pytest.raises(InputError, match="mask is 640 × 480, but the depth is 320 × 240"):
            run(input, [depth, mask, info])
        found = run(input, [depth, mask, info], resize_masks=True)[0]
        assert mean_distance(found[1].completion.points, run(input)[0][1].completion.points) < 0.002


@pytest.mark.parametrize(
    ("index", "changes", "cause"),
    [
        (0, {"encoding": "rgb8"}, "the depth is 'rgb8'"),
        (1, {"step": 7}, "does not suit 320 × 240"),
        (2, {"k": [0.0] * 9}, "no focal length"),
        (2, {"width": 640}, "camera_info is for 640 × 240"),
    ],
)
def test_a_wrong_image_is_named(run, index, changes, cause):
    messages = feeds.feeds(SHOT, SHAPES)["depth_mask"]
    vars(messages[index]).update(changes)
    with pytest.raises(InputError, match=cause):
        run("depth_mask", messages)


def test_one_bad_detection_does_not_cost_its_frame(run):
    messages = feeds.feeds(SHOT, SHAPES)
    messages["boxes"][1].detections[0].bbox.center.orientation.x = np.nan
    messages["depth_yolo"][1].detections[0].mask.data = []
    messages["autoware"][0].feature_objects[0].feature.cluster.width += 1
    for input in ("boxes", "depth_yolo", "autoware"):
        objects, (warning,) = run(input, messages[input])
        assert [item.completion.status for item in objects] == [Status.COMPLETED]
        assert warning.startswith("left out")


@pytest.mark.parametrize(
    ("scale", "doubt"), [(1000, "suggest millimetres"), (0.001, "suggest metres")]
)
def test_ranges_in_the_wrong_unit_are_noticed(run, scale, doubt):
    frame = SHOT.cloud()
    (warning,) = run("labels", [feeds.cloud(scale * frame.points, frame.labels)])[1]
    assert doubt in warning


@pytest.mark.parametrize("gravity_frame", ["world", ""])
def test_raw_input_tells_the_table_from_a_wall_that_fills_more_of_the_view(run, gravity_frame):
    shot = shoot([*SHAPES, cuboid(0.02, 3, 2).moved([-0.15, 0, 0])], elevation=12)
    assert (shot.mask == 3).mean() > (shot.mask == 0).mean()
    messages = [feeds.cloud(shot.frame().points)]
    objects = run("raw", messages, shot, gravity_frame=gravity_frame, max_size=0.5)[0]
    completed = [item for item in objects if item.completion.status is Status.COMPLETED]
    centres = [shot.pose.apply(item.completion.box.center) for item in completed]
    np.testing.assert_allclose(centres, [[0, -0.1, 0.06], [0, 0.1, 0.09]], atol=0.02)


@pytest.mark.parametrize("index", [1, 2], ids=["mask", "camera_info"])
def test_images_in_another_frame_are_refused_unless_that_is_the_same_place(run, index):
    messages = feeds.feeds(SHOT, SHAPES)["depth_mask"]
    messages[index].header.frame_id = "colour"
    beside = {"colour": Pose(translation=np.array([0.015, 0, 0]))}
    with pytest.raises(InputError, match=r"in the frame 'colour'.* aligned"):
        run("depth_mask", messages, frames=beside)
    assert "aligned" in run("depth_mask", messages)[1][0]
    assert run("depth_mask", messages, frames={"colour": Pose()})[1] == []
    assert run("depth_mask", messages, frames=beside, resize_masks=True)[1] == []


@pytest.mark.parametrize(
    ("model", "coefficients"),
    [
        ("plumb_bob", [-0.4, 0, 0.01, 0, 0]),
        ("rational_polynomial", [0] * 5 + [0.5, 0, 0]),
        ("equidistant", [-0.2, 0, 0, 0]),
    ],
)
def test_distorted_images_give_the_objects_of_rectified_ones(run, model, coefficients):
    rows, columns = np.mgrid[: SHOT.depth.shape[0], : SHOT.depth.shape[1]]
    x, y = (columns - CAMERA.cx) / CAMERA.fx, (rows - CAMERA.cy) / CAMERA.fy
    u, v = (np.round(a).astype(int) for a in Lens(CAMERA, model, tuple(coefficients)).distort(x, y))
    depth, mask = np.zeros_like(SHOT.depth, "f4"), np.zeros_like(SHOT.mask, "u1")
    depth[v, u], mask[v, u] = SHOT.depth, SHOT.mask
    info = feeds.camera_info(d=coefficients, distortion_model=model)
    messages, expected = (
        [feeds.image(depth, "32FC1"), feeds.image(mask, "mono8"), info],
        run("depth_mask")[0],
    )

    def offset(**options):
        found, warnings = run("depth_mask", messages, **options)
        assert not warnings
        return mean_distance(found[1].cluster.points, expected[1].cluster.points)

    assert offset() < 0.5 * offset(topic="/depth/image_rect_raw")
    assert offset(topic="/depth/image_rect_raw", depth_image="raw") == offset()


@pytest.mark.parametrize("elevation", [15, 45, 85])
def test_depth_in_a_frame_that_is_not_optical_is_noticed(run, elevation):
    shot = shoot(SHAPES, elevation=elevation)
    link = Pose(np.array([[0.0, 0, 1], [-1, 0, 0], [0, -1, 0]])) @ shot.pose.inverse()
    assert run("depth_mask", shot=shot)[1] == []
    (warning,) = run("depth_mask", shot=shot, frames={"world": link})[1]
    assert "does not look optical" in warning


def test_intrinsics_of_another_resolution_are_noticed(run):
    messages = feeds.feeds(SHOT, SHAPES)["depth_mask"]
    messages[2].k[:6] = [2 * value for value in messages[2].k[:6]]
    assert "look like those of a 639 × 479 image" in run("depth_mask", messages)[1][0]


def compressed(pixels, format, prefix=b""):
    image = pytest.importorskip("PIL.Image", reason="compressed images need Pillow")
    image.fromarray(pixels).save(content := io.BytesIO(), "JPEG" if "jpeg" in format else "PNG")
    return SimpleNamespace(header=feeds.header(), format=format, data=prefix + content.getvalue())


def test_compressed_depth_and_masks_are_read(run):
    info, near = feeds.camera_info(), np.where(SHOT.depth < 5, SHOT.depth, np.inf)
    mask = compressed(SHOT.mask.astype("u1"), "mono8; png compressed ")
    whole = np.nan_to_num(1000 * near, posinf=0).round().astype("u2")
    inverse = np.where(near < 5, 10_100 / near - 1009, 0).astype("u2")
    for depth in (
        compressed(whole, "16UC1; compressedDepth png", bytes(12)),
        compressed(inverse, "32FC1; compressedDepth", struct.pack("<iff", 0, 10_100, -1009)),
    ):
        assert_same_objects(run("depth_mask", [depth, mask, info])[0], run("depth_mask")[0])
    with pytest.raises(InputError, match="JPEG"):
        run("depth_mask", [depth, compressed(SHOT.mask.astype("u1"), "jpeg"), info])
    with pytest.raises(InputError, match="republish"):
        run("depth_mask", [compressed(whole, "16UC1; compressedDepth rvl"), mask, info])


@pytest.mark.parametrize("input", INPUTS)
@pytest.mark.parametrize(
    "shape", ["sphere hand 0.09 at 0 0 0.06", "box hand 0.1 0.1 0.3", "capsule hand wrist 0.06"]
)
def test_the_robot_is_no_object(run, input, shape):
    hand, wrist = (SHOT.pose.inverse() @ Pose(translation=np.array([0, -0.1, z])) for z in (0, 0.2))
    objects, warnings = run(input, frames={"hand": hand, "wrist": wrist}, robot_shapes=shape)
    assert ([SHOT.pose.apply(item.completion.box.center)[1] > 0 for item in objects], warnings) == (
        [True],
        [],
    )


def test_a_robot_shape_with_no_transform_removes_nothing(run):
    objects, (warning,) = run("labels", robot_shapes="sphere hand 5")
    assert (len(objects), "without a transform from 'hand'" in warning) == (2, True)
