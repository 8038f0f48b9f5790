"""Training views drawn afresh from a pack: whole frames of its scenes, and its shapes alone."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from pointmac_ros.completion.preprocess import clean, sample_evenly
from pointmac_ros.geometry.arrays import Ints, lengths, unit
from pointmac_ros.geometry.depth_image import Camera, DepthImage
from pointmac_ros.geometry.masks import surrounding_label
from pointmac_ros.geometry.poses import Pose
from pointmac_ros.pipeline.clusters import find_objects
from pointmac_ros.pipeline.frame import Frame, Source
from pointmac_ros.pipeline.settings import Settings
from pointmac_ros.simulation.faults import DepthFaults, measured_depth, random_masks
from pointmac_ros.simulation.lone_views import gathered_view
from pointmac_ros.simulation.rendering import render
from pointmac_ros.simulation.scenes import Scene
from pointmac_ros.simulation.specimens import Specimen
from pointmac_ros.training.dataset import Batch, Example, batch_of, with_fewer_hints
from pointmac_ros.training.pack import Pack
from pointmac_ros.training.references import simulated_reference
from pointmac_ros.training.shards import VIEW_POINTS

_SIZE = 240, 320  # the middle of a larger camera's image
_LONE_SHARE, _REFERENCE_SHARE = 0.3, 0.5
_MOST_A_FRAME = 7  # so that a batch holds several scenes
_CUT_SHARE = 0.3  # of the objects that the border cuts are used, as the image is so small
_FEWEST_POINTS = 40
_NO_UP, _NO_BACKGROUND, _NO_FRAME = 0.5, 0.06, 0.08
_SETTINGS = Settings()


class Shot(NamedTuple):
    frame: Frame
    objects: list[Specimen]
    """In the camera's frame. Labels count them from 1."""

    labels: Ints
    """The exact ones."""


def shoot(scene: Scene, rng: Generator) -> Shot:
    """Through a random camera and segmenter, with the scene resized and perhaps mirrored."""
    linear = np.diag([1, rng.choice([-1, 1]), 1]) * np.exp(rng.normal(0, 0.08))
    view = scene.random_viewpoint(rng).inverse() @ Pose(linear)
    focal = np.exp(rng.uniform(np.log(380), np.log(1100))) * (0.6 if scene.kind == "room" else 1)
    camera = Camera(focal, focal, (_SIZE[1] - 1) / 2, (_SIZE[0] - 1) / 2)
    exact = render([shape.placed(view) for shape in scene.shapes()], Pose(), camera, _SIZE)
    labels = np.where(exact.shapes < len(scene.objects), exact.shapes + 1, 0).astype(np.int64)
    depth, masks = measured_depth(exact, DepthFaults.random(rng), rng), random_masks(labels, rng)
    if rng.random() < _NO_BACKGROUND:  # as from a segmenter that sends only its clusters
        depth *= masks > 0
    up = (
        None if rng.random() < _NO_UP else unit(unit(view.rotation[:, 2]) + rng.normal(0, 0.015, 3))
    )
    frame = Frame(DepthImage(depth, camera), masks, 0, sensor_is_assumed=False, up=up)
    return Shot(
        frame, [item.mapped(view.rotation, view.translation) for item in scene.objects], labels
    )


class DrawnViews:
    """They never repeat, so a batch's indices give only its size."""

    def __init__(self, pack: Pack, references: bool = False) -> None:
        self._pack, self._reference_share = pack, _REFERENCE_SHARE * references
        # Scenes show mostly small things, so furniture and cars are drawn alone more often.
        sizes = [specimen.mesh.diagonal for specimen in pack.specimens]
        weights = pack.chances * np.interp(sizes, [0.5, 1, 3, 4], [1, 2, 2, 4])
        self._lone_chances = weights / weights.sum()

    def __len__(self) -> int:
        return 2**16

    def batch(self, indices: Ints, rng: Generator) -> Batch:
        lone = int(rng.binomial(len(indices), _LONE_SHARE))
        examples = [*islice(self._alone(rng), lone)]
        examples += islice(self._in_clutter(rng), len(indices) - lone)
        for sample, points, normals in examples:
            if rng.random() < self._reference_share:
                sample.reference = simulated_reference(sample.points, points, normals, rng)
        # Shuffled, since the auxiliary tasks and the inner steps take a batch's first few.
        return batch_of([examples[index] for index in rng.permutation(len(examples))])

    def _alone(self, rng: Generator) -> Iterator[Example]:
        specimens, chances = self._pack.specimens, self._lone_chances
        while True:
            specimen = specimens[rng.choice(len(specimens), p=chances)].varied(rng)
            if view := gathered_view(shape := specimen.shape, rng):
                sample = sample_evenly(clean(view, 4096), VIEW_POINTS)
                yield Example(with_fewer_hints(sample, shape.diagonal, rng), *specimen.surface())

    def _in_clutter(self, rng: Generator) -> Iterator[Example]:
        while True:
            frame, objects, labels = shoot(
                self._pack.scenes[rng.integers(len(self._pack.scenes))], rng
            )
            usable = np.bincount(labels.ravel()) > 3 * _FEWEST_POINTS
            usable &= np.arange(len(usable)) != surrounding_label(labels)
            cut = np.union1d(labels[[0, -1]], labels[:, [0, -1]])
            usable[cut] &= rng.random(len(cut)) < _CUT_SHARE
            chosen = rng.permutation(np.flatnonzero(usable[1:]))[:_MOST_A_FRAME]
            # The rest count as background, as the objects that a detector misses do.
            sources = {label: Source(label) for label in (chosen + 1).tolist()}
            for found in find_objects(replace(frame, sources=sources), _SETTINGS):
                if len(found.cluster.points) < _FEWEST_POINTS:
                    continue
                sample = sample_evenly(clean(found.cluster, 4096), VIEW_POINTS)
                points, normals = objects[found.id - 1].surface()
                radius = lengths(points[:64] - points[:64].mean(0)).max()
                if lengths(sample.points.mean(0) - points[:64].mean(0)) < radius:  # else all bleed
                    hidden = {"free_space": None} if rng.random() < _NO_FRAME else {}
                    yield Example(sample.replace(**hidden), points, normals)
