"""The figures in /diagnostics: what became of each frame, and how the answers were."""

import time
from collections import Counter, deque
from collections.abc import Sequence
from statistics import fmean

import numpy as np

from pointmac_ros.completion.result import Status
from pointmac_ros.geometry.arrays import Floats
from pointmac_ros.pipeline.frame import Frame, FrameObject

FATES = ("answered", "skipped", "unpaired", "malformed", "failed")
"""Every frame that is received meets one."""
_WINDOW = 100  # frames
_UNADAPTED_FRAMES = 5


class Tally:
    """Not safe between threads by itself."""

    def __init__(self) -> None:
        self.counts: Counter[str] = Counter()
        """`FATES`, `received`, and the messages `lost` before the node could read them."""
        self.starved_at = -np.inf
        """When a frame last showed that the budget keeps leaving no room to adapt."""
        self._unadapted = 0
        self._last_frame: dict[str, object] = {}
        self._last_points: Floats | None = None
        self._latencies: deque[float] = deque(maxlen=_WINDOW)
        self._steps: deque[list[int]] = deque(maxlen=_WINDOW)

    def answered(
        self, frame: Frame, objects: Sequence[FrameObject], seconds: float, wanted_steps: int
    ) -> None:
        results = [item.completion for item in objects]
        statuses = Counter(result.status for result in results)
        steps = [result.steps for result in results if result.status == Status.COMPLETED]
        self.counts["answered"] += 1
        self._latencies.append(1000 * seconds)
        self._steps.append(steps)
        self._last_points = frame.points
        self._last_frame |= {f"objects {status}": statuses[status] for status in Status}
        self._last_frame["most steps"] = most = max((r.steps for r in results), default=0)
        if most or not wanted_steps:
            self._unadapted, self.starved_at = 0, -np.inf
        elif steps:
            self._unadapted += 1
            if self._unadapted >= _UNADAPTED_FRAMES:
                self.starved_at = time.monotonic()

    def values(self) -> dict[str, object]:
        if self._last_points is not None:  # counted here, so that no frame's budget pays for it
            x, y, z = np.isfinite(self._last_points).T
            self._last_frame["non-finite points"] = np.count_nonzero(~(x & y & z))
            self._last_points = None
        values: dict[str, object] = {f"frames {n}": self.counts[n] for n in ("received", *FATES)}
        values |= {"messages lost": self.counts["lost"]} | self._last_frame
        if steps := [count for frame in self._steps for count in frame]:
            values["mean steps"] = round(fmean(steps), 2)
        if latencies := sorted(self._latencies):
            values["latency median ms"] = round(latencies[len(latencies) // 2], 1)
            values["latency worst ms"] = round(latencies[-1], 1)
        return values
