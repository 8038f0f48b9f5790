"""A progress bar, on a terminal only, for work that turns out to be long."""

from collections.abc import Iterable
from typing import TypeVar

from tqdm import tqdm

Item = TypeVar("Item")


def with_progress(items: Iterable[Item], noun: str, total: int | None = None) -> Iterable[Item]:
    return tqdm(items, total=total, unit=f" {noun}", delay=1, leave=False, disable=None)
