"""Sightings in metres to the network's input. Training and inference both come through here."""

from collections.abc import Sequence

import numpy as np
import torch

from pointmac_ros.completion.admission import Sighting
from pointmac_ros.geometry.arrays import Floats, lengths, unit
from pointmac_ros.geometry.frames import ObjectFrame
from pointmac_ros.model.batch import Scans

_FARTHEST_PLANE = 3.0  # in object sizes; a plane beyond that says nothing about the shape


def normalise(
    samples: Sequence[Sighting], frame: ObjectFrame | None = None
) -> tuple[Scans, list[ObjectFrame]]:
    """A batch from the results of `sample_evenly`, and the frame that each was put in.

    That is each one's own, unless a benchmark prescribes a `frame`.
    """
    frames = [frame or sample.frame() for sample in samples]
    columns = zip(*map(scan_of, samples, frames), strict=True)
    return Scans(*(torch.from_numpy(np.array(column, np.float32)) for column in columns)), frames


def scan_of(sample: Sighting, frame: ObjectFrame) -> tuple[Floats, Floats, Floats, Floats]:
    """One object's rows of `Scans`."""
    points = frame.to_local(sample.points)
    rays, plane, log_range = np.zeros_like(points), np.zeros(4), 0.0
    if sample.origins is not None:
        rays = points - frame.to_local(sample.viewpoints)
        log_range = np.log(min(max(lengths(rays).mean(), 1), 50) / 4)
    if sample.plane is not None:
        plane = frame.plane_to_local(sample.plane).clip(-_FARTHEST_PLANE, _FARTHEST_PLANE)
    # A short scan is padded by repeating it, so its first point recurs once each time round.
    rounds = (points == points[0]).all(1).sum()
    known = [hint is not None for hint in (sample.up, sample.origins, sample.plane)]
    log_size = np.log(min(max(frame.size, 0.02), 12) / 0.35)
    return points, unit(rays), plane, np.array([*known, log_size, log_range, np.log(rounds)])
