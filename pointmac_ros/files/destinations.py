"""Where an output may go: nowhere that would cost an input, or anything else in a folder."""

import os
from collections.abc import Iterable
from pathlib import Path

from pointmac_ros.errors import InputError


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
