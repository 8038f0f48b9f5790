"""Writing files so that a reader, or a kill, never meets half of one, and no input is lost."""

import os
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from pointmac_ros.errors import InputError


def write_atomically(path: Path, data: bytes) -> None:
    """Replace `path` with `data` in one step, creating its folder if need be."""
    with drafting(path) as draft:
        draft.write_bytes(data)


@contextmanager
def drafting(path: Path) -> Iterator[Path]:
    """Where to make a file or a folder, which becomes `path` in one step if all goes well.

    The draft has the same name, in a hidden folder beside it. A folder replaces only an empty one.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(".part", ".pointmac-", path.parent) as hidden:
        draft = Path(hidden, path.name)
        yield draft
        for made in filter(Path.is_file, Path(hidden).rglob("*")):
            with made.open("rb+") as file:
                os.fsync(file.fileno())
        draft.replace(path)


def require_apart(output: Path, inputs: Iterable[Path]) -> None:
    """Refuse an output that is an input, or lies in one, under whatever name or link."""
    real = Path(os.path.realpath(output))
    places = [place for place in (real, *real.parents) if place.exists()]
    for source in filter(Path.exists, inputs):
        if any(map(source.samefile, places)):
            raise InputError(f"{output} would be written over the input {source}; choose another")


def require_vacant(folder: Path) -> None:
    """Replacing a folder would delete whatever else it holds."""
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder} exists already; remove it, or choose another output")
