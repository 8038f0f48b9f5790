"""What came of a run: counts, problems and one frame to show, in constant memory."""

import logging
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from pointmac_ros.completion.limits import Limits
from pointmac_ros.completion.result import Status
from pointmac_ros.errors import in_options, input_log
from pointmac_ros.pipeline.frame import Frame, FrameObject
from pointmac_ros.pipeline.settings import Settings

_MOST_WARNINGS = 20


class Completed(NamedTuple):
    frame: Frame
    objects: Sequence[FrameObject]
    settings: Settings

    @property
    def fullness(self) -> tuple[int, int]:
        """As a frame to show: its inferred points, then its objects."""
        return sum(int((~o.completion.observed).sum()) for o in self.objects), len(self.objects)


class Report:
    def __init__(self) -> None:
        self.frames = self.failures = 0
        self.statuses: Counter[Status] = Counter()
        self.limits: set[Limits] = set()
        """Those that the scans were held to, which a guess may set for each."""
        self.fullest: Completed | None = None

    def add(self, completed: Completed) -> None:
        self.frames += 1
        self.statuses.update(item.completion.status for item in completed.objects)
        self.limits.add(completed.settings.limits)
        self._consider(completed)

    def include(self, part: "Report") -> None:
        self.frames, self.failures = self.frames + part.frames, self.failures + part.failures
        self.statuses += part.statuses
        self.limits |= part.limits
        if part.fullest:
            self._consider(part.fullest)

    def _consider(self, completed: Completed) -> None:
        if completed.objects and (not self.fullest or completed.fullness > self.fullest.fullness):
            self.fullest = completed


@contextmanager
def throttled_warnings(prefix: str = "") -> Iterator[None]:
    """Each is said once, and only the first few: a bag may repeat a fault in every frame."""
    said: set[str] = set()

    def is_new(record: logging.LogRecord) -> bool:
        if (text := record.getMessage()) in said or len(said) == _MOST_WARNINGS:
            return False
        said.add(text)
        last = " (further warnings are not shown)" * (len(said) == _MOST_WARNINGS)
        record.msg, record.args = prefix + in_options(text) + last, ()
        return True

    input_log.addFilter(is_new)
    try:
        yield
    finally:
        input_log.removeFilter(is_new)
