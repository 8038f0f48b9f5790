"""Writing files so that a reader, or a kill, never meets half of one."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pointmac_ros.errors import raise_if_interrupted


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
        raise_if_interrupted()
        draft.replace(path)
