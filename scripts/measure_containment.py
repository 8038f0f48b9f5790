"""How much of the true surface lies inside the shapes that MoveIt gets, and how large they are.

It takes a folder of frames, as `pointmac evaluate frames` does, or a pack of validation scenes.
"""

import argparse
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from scipy.spatial import ConvexHull

from pointmac_ros.geometry.planes import heights
from pointmac_ros.geometry.poses import Pose
from pointmac_ros.pipeline.collision_shapes import collision_shape
from pointmac_ros.pipeline.pipeline import Pipeline
from pointmac_ros.training.evaluation.frames import KnownFrame, frames_of, read_frames
from pointmac_ros.training.pack import Pack

SIMULATED_OBJECTS = 500
ON_SUPPORT = 0.002  # metres; the shape is cut off there, and the table is the planner's own


def scores(frames: list[KnownFrame], pipeline: Pipeline) -> Iterator[tuple[float, float]]:
    """For each object, the share inside the shape's hull, and its volume over the true hull's."""
    for frame, cases in frames:
        for item in pipeline.complete(frame):
            if item.label not in cases or (truth := cases[item.label].surface) is None:
                continue
            hull = ConvexHull(collision_shape(item, Pose(), pipeline.settings).outline())
            plane = item.cluster.support_plane
            above = truth if plane is None else truth[heights(truth, plane) > ON_SUPPORT]
            if len(above):
                beyond = above @ hull.equations[:, :3].T + hull.equations[:, 3]
                yield np.mean(beyond.max(1) <= 0), hull.volume / ConvexHull(truth).volume


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="+", type=Path)
    pipeline = Pipeline.load(tracking=False)
    for path in parser.parse_args().sets:
        frames = (
            read_frames(path) if path.is_dir() else frames_of(Pack.load(path), SIMULATED_OBJECTS)
        )
        inside, volume = np.transpose(list(scores(frames, pipeline)))
        print(
            f"{path.name}, {len(inside)} objects: {inside.mean():.1%} inside, "
            f"{inside.min():.1%} at worst, and {np.mean(inside < 0.9):.1%} of objects under 90%; "
            f"{np.median(volume):.1f} times the volume (median)"
        )


if __name__ == "__main__":
    main()
