"""How much of the true surface lies inside the shapes that MoveIt gets, and how large they are.

It takes a folder of frames, as `pointmac evaluate frames` does, or a pack of validation scenes.
"""

import argparse
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.spatial import ConvexHull

from pointmac_ros import Status
from pointmac_ros.geometry.planes import heights
from pointmac_ros.geometry.poses import Pose
from pointmac_ros.pipeline.collision_shapes import collision_shape
from pointmac_ros.pipeline.pipeline import Pipeline
from pointmac_ros.training.evaluation.frames import KnownFrame, frames_of, read_frames
from pointmac_ros.training.pack import Pack

SIMULATED_OBJECTS = 500
ON_SUPPORT = 0.002  # metres; the shape is cut off there, and the table is the planner's own


class Score(NamedTuple):
    inside: float
    """The share of the true surface that lies inside the shape's hull."""
    volume: float
    """That hull's, over the true one's."""
    is_sure: bool
    """Whether the object was completed, and not marked as a guess."""


def scores(frames: list[KnownFrame], pipeline: Pipeline) -> Iterator[Score]:
    for frame, cases in frames:
        for item in pipeline.complete(frame):
            if item.label not in cases or (truth := cases[item.label].surface) is None:
                continue
            hull = ConvexHull(collision_shape(item, Pose(), pipeline.settings).outline())
            plane = item.cluster.support_plane
            above = truth if plane is None else truth[heights(truth, plane) > ON_SUPPORT]
            if len(above):
                beyond = above @ hull.equations[:, :3].T + hull.equations[:, 3]
                yield Score(
                    inside=np.mean(beyond.max(1) <= 0),
                    volume=hull.volume / ConvexHull(truth).volume,
                    is_sure=item.completion.status is Status.COMPLETED
                    and not item.completion.is_guess,
                )


def summary(found: list[Score]) -> str:
    inside, volume, _ = np.transpose(found)
    return (
        f"{len(found)} objects: {inside.mean():.1%} inside, {inside.min():.1%} at worst, "
        f"and {np.mean(inside < 0.9):.1%} of objects under 90%; "
        f"{np.median(volume):.1f} times the volume (median)"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="+", type=Path)
    arguments = parser.parse_args()
    pipeline = Pipeline.load(tracking=False)
    for path in arguments.sets:
        frames = (
            read_frames(path) if path.is_dir() else frames_of(Pack.load(path), SIMULATED_OBJECTS)
        )
        found = list(scores(frames, pipeline))
        print(f"{path.name}, {summary(found)}")
        if sure := [score for score in found if score.is_sure]:
            print(f"  without guesses and failures, {summary(sure)}")


if __name__ == "__main__":
    main()
