"""Every kind of input, from its messages to completed objects."""

from dataclasses import replace

import feeds
import numpy as np
import pytest
from scans import mean_distance
from stage import CAN, CARTON, pipeline_with, shoot, surface_of

from pointmac_ros import InputError, Status
from pointmac_ros.geometry.poses import Pose
from pointmac_ros.messages.bursts import Burst
from pointmac_ros.messages.inputs import Reader
from pointmac_ros.pipeline.frame import Source
from pointmac_ros.pipeline.settings import INPUTS
from pointmac_ros.training.simulator.procedural import cuboid

SHAPES = [CAN.moved([0, -0.1, 0]), CARTON.moved([0, 0.1, 0])]
SHOT = shoot(SHAPES)


@pytest.fixture(scope="module")
def run():
    """Objects from left to right, and the warnings."""
    pipeline = pipeline_with(gravity_frame="world", tracking=False)
    usual = pipeline.settings

    def run(input, messages=None, shot=SHOT, **settings):
        messages, warnings = messages or feeds.feeds(shot, SHAPES)[input], []
        pipeline.settings = replace(usual, input=input, **settings)
        lookup = {"world": shot.pose.inverse(), "camera": Pose()}.get
        frame = Reader(pipeline.settings, messages[0].header, lookup, warnings.append).read(
            messages
        )
        objects = pipeline.process(frame, 0).objects
        return sorted(objects, key=lambda item: item.completion.box.center[0]), warnings

    return run


@pytest.mark.parametrize("input", INPUTS)
def test_every_input_gives_the_same_objects(run, input):
    (objects, warnings), (usual, _) = run(input), run("labels")
    assert (len(objects), warnings) == (2, [])
    for found, same, shape in zip(objects, usual, SHAPES, strict=True):
        assert mean_distance(same.completion.points, found.completion.points) < 0.004
        assert found.completion.box.center == pytest.approx(same.completion.box.center, abs=0.01)
        assert mean_distance(surface_of(shape), SHOT.pose.apply(found.completion.points)) < 0.006
        assert (found.support is None) == (input in ("cluster_clouds", "autoware"))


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
    frame = SHOT.frame()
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


def test_clouds_of_one_cluster_each_are_put_back_into_frames():
    burst, clouds = (
        Burst(0.02),
        [feeds.cloud(np.ones((1, 3)), seconds=s) for s in (1, 1.001, 1.016)],
    )
    assert [burst.add(cloud, now=5.0) for cloud in clouds] == [[], [], clouds[:2]]
    assert [burst.poll(now) for now in (5.01, 5.1, 5.2)] == [[], clouds[2:], []]
