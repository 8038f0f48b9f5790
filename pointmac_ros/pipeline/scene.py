"""What a planner's scene should hold, and the fewest changes that keep it so.

A wrist camera loses its target on every approach, so nothing goes for being out of sight.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import count, product

import numpy as np

from pointmac_ros.completion.result import Status
from pointmac_ros.errors import InputError
from pointmac_ros.geometry.arrays import Floats, Mask, lengths, unit
from pointmac_ros.geometry.boxes import Box, rough_box
from pointmac_ros.geometry.clouds import span
from pointmac_ros.geometry.free_space import FreeSpaceMap
from pointmac_ros.geometry.poses import Pose
from pointmac_ros.geometry.sampling import subsample
from pointmac_ros.pipeline.collision_shapes import CollisionShape, collision_shape
from pointmac_ros.pipeline.frame import MOST_OBJECTS, FrameObject
from pointmac_ros.pipeline.settings import Settings

PREFIX = "pointmac_"
_DIRECTIONS = unit(np.array([d for d in product([-1.0, 0, 1], repeat=3) if any(d)])).T
_SAMPLES = 256
_VACANT_FRAMES = 3
_HELD_MARGIN = 0.02  # metres; a grasp shifts what it takes


@dataclass
class Diff:
    added: dict[str, CollisionShape] = field(default_factory=dict)
    removed: list[str] = field(default_factory=list)


@dataclass
class _Entry:
    outline: Floats
    box: Box
    samples: Floats
    """Points that a sensor cannot see through while the object is there."""
    track: int | None = None
    completed: bool = True
    vacant_frames: int = 0


class Scene:
    """All is in the fixed frame. Only names that start with `PREFIX` are ever touched."""

    def __init__(self) -> None:
        self._entries: dict[str, _Entry] = {}
        self._attached: Collection[str] = ()

    def name_of(self, track: int) -> str:
        return next((name for name, entry in self._entries.items() if entry.track == track), "")

    def reconcile(self, world: Mapping[str, Floats], attached: Collection[str]) -> Diff:
        """Believe the planner, which gives an outline for each object of its world.

        It may hold objects from before our restart, or one that a gripper has put down elsewhere.
        Returns the removal of any that we added just as it was attached: it would hit its own copy.
        """
        known, self._attached = self._entries, attached
        self._entries = {
            name: known[name]
            if name in known and np.abs(_reach(outline) - _reach(known[name].outline)).max() < 1e-3
            else _adopted(outline)
            for name, outline in world.items()
            if name.startswith(PREFIX) and name not in attached and len(outline)
        }
        return Diff(removed=[n for n in world if n.startswith(PREFIX) and n in attached])

    def remove(self, names: Collection[str]) -> Diff:
        """With no names, all of ours. One that is still in sight comes back."""
        if unknown := [name for name in names if name not in self._entries]:
            raise InputError(f"the scene holds no object of ours named {unknown[0]!r}")
        removed = list(dict.fromkeys(names or self._entries))
        for name in removed:
            del self._entries[name]
        return Diff(removed=removed)

    def update(
        self,
        objects: Sequence[FrameObject],
        to_fixed: Pose,
        free_space: FreeSpaceMap | None,
        held: Sequence[Box],
        settings: Settings,
    ) -> Diff:
        """`free_space` is in the objects' frame. `held` are the boxes of what the robot carries."""
        diff, back = Diff(), to_fixed.inverse()
        loose = {}
        for item in objects:
            result = item.completion
            seen = to_fixed.apply(subsample(result.points[result.observed], _SAMPLES))
            carried = any(_shows(seen, box) for box in held)
            if result.status is not Status.TOO_FEW_POINTS and not carried:
                loose[item.id] = item, seen

        def clearance(points: Floats) -> Floats:
            return (
                free_space.clearance(back.apply(points))
                if free_space
                else np.full(len(points), np.nan)
            )

        def disowned(points: Floats) -> Mask:
            """Seen to be free, or to be part of an object of this frame."""
            boxes = [item.completion.box.moved(to_fixed) for item, _ in loose.values()]
            return np.any([clearance(points) > 0, *(box.contains(points) for box in boxes)], axis=0)

        for item, seen in loose.values():
            name = (
                self.name_of(item.id) or self._name_by_place(seen, loose) or self._new_name(item.id)
            )
            shape, old = collision_shape(item, to_fixed, settings), self._entries.get(name)
            completed = item.completion.status is Status.COMPLETED
            new = _Entry(shape.outline(), shape.box, seen, item.id, completed)
            if old and not _outdated(old, new, clearance, disowned, settings.collision_deadband):
                old.track, old.vacant_frames = item.id, 0
            elif old or len(self._entries) < MOST_OBJECTS:
                self._entries[name], diff.added[name] = new, shape
        for name, entry in list(self._entries.items()):
            seen = entry.samples
            vacant = entry.track not in loose and _is_vacant(seen, clearance(seen))
            entry.vacant_frames = entry.vacant_frames + 1 if vacant else 0
            if entry.vacant_frames >= _VACANT_FRAMES:
                diff.removed += self.remove([name]).removed
        return diff

    def _name_by_place(self, seen: Floats, present: Collection[int]) -> str:
        """A track ends soon after its object is out of sight, and the next one takes its name."""
        shares = {
            name: entry.box.contains(seen).mean()
            for name, entry in self._entries.items()
            if entry.track not in present
        }
        best = max(shares, key=shares.__getitem__, default="")
        return best if shares.get(best, 0) > 0.5 else ""

    def _new_name(self, track: int) -> str:
        names = (f"{PREFIX}{number}" for number in count(track))
        return next(n for n in names if n not in self._entries and n not in self._attached)


def _adopted(outline: Floats) -> _Entry:
    """All that we know of it is its padded shape, so samples are taken from well inside that."""
    box = rough_box(outline, None)
    return _Entry(outline, box, box.center + 0.7 * (_within(outline) - box.center))


def _within(outline: Floats) -> Floats:
    rng = np.random.default_rng(0)
    first, second = outline[rng.integers(len(outline), size=(2, _SAMPLES))]
    return first + rng.random((_SAMPLES, 1)) * (second - first)


def _shows(seen: Floats, held: Box) -> bool:
    """Whether a cluster is the held object, alone or together with the hand."""
    inside = held.contains(seen, _HELD_MARGIN)
    return bool(
        inside.mean() > 0.5 or (inside.any() and span(seen[inside]) > 0.22 * lengths(held.size))
    )


def _reach(outline: Floats) -> Floats:
    return (outline @ _DIRECTIONS).max(0)


def _outdated(
    old: _Entry,
    new: _Entry,
    clearance: Callable[[Floats], Floats],
    disowned: Callable[[Floats], Mask],
    deadband: float,
) -> bool:
    """A shape grows on any evidence, but a view of only a part of the object must not shrink it."""
    growth = _reach(new.outline) - _reach(old.outline)
    if growth.max() > deadband:
        return True
    if growth.min() >= -deadband:
        return False
    fuller = new.completed and span(new.samples) > 1.15 * span(old.samples)
    moved = np.mean(clearance(old.samples) > 0) > 0.2
    room = _within(old.outline)
    given_up = room[~new.box.contains(room)]
    return bool(fuller or moved or (len(given_up) >= 8 and disowned(given_up).mean() > 0.6))


def _is_vacant(samples: Floats, clearance: Floats) -> bool:
    """The sensor must see through most of the place, and not just through an edge of it."""
    free = samples[clearance > 0]
    enough = len(free) >= max(8, 0.8 * np.isfinite(clearance).sum())
    return enough and span(free) > 0.7 * span(samples)
