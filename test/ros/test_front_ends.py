"""One scene through Python, a file, a bag and the live node."""

from pathlib import Path

import feeds
import numpy as np
from bags import IMAGE, decoded, write_bag
from robot import hosting
from stage import CAMERA, CAN, CARTON, shoot
from test_neighbours import TYPES, Feeder, real

from pointmac_ros import Frame, Pipeline
from pointmac_ros.cli.main import main
from pointmac_ros.formats.records import vectors
from pointmac_ros.messages.pointcloud2 import view_cloud


def test_all_four_give_the_same_objects(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shapes = [CAN.moved([0, -0.1, 0]), CARTON.moved([0, 0.1, 0])]
    shot = shoot(shapes)
    messages = feeds.feeds(shot, shapes)["depth_mask"]
    options = ["--device", "cpu", "--steps", "1"]

    with Pipeline.load(device="cpu", steps=1) as pipeline:
        objects = pipeline.complete(Frame.from_depth(shot.depth, CAMERA.matrix, shot.mask))
    expected = np.concatenate([item.completion.points for item in objects])

    (
        np.save("depth.npy", shot.depth),
        np.save("mask.npy", shot.mask),
        np.savetxt("K.txt", CAMERA.matrix),
    )
    assert (
        main(
            [
                "complete",
                "depth.npy",
                "--mask",
                "mask.npy",
                "--camera",
                "K.txt",
                "-o",
                "out.npz",
                *options,
            ]
        )
        == 0
    )

    topics = [("/depth", IMAGE), ("/mask", IMAGE), ("/info", "sensor_msgs/msg/CameraInfo")]
    write_bag(Path("in"), [(1, *topic, m) for topic, m in zip(topics, messages, strict=True)])
    assert main(["complete", "in", "-o", "out", "--input", "depth_mask", *options]) == 0

    with hosting(input="depth_mask", steps=1, tracking=False) as robot:
        live = Feeder(robot, "depth_mask", list(map(real, TYPES["depth_mask"], messages))).answer(1)

    for points in (
        np.load("out.npz")["points"],
        vectors(view_cloud(decoded(Path("out"), "/pointmac/points")[0])),
        np.concatenate([vectors(view_cloud(item.cloud)) for item in live]),
    ):
        np.testing.assert_allclose(points, expected, atol=1e-6)
