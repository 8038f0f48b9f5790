"""Progress, for work that turns out to be long: a bar on a terminal, and else a line at times."""

import logging
import sys
import time
from collections.abc import Iterable, Iterator, Sized
from typing import TypeVar

from tqdm import tqdm

log = logging.getLogger(__name__)

Item = TypeVar("Item")
SECONDS_BETWEEN_LINES = 5.0


def with_progress(items: Iterable[Item], noun: str, total: int | None = None) -> Iterable[Item]:
    if sys.stderr.isatty():
        return tqdm(items, total=total, unit=f" {noun}", delay=1, leave=False)
    return _logged(items, noun, len(items) if isinstance(items, Sized) else total)


def _logged(items: Iterable[Item], noun: str, total: int | None) -> Iterator[Item]:
    said = time.monotonic()
    for done, item in enumerate(items, 1):
        yield item
        if time.monotonic() - said >= SECONDS_BETWEEN_LINES:
            log.info("%d%s %s", done, f" of {total}" if total else "", noun)
            said = time.monotonic()
