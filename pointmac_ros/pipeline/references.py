"""Lookalikes within a frame: which objects are compared now, and the references that they get."""

import math
import time
from collections.abc import Callable
from weakref import WeakKeyDictionary

from pointmac_ros.completion.budget import Costs
from pointmac_ros.completion.result import Completion, Status
from pointmac_ros.geometry.arrays import Floats
from pointmac_ros.parts.lookalikes import Instance, find_reference
from pointmac_ros.parts.search import Observation
from pointmac_ros.pipeline.frame import FrameObject
from pointmac_ros.pipeline.tracking.track import Moment


class ReferenceFinder:
    def __init__(self) -> None:
        self._costs = Costs()
        self._instances: WeakKeyDictionary[Completion, Instance] = WeakKeyDictionary()

    def find(
        self, objects: list[FrameObject], deadline: Callable[[int], float], now: Moment
    ) -> dict[FrameObject, Floats]:
        """Those with most to gain go first. A kept shape for which there is no time waits.

        `deadline` gives the time by which so many references must have been found.
        """
        self._costs.begin_frame()
        shapes = {item: shape for item in objects if (shape := _shape_of(item))}
        due = [item for item in shapes if _is_due(item)]
        if len(shapes) < 2 or not due or not self._has_time(deadline(1)):
            return {}
        instances = {item: self._instance(shape) for item, shape in shapes.items()}
        lookalikes = {item: instances[item].lookalikes(instances.values()) for item in due}
        gains = {o: instances[o].doubt - like[0].doubt for o, like in lookalikes.items() if like}
        found: dict[FrameObject, Floats] = {}
        for item in sorted(due, key=lambda item: -gains.get(item, math.inf)):
            if lookalikes[item]:
                if not self._has_time(deadline(len(found) + 1)):
                    break
                whole = item.track.kept_completion(now) if item.track else item.completion
                with self._costs.measuring("recognise", 1):
                    reference = find_reference(Observation(item.cluster, whole), lookalikes[item])
                if reference is not None:
                    found[item] = reference
            if item.track:
                item.track.refer_to(found.get(item), now)
        return found

    def warm_up(self, item: FrameObject) -> None:
        """Load the kernels, and learn what a search costs."""
        for costs in (Costs(), self._costs):
            with costs.measuring("recognise", 0.5):  # a real one may try two
                seen = Observation(item.cluster, item.completion)
                find_reference(seen, [Instance(item.completion)])

    def _has_time(self, deadline: float) -> bool:
        return time.monotonic() + self._costs.of("recognise", 1) < deadline

    def _instance(self, shape: Completion) -> Instance:
        if shape not in self._instances:
            self._instances[shape] = Instance(shape)
        return self._instances[shape]


def _shape_of(item: FrameObject) -> Completion | None:
    """In any coordinates."""
    if item.track:
        return item.track.shape.completion if item.track.shape else None
    return item.completion if item.completion.status is Status.COMPLETED else None


def _is_due(item: FrameObject) -> bool:
    if item.track:
        return not (item.track.is_compared or item.track.part)
    return item.cluster.reference is None
