"""The time budget: what each stage costs on this machine, and whether it still fits."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal

Stage = Literal["admit", "encode", "step", "finish", "refuse"]
_SMOOTHING = 0.25


class Costs:
    """Running estimates of the seconds that each stage takes for one object."""

    def __init__(self) -> None:
        self._typical: dict[Stage, float] = {}
        self._least: dict[Stage, float] = {}

    def __getitem__(self, stage: Stage) -> float:
        return self._typical.get(stage, 0.0)

    @contextmanager
    def measuring(self, stage: Stage, objects: int) -> Iterator[None]:
        start = time.monotonic()
        yield
        seconds = (time.monotonic() - start) / objects
        self._least[stage] = min(seconds, self._least.get(stage, seconds))
        self._approach(stage, seconds)

    def relax(self, *stages: Stage) -> None:
        """Hope for better times. A stage priced out by one stall would never be measured again."""
        for stage in stages:
            self._approach(stage, self._least.get(stage, 0.0))

    def _approach(self, stage: Stage, seconds: float) -> None:
        typical = self._typical.get(stage) or seconds
        self._typical[stage] = typical + _SMOOTHING * (seconds - typical)


class Deadline:
    def __init__(self, budget_ms: float | None) -> None:
        self._end = math.inf if budget_ms is None else time.monotonic() + budget_ms / 1000

    def allows(self, seconds: float) -> bool:
        return time.monotonic() + seconds < self._end
