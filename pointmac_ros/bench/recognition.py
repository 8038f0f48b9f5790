"""Recognising a part among many, beside a completion and beside Open3D's global registration."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from importlib.util import find_spec
from statistics import fmean, median
from typing import Any

import numpy as np

from pointmac_ros.bench.streams import shots, things, viewpoint
from pointmac_ros.bench.studies import Row
from pointmac_ros.bench.timing import timed
from pointmac_ros.completion.completer import Completer
from pointmac_ros.geometry.arrays import Floats
from pointmac_ros.geometry.poses import Pose
from pointmac_ros.geometry.search import distances_to
from pointmac_ros.parts.library import Library
from pointmac_ros.parts.part import KnownPart
from pointmac_ros.parts.recognition import best_match
from pointmac_ros.parts.search import Candidate, Observation
from pointmac_ros.pipeline.frame import FrameObject
from pointmac_ros.pipeline.pipeline import Pipeline
from pointmac_ros.pipeline.settings import Settings
from pointmac_ros.simulation.scenes import spread

_VOXEL = 0.006  # metres, for Open3D


def recognition(completer: Completer, frames: int) -> Iterator[Row]:
    """Eight objects on a table. Open3D tries FPFH, RANSAC and ICP on just their eight parts."""
    rng = np.random.default_rng(0)
    shapes = things(10 * frames, 0.17, rng)
    parts = [KnownPart.of(str(n), *shape.sample(4096, rng)) for n, shape in enumerate(shapes, 1)]
    placed = [s.placed(p) for s, p in zip(shapes[:8], spread(shapes[:8], rng), strict=True)]
    (shot,) = shots(placed, viewpoint(0), 1, rng, bleed=False)
    objects = Pipeline(Settings(budget_ms=0, steps=0, threads=0), completer=completer).complete(
        shot.frame(0)
    )
    truths = [
        shot.pose.inverse().apply(placed[(o.label or 0) - 1].sample(20_000, rng)[0])
        for o in objects
    ]
    completing = median(timed(partial(completer.complete, [o.cluster], 0)) for o in 3 * objects)

    methods: dict[tuple[str, int], Callable[[FrameObject], Candidate | None]] = {
        ("ours", count): partial(_ours, Library(parts[:count]))
        for count in sorted({8, max(frames, 8), len(parts)})
    }
    if find_spec("open3d"):
        methods["Open3D", 8] = partial(_open3d, [(p, *_described(p.points)) for p in parts[:8]])
    for (name, count), method in methods.items():
        found, seconds = (
            [method(item) for item in objects],
            median(timed(partial(method, o)) for o in objects),
        )
        errors = [
            distances_to(points, truth).mean()
            for match, truth in zip(found, truths, strict=True)
            if match
            for points in [match.pose.inverse().apply(match.part.points[:512])]
        ]
        right = [
            bool(m and m.part.name == str(o.label)) for m, o in zip(found, objects, strict=True)
        ]
        yield {
            "method": name,
            "parts": count,
            "ms an object": 1000 * seconds,
            "× a completion": seconds / completing,
            "named right %": 100 * fmean(right),
            "error mm": 1000 * fmean(errors or [np.nan]),
        }


def _ours(library: Library, item: FrameObject) -> Candidate | None:
    match = best_match(Observation(item.cluster, item.completion), library)
    return match.candidate if match and match.is_accepted else None


def _described(points: Floats, sensor: bool = False) -> tuple[Any, Any]:
    """Downsampled, with outward normals, and its FPFH features."""
    import open3d

    cloud = open3d.geometry.PointCloud(open3d.utility.Vector3dVector(points)).voxel_down_sample(
        _VOXEL
    )
    cloud.estimate_normals(open3d.geometry.KDTreeSearchParamHybrid(2.5 * _VOXEL, 30))
    cloud.orient_normals_towards_camera_location()
    if not sensor:  # a part lies about its origin
        cloud.normals = open3d.utility.Vector3dVector(-np.asarray(cloud.normals))
    search = open3d.geometry.KDTreeSearchParamHybrid(5 * _VOXEL, 100)
    return cloud, open3d.pipelines.registration.compute_fpfh_feature(cloud, search)


def _open3d(parts: Sequence[tuple[KnownPart, Any, Any]], item: FrameObject) -> Candidate | None:
    import open3d

    tools, (scan, features) = open3d.pipelines.registration, _described(item.cluster.points, True)
    open3d.utility.random.seed(0)
    checks = [
        tools.CorrespondenceCheckerBasedOnEdgeLength(0.9),
        tools.CorrespondenceCheckerBasedOnDistance(1.5 * _VOXEL),
    ]
    results = []
    for part, cloud, own in parts:
        start = tools.registration_ransac_based_on_feature_matching(
            scan,
            cloud,
            features,
            own,
            False,
            1.5 * _VOXEL,
            checkers=checks,
            criteria=tools.RANSACConvergenceCriteria(10_000),
        )
        fit = tools.registration_icp(
            scan, cloud, _VOXEL, start.transformation, tools.TransformationEstimationPointToPlane()
        )
        results.append(
            (
                fit.fitness,
                -fit.inlier_rmse,
                Candidate(part, Pose.from_matrix(np.array(fit.transformation))),
            )
        )
    return max(results, key=lambda result: result[:2])[2]
