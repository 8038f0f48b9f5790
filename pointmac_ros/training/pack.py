"""A pack of shapes and settled scenes. Making one needs Open3D and MuJoCo, and using it neither."""

import lzma
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt
import safetensors.numpy
import torch
from numpy.random import Generator
from tqdm import tqdm

from pointmac_ros.errors import InputError
from pointmac_ros.geometry.shapes import Shape
from pointmac_ros.simulation.procedural import MAKERS, upright_shape
from pointmac_ros.simulation.scenes import KINDS, Scene, arrange
from pointmac_ros.simulation.specimens import HANDHELD, Specimen
from pointmac_ros.tensor_files import TensorFormat
from pointmac_ros.training.shards import specimen_of

PACK = TensorFormat("pack of scenes", version=2)  # version 1 is not compressed

_MOST_TRIANGLES = 1200
_MOST_PROCEDURAL = 2800  # shapes; they take most of a pack's bytes, and each use varies them
_SMALL_OBJECTS = 0.06, 0.3  # metres across, on tables and in bins
_ROOM_OBJECTS = 3.0


class Pack(NamedTuple):
    specimens: list[Specimen]
    """At rest on the origin."""

    chances: npt.NDArray[Any]
    """Of drawing each."""

    scenes: list[Scene]

    @classmethod
    def make(
        cls, meshes: Sequence[Shape], procedural_share: float, scenes: int, rng: Generator
    ) -> "Pack":
        share = procedural_share if meshes else 1.0
        count = min(scenes, _MOST_PROCEDURAL) * (share > 0)
        families = rng.choice(list(MAKERS), count, p=[s for _, s in MAKERS.values()])
        made = [upright_shape(str(family), rng) for family in families]
        shapes = tqdm([*map(_simplified, meshes), *made], "sampling surfaces", unit="shape")
        specimens = [specimen_of(shape, rng) for shape in shapes]
        chances = np.repeat(
            [(1 - share) / max(len(meshes), 1), share / max(len(made), 1)], [len(meshes), len(made)]
        )
        pack = cls(specimens, chances / chances.sum(), [])
        sizes = np.array([specimen.mesh.diagonal for specimen in specimens])
        large = (sizes > HANDHELD) & (sizes < _ROOM_OBJECTS)
        kinds = rng.choice(list(KINDS), scenes, p=list(KINDS.values()))
        for kind in tqdm(kinds.tolist(), "settling scenes", unit="scene"):
            kind = "table" if kind == "room" and not large.any() else kind
            weights = pack.chances * (large if kind == "room" else (sizes < HANDHELD) + 0.03)
            scene = arrange(kind, partial(pack._draw, weights / weights.sum(), kind, rng), rng)
            pack.scenes.extend([scene] if scene.objects else [])
        return pack

    def _draw(self, chances: npt.NDArray[Any], kind: str, rng: Generator) -> Specimen:
        specimen = self.specimens[rng.choice(len(chances), p=chances)].varied(rng)
        if kind == "room":
            return specimen
        smallest, largest = _SMALL_OBJECTS
        size = specimen.shape.diagonal
        wanted = np.clip(size, smallest, largest * rng.uniform(0.7, 1))
        wanted = min(wanted, rng.uniform(0.1, 0.22)) if kind in ("bin", "identical") else wanted
        return specimen.mapped(np.eye(3) * wanted / size)

    def save(self, path: Path, **details: Any) -> None:
        """Samples take a byte for each coordinate, within their mesh's box."""
        meshes = [specimen.mesh for specimen in self.specimens]
        numbers = {id(mesh): number for number, mesh in enumerate(meshes)}
        objects = [item for scene in self.scenes for item in scene.objects]
        reaches = np.array([np.abs(mesh.vertices).max(0) + 1e-9 for mesh in meshes])
        units = np.c_[reaches, np.ones_like(reaches)][:, None] / 127
        arrays = {
            "chances": self.chances,
            "mesh_sizes": np.array([(len(m.vertices), len(m.triangles)) for m in meshes]),
            "vertices": np.concatenate([m.vertices for m in meshes]).astype(np.float16),
            "triangles": np.concatenate([m.triangles for m in meshes]).astype(np.int16),
            "units": units.astype(np.float32),
            "samples": (np.array([s.samples for s in self.specimens]) / units).round().astype("i1"),
            "scene_sizes": np.array([(len(s.objects), len(s.fixtures)) for s in self.scenes]),
            "objects": np.array([numbers[id(item.mesh)] for item in objects]),
            "matrices": np.array([item.matrix for item in objects], np.float32),
            "fixtures": np.concatenate([scene.fixtures for scene in self.scenes]),
        }
        plain = safetensors.numpy.save({n: np.ascontiguousarray(a) for n, a in arrays.items()})
        tensors = {"xz": torch.tensor(np.frombuffer(lzma.compress(plain, preset=1), np.uint8))}
        PACK.write(path, tensors, kinds=[scene.kind for scene in self.scenes], **details)

    @classmethod
    def load(cls, path: Path) -> "Pack":
        tensors, details = PACK.read(path)
        arrays = {name: tensor.numpy() for name, tensor in tensors.items()}
        if "xz" in arrays:
            try:
                arrays = safetensors.numpy.load(lzma.decompress(arrays["xz"].tobytes()))
            except lzma.LZMAError as error:
                raise InputError(
                    f"{path} is damaged ({error}); delete it to make it again"
                ) from error

        def pieces(name: str, sizes: str, column: int) -> list[npt.NDArray[Any]]:
            return np.split(arrays[name], np.cumsum(arrays[sizes][:-1, column]))

        specimens = [
            Specimen(Shape(vertices.astype(float), triangles.astype(int)), samples, np.eye(4))
            for vertices, triangles, samples in zip(
                pieces("vertices", "mesh_sizes", 0),
                pieces("triangles", "mesh_sizes", 1),
                arrays["samples"] * arrays["units"],
                strict=True,
            )
        ]
        scenes = [
            Scene(
                kind,
                [replace(specimens[n], matrix=m) for n, m in zip(numbers, matrices, strict=True)],
                [(low, high) for low, high in fixtures],
            )
            for kind, numbers, matrices, fixtures in zip(
                details["kinds"],
                pieces("objects", "scene_sizes", 0),
                pieces("matrices", "scene_sizes", 0),
                pieces("fixtures", "scene_sizes", 1),
                strict=True,
            )
        ]
        return cls(specimens, arrays["chances"], scenes)


def _simplified(shape: Shape) -> Shape:
    if len(shape.triangles) <= _MOST_TRIANGLES:
        return shape
    import open3d

    mesh = open3d.geometry.TriangleMesh(
        open3d.utility.Vector3dVector(shape.vertices),
        open3d.utility.Vector3iVector(shape.triangles),
    )
    mesh = mesh.remove_duplicated_vertices().simplify_quadric_decimation(_MOST_TRIANGLES)
    mesh.remove_unreferenced_vertices()
    return Shape(np.array(mesh.vertices), np.array(mesh.triangles), shape.family).resting()
