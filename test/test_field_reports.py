"""Inputs from public bug reports about neighbouring packages, where no other test has them.

The reports that other files cover:
- A scan with no full shape or canonical pose; measured points lost: test_completer.py.
- A completion that misses its scan: test_bad_clusters.py.
- Extensions that will not build: test_kernels.py, whose operators need no build.
- Depth in the wrong unit; a mask of another size: test_inputs.py.
- An empty cloud with no step: test_pointcloud2.py. An attached object added again: test_scene.py.
- Best-effort and 10 MB input; a looping bag; NaN in a marker: ros/test_faults.py.
- Incompatible QoS; an obstacle that has left: ros/test_services.py and ros/test_node.py.
- Stamps that never pair; a target sent as a named collision object: ros/test_neighbours.py.
- Those that files and bags can hold too: test_complete.py and test_bags.py.
"""

import array
import gc
import json
import os
import subprocess
import sys
import tracemalloc
from pathlib import Path
from types import SimpleNamespace as Bag

import numpy as np
import pytest
import torch
from scans import HINTS, SENSOR, block, can, mean_distance, seen
from scipy.spatial.transform import Rotation

from pointmac_ros import Cluster
from pointmac_ros.messages.pointcloud2 import fill_cloud, view_cloud
from pointmac_ros.messages.records import COMPLETED_POINT, frame_of
from pointmac_ros.pipeline.frame import Frame
from pointmac_ros.pipeline.pipeline import Pipeline
from pointmac_ros.pipeline.settings import Settings
from pointmac_ros.training.dataset import Example, Views

ROOT = Path(__file__).parents[1]


def test_training_normalises_a_crop_without_knowing_the_whole_shape():
    crop = Cluster(seen(can())[:512], **HINTS)

    def batch_with(truth):
        views = Views([], exact=True)
        views.as_simulated = lambda _: (Example(crop, *truth), 0.2)
        return views.batch([0], np.random.default_rng(0))

    short, tall = batch_with(can(256)), batch_with(can(256, height=0.6))
    assert all(map(torch.equal, short.scans, tall.scans))
    assert tall.points.std() > 2 * short.points.std()


def test_one_side_of_a_far_car_gets_a_completion_that_sits_on_it(completer):
    rng = np.random.default_rng(0)
    side = rng.uniform([20, -2.2, 0.2], [20.05, 2.2, 1.4], (400, 3))
    hints = HINTS | {"sensor_origin": [0, 0, 1.7]}
    (result,) = completer.complete([Cluster(side, **hints)], steps=0)
    assert result.status == "completed"
    assert mean_distance(result.points[result.observed], side) < 1e-9
    inferred = result.points[~result.observed]
    assert mean_distance(side, inferred) < 0.5
    assert 19.8 < np.median(inferred[:, 0]) < 22.5


@pytest.mark.parametrize("degrees", [90, 180])
def test_an_object_is_completed_however_it_is_turned_before_the_sensor(completer, degrees):
    turn = Rotation.from_euler("z", degrees + 25, degrees=True)
    points, normals = map(turn.apply, block())
    scan = seen((points, normals))
    (result,) = completer.complete([Cluster(scan, **HINTS)], steps=0)
    assert mean_distance(points, result.points) < 0.6 * mean_distance(points, scan)


def test_a_strip_of_floor_and_strays_do_not_set_the_scale(completer):
    rng, scan = np.random.default_rng(0), seen(can())
    strip = rng.uniform([-0.06, -0.04, 0], [-0.04, 0.04, 0.001], (150, 3))
    strays = rng.uniform([-0.5, -0.5, 0], 0.5, (25, 3))
    (result,) = completer.complete([Cluster(np.r_[scan, strip, strays], **HINTS)], steps=0)
    assert result.status == "completed"
    assert result.box.size.max() < 0.15
    assert mean_distance(can()[0], result.points) < 0.6 * mean_distance(can()[0], scan)


@pytest.fixture(scope="module")
def compilations():
    pytest.importorskip("open3d", reason="ray casting needs Open3D")
    path = os.pathsep.join([str(ROOT), os.environ.get("PYTHONPATH", "")])
    command = [sys.executable, ROOT / "test/first_frames.py"]
    return json.loads(subprocess.check_output(command, env=os.environ | {"PYTHONPATH": path}))


def test_after_the_warm_up_no_input_waits_for_a_compiler(compilations):
    assert (len(compilations), any(compilations.values())) == (8, False), compilations


def test_adapting_frame_after_frame_keeps_no_graph_and_no_memory():
    settings = Settings(device="cpu", budget_ms=0, steps=1, fixed_frame="world", track_timeout=0.5)
    pipeline, scan = Pipeline(settings), seen(can(600)) - SENSOR

    def held_after(stamps):
        for stamp in stamps:  # every fifth frame shows a new object
            frame = Frame(scan + np.array([0, stamp // 5 % 4, 0]), stamp=stamp / 10).as_one_object()
            assert pipeline.complete(frame)[0].completion.steps == 1
        gc.collect()
        tensors = [o for o in gc.get_objects() if issubclass(type(o), torch.Tensor)]
        return len(tensors), tracemalloc.get_traced_memory()[0]

    held_after(range(20))
    tracemalloc.start()
    try:
        before, after = held_after(range(20, 40)), held_after(range(40, 60))
    finally:
        tracemalloc.stop()
    assert after[0] <= before[0]
    assert after[1] - before[1] < 50_000


def driver_cloud(points):
    """As Ouster's driver lays it out: mixed types, and padding after the last field."""
    layout = {"x": (0, 7), "y": (4, 7), "z": (8, 7), "ring": (26, 4), "range": (32, 6)}
    fields = [Bag(name=n, offset=at, datatype=kind, count=1) for n, (at, kind) in layout.items()]
    rows = np.full((len(points), 12), np.nan, "<f4")
    rows[:, :3] = points
    size = {"height": 1, "width": len(points), "point_step": 48, "row_step": rows.nbytes}
    return Bag(fields=fields, data=rows.tobytes(), is_bigendian=False, is_dense=True, **size)


def test_a_padded_cloud_of_mixed_types_that_is_not_as_dense_as_it_claims():
    scan = (seen(can(600)) - SENSOR).astype("f4")
    cloud = driver_cloud(np.r_[[[np.inf, 0, 0], [0, np.nan, 0]], scan, [[0, 0, -np.inf]]])
    pipeline = Pipeline(Settings(device="cpu", budget_ms=0, steps=0))
    (item,) = pipeline.complete(frame_of(view_cloud(cloud)))
    result = item.completion
    assert (result.status, np.isfinite(result.points).all()) == ("completed", True)
    assert mean_distance(result.points[result.observed], scan) == 0


def test_a_clouds_data_has_the_one_type_that_rclpy_does_not_check_byte_by_byte():
    cloud = Bag()
    fill_cloud(cloud, np.zeros(100_000, COMPLETED_POINT), Bag)
    assert (type(cloud.data), cloud.data.typecode) == (array.array, "B")


@pytest.mark.parametrize("name", ["nav2_stock", "nav2_expiring"])
def test_the_costmaps_keep_floor_returns_for_clearing_and_completions_only_mark(name):
    yaml = pytest.importorskip("yaml", reason="PyYAML comes with ROS")
    text = (ROOT / f"config/{name}.yaml").read_text()
    costmap = yaml.safe_load(text)["local_costmap"]["local_costmap"]["ros__parameters"]
    layer = costmap["obstacle_layer"]
    raw, own = layer["raw"], costmap.get("completion_layer", layer)
    assert raw["clearing"] and raw["min_obstacle_height"] < 0 < layer["min_obstacle_height"]
    assert raw["raytrace_max_range"] > raw["obstacle_max_range"]
    assert "completions" in own["observation_sources"].split()
    assert own["completions"]["marking"] and not own["completions"]["clearing"]
    assert own["completions"]["max_obstacle_height"] > 0
