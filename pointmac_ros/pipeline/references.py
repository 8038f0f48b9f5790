"""Lookalikes within a frame: which objects are compared now, and the references that they get."""

import math
import time
from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass
from itertools import count
from weakref import WeakKeyDictionary

from pointmac_ros.completion.budget import Costs
from pointmac_ros.completion.result import Completion
from pointmac_ros.geometry.arrays import Floats
from pointmac_ros.parts.lookalikes import Instance, find_reference
from pointmac_ros.parts.search import Observation
from pointmac_ros.pipeline.frame import FrameObject
from pointmac_ros.pipeline.tracking.track import Moment, shape_in_frame, shape_of


@dataclass(eq=False)
class _Entry:
    instance: Instance
    number: int
    """Shapes are numbered as they appear."""
    compared_up_to: int = -1


class ReferenceFinder:
    """It searches only when a shape is new, so a still scene costs nothing after a few frames."""

    def __init__(self) -> None:
        self._costs, self._numbers = Costs(), count()
        self._entries: WeakKeyDictionary[Completion, _Entry] = WeakKeyDictionary()

    def find(
        self, objects: list[FrameObject], deadline: Callable[[int], float], now: Moment
    ) -> dict[FrameObject, Floats]:
        """Those with most to gain go first. A kept shape for which there is no time waits.

        `deadline` gives the time by which so many references must have been found.
        """
        self._costs.begin_frame()
        found: dict[FrameObject, Floats] = {}
        entries = self._entries_of(objects, deadline(1))
        newest = max((entry.number for entry in entries.values()), default=-1)
        for item, lookalikes in _by_gain(entries, newest, now):
            if lookalikes:
                if not self._has_time(deadline(len(found) + 1)):
                    break
                whole = shape_in_frame(item, now)
                with self._costs.measuring("recognise", 1):
                    reference = find_reference(Observation(item.cluster, whole), lookalikes)
                if reference is not None:
                    found[item] = reference
                    if item.track:
                        item.track.refer_to(reference, now)
            entries[item].compared_up_to = newest
        return found

    def twin(self) -> "ReferenceFinder":
        """For another thread. It starts from what this one has learned of the costs."""
        twin = ReferenceFinder()
        twin._costs = deepcopy(self._costs)
        return twin

    def warm_up(self, item: FrameObject) -> None:
        """Load the kernels, and learn what a search costs."""
        for costs in (Costs(), self._costs):
            with costs.measuring("recognise", 0.5):  # a real one may try several
                seen = Observation(item.cluster, item.completion)
                find_reference(seen, [Instance(item.completion)])

    def _has_time(self, deadline: float) -> bool:
        return time.monotonic() + self._costs.of("recognise", 1) < deadline

    def _entries_of(self, objects: list[FrameObject], deadline: float) -> dict[FrameObject, _Entry]:
        """None while there is no time to describe every shape, or nothing to compare one with."""
        shapes = {item: shape for item in objects if (shape := shape_of(item))}
        for shape in shapes.values():
            if len(shapes) < 2 or not self._has_time(deadline):
                return {}
            if shape not in self._entries:
                self._entries[shape] = _Entry(Instance(shape), next(self._numbers))
        return {item: self._entries[shape] for item, shape in shapes.items()}


def _by_gain(
    entries: dict[FrameObject, _Entry], newest: int, now: Moment
) -> list[tuple[FrameObject, list[Instance]]]:
    """The objects that have yet to meet some shape, and their lookalikes if any of those is new."""
    due, numbers = [], {entry.instance: entry.number for entry in entries.values()}
    for item, entry in entries.items():
        if entry.compared_up_to < newest and _seeks_reference(item, now):
            lookalikes = entry.instance.lookalikes(numbers)
            if all(numbers[other] <= entry.compared_up_to for other in lookalikes):
                lookalikes = []
            gain = entry.instance.doubt - lookalikes[0].doubt if lookalikes else math.inf
            due.append((gain, item, lookalikes))
    return [(item, lookalikes) for _, item, lookalikes in sorted(due, key=lambda row: -row[0])]


def _seeks_reference(item: FrameObject, now: Moment) -> bool:
    """A known part needs none, and a cluster that is shared holds a neighbour's points."""
    if track := item.track:
        return track.reference is None and not track.part and track.apart_at == now.stamp
    return item.cluster.reference is None and not item.part
