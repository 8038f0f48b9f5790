"""A depth camera that can be moved round objects on a table. The world has z up from the table."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from pointmac_ros.geometry.arrays import unit
from pointmac_ros.geometry.depth_image import Camera
from pointmac_ros.geometry.poses import Pose
from pointmac_ros.pipeline.clusters import find_objects
from pointmac_ros.pipeline.frame import Frame
from pointmac_ros.pipeline.pipeline import Pipeline
from pointmac_ros.pipeline.settings import Settings
from pointmac_ros.simulation.procedural import cuboid, lathe
from pointmac_ros.simulation.raycasting import RayCaster

pytest.importorskip("open3d", reason="ray casting needs Open3D")
HEIGHT, WIDTH = 240, 320
CAMERA = Camera(340.0, 340.0, 159.5, 119.5)
TABLE = cuboid(1.6, 1.6, 0.02).moved([0, 0, -0.02])
CAN = cuboid(0.07, 0.07, 0.12, power=2)
CARTON = cuboid(0.13, 0.06, 0.18).turned("z", 0.5)
CONE = lathe([0.05, 0.025], [0, 0.13])
# Twins. The one that lies shows mostly one end, and so hides how long it is.
STANDING = CONE.moved([0, -0.12, 0])
LYING = CONE.turned("y", -np.pi / 2).resting().moved([0, 0.1, 0])


class Shot(NamedTuple):
    depth: np.ndarray
    mask: np.ndarray
    """0 for the table, then the objects from 1."""
    pose: Pose
    """From the camera to the world."""

    def frame(self, stamp=0.0, **changes):
        hints = {"up": self.pose.rotation[2], "to_fixed": self.pose, "stamp": stamp}
        return replace(Frame.from_depth(self.depth, CAMERA.matrix, self.mask), **hints | changes)

    def cloud(self, stamp=0.0, **changes):
        """The same as an unorganised cloud, in which the table's 0 is a label like any other."""
        image = self.frame(stamp)
        labels = self.mask.ravel()[image.data.measured()]
        return replace(image, data=image.points, labels=labels, background=-1, **changes)


def shoot(shapes, bearing=0.0, distance=0.7, elevation=30, target=(0, 0, 0.07), seed=0):
    """Angles are in degrees."""
    back = Rotation.from_euler("yz", [-elevation, bearing], degrees=True).apply([1.0, 0, 0])
    right = unit(np.cross(-back, [0, 0, 1]))
    pose = Pose(np.stack([right, np.cross(-back, right), -back], 1), target + distance * back)
    rays = Frame.from_depth(np.ones((HEIGHT, WIDTH)), CAMERA.matrix).points
    hits = RayCaster([TABLE, *shapes]).cast(pose.translation, unit(rays) @ pose.rotation.T)
    noise = np.random.default_rng(seed).normal(0, 0.0007, len(rays))
    depth = (hits.ranges * unit(rays)[:, 2] + noise).reshape(HEIGHT, WIDTH)
    mask = np.where(np.isfinite(hits.ranges), hits.shapes, 0).reshape(HEIGHT, WIDTH)
    return Shot(depth, mask.astype(np.int64), pose)


def cluster_in(shot):
    return find_objects(shot.frame(), Settings())[0].cluster


def mislocated(pose, rng, metres=0.005, degrees=1.0):
    """Off by exactly so much, in random directions."""
    shift, axis = unit(rng.normal(size=(2, 3)))
    return pose @ Pose(Rotation.from_rotvec(degrees * axis, True).as_matrix(), metres * shift)


def surface_of(shape, count=6000):
    return RayCaster([shape]).outer_surface(shape, count, np.random.default_rng(0))[:, :3]


def pipeline_with(**settings):
    usual = {"budget_ms": 0, "steps": 0, "ignore_labels": [0], "fixed_frame": "world", "threads": 1}
    return Pipeline(Settings(device="cpu", **usual | settings))


def sweep(shapes, height=0.6):
    """A 16-beam LiDAR's cloud of shapes on a floor, in its own frame."""
    elevations, bearings = np.meshgrid(np.linspace(-15, 15, 16), np.arange(0, 360, 0.4))
    angles = np.c_[-elevations.ravel(), bearings.ravel()]
    rays = Rotation.from_euler("yz", angles, degrees=True).apply([1.0, 0, 0])
    floor = cuboid(40, 40, 0.1).moved([0, 0, -0.1])
    ranges = RayCaster([floor, *shapes]).cast(np.array([0, 0, height]), rays).ranges
    ranges = ranges + np.random.default_rng(0).normal(0, 0.01, len(rays))
    seen = np.isfinite(ranges)
    return Frame(rays[seen] * ranges[seen, None], up=np.array([0.0, 0, 1]))
