import runpy
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from scans import SENSOR, can, seen

from pointmac_ros import InputError
from pointmac_ros.files.guessing import table_labels
from pointmac_ros.pipeline.clusters import find_objects
from pointmac_ros.pipeline.frame import Frame
from pointmac_ros.pipeline.settings import Settings


def split(frame, ignore_labels):
    objects = find_objects(frame, Settings(ignore_labels=ignore_labels))
    return {item.label: item.cluster for item in objects}


def on_plane(low, high):
    """A can (label 7) and a flat background (label 0), with the sensor at the origin."""
    background = np.random.default_rng(0).uniform(low, high, (9000, 3))
    points = np.r_[background, seen(can())] - SENSOR
    return Frame(points, np.where(np.arange(len(points)) < 9000, 0, 7))


TABLE = on_plane([-0.4, -0.4, 0], [0.4, 0.4, 0])


def test_labels_split_a_frame_and_invalid_points_are_dropped():
    points = np.array([[1, 0, 0], [2, 0, 0], [0, 0, 0], [np.nan, 1, 1], [3, 0, 0], [4, 0, 0]])
    clusters = split(Frame.of_points(points, np.array([9, 2, 5, 6, 9, -1])), ignore_labels=[-1])
    assert {label: c.points[:, 0].tolist() for label, c in clusters.items()} == {2: [2], 9: [1, 3]}
    assert split(Frame.of_points(points).as_one_object(), [-1])[None].points[:, 0].tolist() == [
        1,
        2,
        3,
        4,
    ]
    assert split(Frame.of_points(points[2:4]).as_one_object(), []) == {}


def test_minus_one_is_ignored_in_an_unsigned_field_too():
    assert list(split(Frame(np.ones((2, 3)), np.array([2**32 - 1, 3])), [-1])) == [3]


def test_too_many_labels_are_refused():
    with pytest.raises(InputError, match="5000 different labels"):
        split(Frame(np.ones((5000, 3)), np.arange(5000)), [])


@pytest.mark.parametrize("up", [None, np.array([0.0, 0, 1])])
def test_ignored_points_give_the_support_plane(up):
    (cluster,) = split(replace(TABLE, up=up), [0]).values()
    assert cluster.support_plane == pytest.approx([0, 0, 1, SENSOR[2]], abs=1e-6)


@pytest.mark.parametrize("up", [None, np.array([0.0, 0, 1])])
def test_a_wall_behind_is_no_support(up):
    wall = on_plane([0.5, -0.4, 0], [0.5, 0.4, 0.8])
    assert split(replace(wall, up=up), [0])[7].support_plane is None


def test_the_table_is_told_from_the_objects():
    assert table_labels(TABLE) == [0]
    assert table_labels(Frame(TABLE.points[:9000], TABLE.labels[:9000])) == []


def test_the_origin_is_the_sensor_unless_it_is_inside_the_object_or_ruled_out():
    def sensor_of(frame):
        return split(frame.as_one_object(), [])[None].sensor_origin

    points = seen(can())
    assert sensor_of(Frame(points - SENSOR)).tolist() == [0, 0, 0]
    assert sensor_of(Frame(points)) is None
    assert sensor_of(Frame(points - SENSOR).seen_from(None)) is None
    assert sensor_of(Frame(points).seen_from(SENSOR)).tolist() == [*SENSOR]


def test_settings_forgive_yaml():
    found = Settings(budget_ms=50, steps=2.0, ignore_labels=3)
    assert (found.budget_ms, found.steps, found.ignore_labels) == (50.0, 2, (3,))
    assert Settings(ignore_labels=None).ignore_labels == ()


@pytest.mark.parametrize(
    ("wrong", "line"),
    [
        ({"steps": 1.5}, "steps must be a whole number from -1 to 100, not 1.5"),
        ({"steps": True}, "steps must be a whole number"),
        ({"budget_ms": float("nan")}, "budget_ms must be a number from 0 to 3600000, not nan"),
        (
            {"reliability": "fast"},
            "reliability must be auto or best_effort or reliable, not 'fast'",
        ),
        ({"ignore_labels": ["table"]}, "ignore_labels must be a list of whole numbers"),
        ({"workspace_min": [0, 0]}, "workspace_min must be three numbers"),
        ({"workspace_min": [0, 0, 2], "workspace_max": [1, 1, 1]}, "must be below workspace_max"),
        ({"robot_shapes": "ball hand 0.1"}, "not sphere FRAME RADIUS"),
        ({"device": 0}, "device must be text, not 0"),
    ],
)
def test_a_wrong_setting_is_named(wrong, line):
    with pytest.raises(InputError, match=line):
        Settings(**wrong)


@pytest.mark.parametrize("name", ["tabletop_depth", "mobile_lidar"])
def test_the_ready_configurations_are_valid(name):
    yaml = pytest.importorskip("yaml", reason="PyYAML comes with ROS")
    text = (Path(__file__).parents[2] / f"config/{name}.yaml").read_text()
    assert Settings(**yaml.safe_load(text)["/**"]["ros__parameters"]).input == "raw"


def test_the_config_and_the_docs_follow_the_settings():
    script = Path(__file__).parents[2] / "scripts/write_parameter_reference.py"
    for path, text in runpy.run_path(str(script))["reference"]().items():
        assert path.read_text() == text, f"run {script.name}"
