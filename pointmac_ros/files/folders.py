"""What a path holds: a bag, a cloud file, or a folder of them."""

import os
from collections import Counter
from pathlib import Path

from pointmac_ros.errors import InputError
from pointmac_ros.formats.clouds import READERS

BAG_SUFFIXES = (".mcap", ".db3")


def is_bag(path: Path) -> bool:
    return (path / "metadata.yaml").is_file() if path.is_dir() else path.suffix in BAG_SUFFIXES


def plan(folder: Path, suffix: str) -> tuple[dict[Path, Path], int]:
    """Its clouds and bags, each with its output's relative path, and a count of the rest."""
    sources, others = [], 0
    for parent, folders, files in os.walk(folder, onerror=_raise):
        paths = [Path(parent, name) for name in (*folders, *files) if not name.startswith(".")]
        taken = [p for p in paths if is_bag(p) or (p.suffix.lower() in READERS and not p.is_dir())]
        folders[:] = [p.name for p in paths if p.is_dir() and not is_bag(p)]
        sources += [path.relative_to(folder) for path in taken]
        others += len(paths) - len(taken) - len(folders)
    if not sources:
        raise InputError(f"{folder} holds no ROS 2 bag and no file of {' '.join(READERS)}")
    # Where a.pcd and a.ply would share an output, or its picture, each keeps its whole name.
    stems = Counter(str(path.with_suffix("")).lower() for path in sources)
    names = {p.name.lower() for p in sources}
    outputs = {}
    for path in sorted(sources):
        shared = stems[str(path.with_suffix("")).lower()] > 1 or path.stem.lower() in names
        name = (path.name if shared else path.stem) + suffix
        outputs[folder / path] = path if is_bag(folder / path) else path.with_name(name)
    return outputs, others


def _raise(error: OSError) -> None:
    raise error
