"""`Frame` and `Pipeline`, as the README shows them."""

import re
from pathlib import Path

import numpy as np
import pytest
import torch
from scans import mean_distance
from stage import CAMERA, CAN, CARTON, pipeline_with, shoot, surface_of

from pointmac_ros import Frame, InputError, Pipeline

SHAPES = [CAN.moved([0, -0.1, 0]), CARTON.moved([0, 0.1, 0])]
SHOT, K = shoot(SHAPES), CAMERA.matrix


@pytest.fixture(scope="module")
def pipeline():
    with Pipeline.load(device="cpu", steps=0, tracking=False) as pipeline:
        yield pipeline


def test_the_readme_example_runs(capsys):
    code = re.search(
        r"```python\n(.*?)```", (Path(__file__).parents[2] / "README.md").read_text(), re.DOTALL
    )[1]
    exec(code, {"depth": SHOT.depth, "mask": SHOT.mask, "K": K})
    assert len(capsys.readouterr().out.splitlines()) == 2


@pytest.mark.parametrize(
    "form", ["labels", "masks", "millimetres", "no labels", "cloud", "raw cloud"]
)
def test_every_form_of_frame_gives_the_objects(pipeline, form, caplog):
    cloud, millimetres = SHOT.cloud(), np.nan_to_num(1000 * SHOT.depth, posinf=0).astype("u2")
    frame = {
        "labels": lambda: Frame.from_depth(SHOT.depth, K.tolist(), SHOT.mask.astype(float)),
        "masks": lambda: Frame.from_depth(SHOT.depth, K, [SHOT.mask == 1, SHOT.mask == 2]),
        "millimetres": lambda: Frame.from_depth(millimetres, K, SHOT.mask),
        "no labels": lambda: Frame.from_depth(SHOT.depth, K),
        "cloud": lambda: Frame.from_cloud(cloud.points, cloud.labels),
        "raw cloud": lambda: Frame.from_cloud(cloud.points, sensor_origin=[0, 0, 0]),
    }[form]()
    objects = sorted(pipeline.complete(frame), key=lambda item: item.completion.box.center[0])
    for item, shape in zip(objects, SHAPES, strict=True):
        assert mean_distance(surface_of(shape), SHOT.pose.apply(item.completion.points)) < 0.006
    assert (frame.labels is None or [item.label for item in objects] == [1, 2], caplog.text) == (
        True,
        "",
    )


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"depth": np.zeros((240, 320, 3))}, "a colour picture"),
        ({"depth": np.zeros((240, 320), "u1")}, "uint16 in millimetres"),
        ({"K": K.T}, "transposed"),
        ({"K": np.eye(3)}, "not in pixels"),
        ({"labels": SHOT.mask.T}, "aligned"),
        ({"labels": np.random.default_rng(0).random((2, 240, 320))}, "threshold"),
        ({"pose": 2 * np.eye(4)}, "a rotation and a translation"),
        ({"stamp": np.nan}, "stamp must be"),
    ],
)
def test_a_wrong_argument_is_named(changes, cause):
    with pytest.raises(InputError, match=cause):
        Frame.from_depth(**{"depth": SHOT.depth, "K": K, "labels": SHOT.mask} | changes)


def test_a_wrong_parameter_or_frame_is_named(pipeline):
    with pytest.raises(InputError, match="did you mean budget_ms"):
        Pipeline.load(budget=5)
    with pytest.raises(InputError, match="takes a Frame"):
        pipeline.complete(SHOT.depth)


def test_the_callers_thread_limit_is_put_back():
    Pipeline.load(device="cpu", steps=0, threads=2).complete(SHOT.frame())
    assert torch.get_num_threads() == 1


@pytest.mark.parametrize("cause", ["millimetres", "'hand'", "all round the image", "DBSCAN"])
def test_input_that_cannot_be_what_was_meant_is_doubted(cause, caplog):
    shot = shoot([CAN], elevation=60)
    pipeline = pipeline_with(robot_shapes="sphere hand 0.05", tracking=False)
    caplog.clear()
    hand = {"links": {"hand": np.eye(4)}}
    pipeline.complete(Frame.from_depth(shot.depth, K, shot.mask, **hand))
    assert not caplog.messages
    frames = {
        "millimetres": lambda: Frame.from_depth(1000 * shot.depth, K, shot.mask, **hand),
        "'hand'": lambda: Frame.from_depth(shot.depth, K, shot.mask, links={"Hand": np.eye(4)}),
        "all round the image": lambda: Frame.from_depth(shot.depth, K, 1 - shot.mask, **hand),
        "DBSCAN": lambda: Frame.from_cloud(shot.cloud().points, shot.cloud().labels - 1, **hand),
    }
    pipeline.complete(frames[cause]())
    assert [cause in message for message in caplog.messages] == [True]
