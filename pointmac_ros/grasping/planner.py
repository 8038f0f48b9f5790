"""Ranked grasps for a parallel gripper or a suction cup, clear of everything else in the scene."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import asdict, astuple, dataclass
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from pointmac_ros.completion.result import Status
from pointmac_ros.errors import InputError
from pointmac_ros.geometry.arrays import Floats, Mask, cross, dots, lengths, packed, unit
from pointmac_ros.geometry.clouds import span
from pointmac_ros.geometry.compiling import Whole, kernel
from pointmac_ros.geometry.planes import heights
from pointmac_ros.geometry.poses import Pose
from pointmac_ros.geometry.sampling import subsample, voxel_downsample
from pointmac_ros.geometry.search import count_near, nearest_rows
from pointmac_ros.pipeline.frame import Frame, FrameObject

_SEARCHES, _GOOD_SCORE = [(600, 0.0), (4000, 0.2)], 0.3  # poses to try, and their wobble
_OWN_POINTS, _OTHER_POINTS, _BACKGROUND_POINTS = 768, 3000, 30_000
_PATCH_POINTS = 12
_TILTS = np.radians([0, 0, 0, 25, -25, 50, -50])
_PAD = 0.003  # metres: a finger touches what lies this near the outermost point
_RISKY_UNCERTAINTY = 0.008  # metres at which a contact counts a third
_LEAST_SCORE = 0.001  # below it, the fingers would close on a mere guess


@dataclass(frozen=True)
class ParallelGripper:
    """In metres. By default, about a Robotiq 2F-85."""

    opening: float = 0.085
    finger_length: float = 0.045
    finger_width: float = 0.02
    finger_thickness: float = 0.008
    palm_width: float = 0.12
    palm_thickness: float = 0.06
    clearance: float = 0.001
    """Kept between the gripper and any point, beyond that point's uncertainty."""
    slack: float = 0.006
    """By which each finger opens beyond the object."""
    friction: float = 0.8
    """The pads' coefficient. Under 1, no right-angled corner can be pinched."""


_GripperRecord = Any
"""A `ParallelGripper`'s fields as a NumPy record, since a kernel cannot take a dataclass."""


@dataclass(frozen=True)
class SuctionCup:
    radius: float = 0.012
    body_radius: float = 0.025
    length: float = 0.03
    """From the lip to the body."""


class Grasp(NamedTuple):
    id: int
    """The object's."""
    pose: Floats
    """(4, 4). It lies midway between the fingertips, or at the cup's lip. The gripper approaches
    along its z axis, and closes along its y axis."""
    width: float
    """To open to before approaching. 0 for a cup."""
    score: float
    """From 0 to 1. It ranks grasps, and is no probability."""


class Solid(NamedTuple):
    """What is known of one object's surface."""

    id: int
    points: Floats
    normals: Floats
    uncertainty: Floats
    support_plane: Floats | None

    @classmethod
    def of(cls, item: FrameObject) -> "Solid":
        r = item.completion
        return cls(item.id, r.points, r.normals, r.uncertainty, item.cluster.support_plane)


def find_grasps(
    frame: Frame,
    objects: Iterable[FrameObject],
    gripper: ParallelGripper | SuctionCup | None = None,
    each: int = 5,
) -> list[Grasp]:
    """Up to `each` for every completed object, best first, in the frame's coordinates.

    Raises:
        InputError: The gripper is of no known kind, or has a size that is not above zero.
    """
    gripper, objects = gripper or ParallelGripper(), list(objects)
    if not isinstance(gripper, ParallelGripper | SuctionCup):
        raise InputError("gripper must be a ParallelGripper(...) or a SuctionCup(...)")
    sizes = asdict(gripper).items()
    if not all(0 < size < 10 or (name, size) == ("clearance", 0) for name, size in sizes):
        raise InputError(f"a gripper's sizes must be metres above 0, unlike those of {gripper}")
    if each < 0:
        raise InputError(f"each must be at least 0, not {each}")
    solids = [Solid.of(item) for item in objects]
    wanted = {item.id for item in objects if item.completion.status is Status.COMPLETED}
    return plan(solids, background_of(frame, objects), up_in(frame, objects), gripper, each, wanted)


def background_of(frame: Frame, objects: Sequence[FrameObject]) -> Floats:
    """Measured points of the table, the bin and whatever was not segmented."""
    points, _ = frame.sample(_BACKGROUND_POINTS)
    if not objects:
        return points
    own = np.concatenate([subsample(item.completion.points, 2048) for item in objects])
    return points[count_near(points, own, 0.006, 1) == 0]


def up_in(frame: Frame, objects: Sequence[FrameObject]) -> Floats:
    """Gravity, else the support's normal, else towards the sensor."""
    for vertical in (frame.up, *(item.cluster.vertical for item in objects)):
        if vertical is not None:
            return vertical
    return -unit(objects[0].completion.box.center) if objects else np.array([0.0, 0, 1])


def plan(
    solids: Sequence[Solid],
    background: Floats,
    up: Floats,
    gripper: ParallelGripper | SuctionCup,
    each: int,
    wanted: Collection[int],
) -> list[Grasp]:
    rows = [np.c_[s.points, s.normals, s.uncertainty] for s in solids]
    rows = [r[voxel_downsample(r[:, :3] / (2 * span(r[:, :3]) + 1e-9), _OWN_POINTS)] for r in rows]
    fixed, grasps = np.c_[background, np.zeros(len(background))], []
    for index, (solid, own) in enumerate(zip(solids, rows, strict=True)):
        if solid.id not in wanted:
            continue
        neighbours = np.concatenate(
            [fixed[:0], *(r[:, [0, 1, 2, 6]] for r in rows[:index] + rows[index + 1 :])]
        )
        others = _within_reach(np.concatenate([fixed, neighbours]), own[:, :3], up)
        if isinstance(gripper, SuctionCup):
            poses, widths, scores = _suction(own, others, up, gripper)
        else:
            poses, widths, scores = _pinches(own, others, solid.support_plane, up, gripper)
        scores = scores * _freedom(own, neighbours[:, :3], up)
        best = islice(_distinct(poses, scores), each)
        grasps += [Grasp(solid.id, poses[n], float(widths[n]), float(scores[n])) for n in best]
    return sorted(grasps, key=lambda grasp: -grasp.score)


def _within_reach(others: Floats, own: Floats, up: Floats) -> Floats:
    """The nearest of them all, and a sample of those farther off."""
    apart = lengths(others[:, :3] - own.mean(0)) - 0.5 * np.maximum(
        dots(others[:, :3] - own.mean(0), up), 0
    )
    order = apart.argsort()[: np.count_nonzero(apart < 0.15 + 2 * span(own))]
    return np.concatenate(
        [
            others[order[:_OTHER_POINTS]],
            subsample(others[order[_OTHER_POINTS:]], _OTHER_POINTS // 2),
        ]
    )


def _stay_above(floor: Floats, poses: Floats, widths: Floats, gripper: ParallelGripper) -> Mask:
    """The support goes on where it was not measured, as in an object's shadow."""
    slopes = floor[:3] @ poses[:, :3, :3]  # of the gripper's axes
    x, y, z = np.abs(slopes[:, 0]), np.abs(slopes[:, 1]), slopes[:, 2]
    tips = heights(poses[:, :3, 3], floor)
    fingers = tips - x * gripper.finger_width / 2 - y * (widths / 2 + gripper.finger_thickness)
    palm = tips - z * gripper.finger_length
    palm -= (x * gripper.palm_thickness + y * gripper.palm_width) / 2
    return np.minimum(fingers, palm) > gripper.clearance


def _freedom(own: Floats, neighbours: Floats, up: Floats) -> float:
    """Low for an object that others lie over or lean on, which lifting it would disturb."""
    if not len(neighbours):
        return 1.0
    points = own[:, :3]
    flat, around = (each - np.outer(dots(each, up), up) for each in (points, neighbours))
    below = nearest_rows(around, flat)
    over = (lengths(around - flat[below]) < 0.005) & (dots(neighbours - points[below], up) > 0.01)
    over &= dots(neighbours - points.mean(0), up) > 0
    touched = own[nearest_rows(neighbours, points)]
    leaning = (lengths(neighbours - touched[:, :3]) < 0.008) & (dots(touched[:, 3:6], up) > 0.1)
    return float(0.02 + 0.98 * np.exp(-over.sum() / 25 - leaning.sum() / 6))


def _distinct(poses: Floats, scores: Floats) -> Iterator[int]:
    scores = scores.copy()
    while len(scores) and scores[best := int(scores.argmax())] > _LEAST_SCORE:
        yield best
        near = lengths(poses[:, :3, 3] - poses[best, :3, 3]) < 0.015
        scores[near & (np.abs(dots(poses[:, :3, 1], poses[best, :3, 1])) > 0.9)] = 0


def _suction(
    own: Floats, others: Floats, up: Floats, cup: SuctionCup
) -> tuple[Floats, Floats, Floats]:
    """The cup must seal on a flat patch, and should lie over the middle."""
    spots = subsample(own[dots(own[:, 3:6], up) > 0.5], 128)
    poses, scores, obstacles = (
        np.tile(np.eye(4), (len(spots), 1, 1)),
        np.zeros(len(spots)),
        np.concatenate([others[:, :3], own[:, :3]]),
    )
    for n, spot in enumerate(spots):
        apart = lengths(own[:, :3] - spot[:3])
        # On a large object, the samples lie farther apart than the cup is wide.
        radius = max(cup.radius, np.sort(apart)[:_PATCH_POINTS][-1] / 1.3)
        patch = own[(apart <= 1.3 * radius) & (dots(own[:, 3:6], spot[3:6]) > -0.5)]
        normal, offsets = unit(patch[:, 3:6].sum(0)), obstacles - spot[:3]
        rise = dots(offsets, normal)
        aside = lengths(offsets - np.outer(rise, normal))
        if np.any(
            (rise > 0.006) & (aside < np.where(rise > cup.length, cup.body_radius, cup.radius))
        ):
            continue
        # Near an edge the patch lies to one side. Sampling alone moves it a little, too.
        overhang = max(float(lengths(patch[:, :3].mean(0) - spot[:3])) / radius - 0.25, 0)
        bend = np.ptp(dots(patch[:, :3], normal)) / 0.008 + 6 * overhang
        lever = lengths(cross(spot[:3] - own[:, :3].mean(0), up)) / span(own[:, :3])
        scores[n] = (
            (len(patch) > 3)
            * max(float(normal @ up), 0)
            * np.exp(-(bend**2) - lever - patch[:, 6].mean() / _RISKY_UNCERTAINTY)
        )
        side = unit(cross(normal, np.eye(3)[np.abs(normal).argmin()]))
        poses[n, :3] = np.c_[cross(side, -normal), side, -normal, spot[:3]]
    return poses, np.zeros(len(spots)), scores


def _pinches(
    own: Floats, others: Floats, floor: Floats | None, up: Floats, gripper: ParallelGripper
) -> tuple[Floats, Floats, Floats]:
    """A hemmed-in object, as in a bin's corner, gets a second and wider search."""
    rng, obstacles = np.random.default_rng(0), np.concatenate([own[:, [0, 1, 2, 6]], others])
    if floor is None:  # then it is as low as anything surely is
        floor = np.append(up, -np.min(dots(obstacles[:, :3], up) + 2 * obstacles[:, 3]))
    (record,) = np.array([astuple(gripper)], [(name, float) for name in asdict(gripper)])
    rounds = []
    for count, wobble in _SEARCHES:
        poses = _pinch_poses(own[rng.integers(len(own), size=count)], up, gripper, wobble, rng)
        widths, scores = _judge(poses, packed(own), packed(obstacles), record)
        lever = lengths(np.cross(poses[:, :3, 3] - own[:, :3].mean(0), up)) / span(own[:, :3])
        scores *= np.exp(-(lever**2)) * (0.7 - 0.3 * dots(poses[:, :3, 2], up))
        rounds.append((poses, widths, scores * _stay_above(floor, poses, widths, gripper)))
        if rounds[-1][2].max() > _GOOD_SCORE:
            break
    poses, widths, scores = map(np.concatenate, zip(*rounds, strict=True))
    return poses, widths, scores


def _pinch_poses(
    spots: Floats, up: Floats, gripper: ParallelGripper, wobble: float, rng: np.random.Generator
) -> Floats:
    """Fingers close along a normal or, where that points up, in some level direction.

    `wobble` is the radians by which they stray from that, and from the usual tilts.
    """
    count, steep = len(spots), np.abs(dots(spots[:, 3:6], up)) > 0.7
    level = unit(np.cross(up, rng.normal(size=(count, 3))))
    closing = unit(
        np.where(steep[:, None], level, spots[:, 3:6]) + rng.normal(0, wobble, (count, 3))
    )
    across = unit(np.cross(closing, -up))
    tilt = rng.choice(_TILTS, (count, 1)) + rng.normal(0, wobble, (count, 1))
    approach = np.cos(tilt) * np.cross(across, closing) + np.sin(tilt) * across
    depth = np.where(steep, rng.uniform(0.008, gripper.finger_length, count), 0.008)
    tips, poses = spots[:, :3] + depth[:, None] * approach, np.tile(np.eye(4), (count, 1, 1))
    poses[:, :3] = np.stack([np.cross(closing, approach), closing, approach, tips], -1)
    return poses


@kernel
def _local(pose: Floats, rows: Floats, i: int, first: Whole) -> tuple[float, float, float]:
    """The point (`first` 0) or the normal (3) of a row, along the gripper's axes."""
    shift = 1.0 if first == 0 else 0.0
    x = rows[i, first] - shift * pose[0, 3]
    y = rows[i, first + 1] - shift * pose[1, 3]
    z = rows[i, first + 2] - shift * pose[2, 3]
    return (
        x * pose[0, 0] + y * pose[1, 0] + z * pose[2, 0],
        x * pose[0, 1] + y * pose[1, 1] + z * pose[2, 1],
        x * pose[0, 2] + y * pose[1, 2] + z * pose[2, 2],
    )


@kernel
def _judge(
    poses: Floats, own: Floats, obstacles: Floats, gripper: _GripperRecord
) -> tuple[Floats, Floats]:
    """Centre each pose on what lies between its fingers. Gives its width, and its score or 0."""
    opening, length, width = gripper.opening, gripper.finger_length, gripper.finger_width
    widths, scores, held = np.zeros(len(poses)), np.zeros(len(poses)), np.empty((len(own), 7))
    for n in range(len(poses)):
        count, low, high = 0, np.inf, -np.inf
        for i in range(len(own)):
            x, y, z = _local(poses[n], own, i, np.int64(0))
            if abs(x) < width / 2 and -length < z < 0 and abs(y) < opening:
                held[count, 0], held[count, 1], held[count, 2] = x, y, z
                x_normal, y_normal, z_normal = _local(poses[n], own, i, np.int64(3))
                held[count, 3], held[count, 4], held[count, 5] = x_normal, y_normal, z_normal
                held[count, 6] = own[i, 6]
                count, low, high = count + 1, min(low, y), max(high, y)
        if count < 4 or high - low > opening - 0.004:
            continue
        for axis in range(3):
            poses[n, axis, 3] += poses[n, axis, 1] * (low + high) / 2
        widths[n] = min(high - low + 2 * gripper.slack, opening)
        grip = _grip(held[:count], low, high, gripper.friction)
        if grip > 0:
            scores[n] = grip * _room(poses[n], obstacles, len(own), widths[n], gripper)
    return widths, scores


@kernel
def _grip(held: Floats, low: float, high: float, friction: float) -> float:
    """High where both fingers meet sure surface squarely, opposite each other, and not at a tip.

    0 where a contact's mean normal lies outside the friction cone, so that the finger would slip.
    """
    sums, counts = np.zeros((2, 7)), np.zeros(2)
    for i in range(len(held)):
        for side in range(2):
            if abs(held[i, 1] - (high if side else low)) < _PAD:
                counts[side] += 1
                for column in range(7):
                    sums[side, column] += held[i, column]
    a, b = sums[0] / counts[0], sums[1] / counts[1]
    if np.hypot(a[3], a[5]) > -friction * a[4] or np.hypot(b[3], b[5]) > friction * b[4]:
        return 0.0
    square = (0.1 - 0.9 * a[4] ** 3) * (0.1 + 0.9 * b[4] ** 3)
    skew = np.hypot(a[0] - b[0], a[2] - b[2]) / (high - low + 0.01)
    deep = min(-max(a[2], b[2]) / 0.01, 1.0)
    return square * deep * np.exp(-2 * skew - (a[6] + b[6]) / 2 / _RISKY_UNCERTAINTY)


@kernel
def _room(
    pose: Floats, obstacles: Floats, own: int, opened: float, gripper: _GripperRecord
) -> float:
    """0 if the fingers or the palm would hit a point on their way in, and 1 with room to spare."""
    length, width, thickness = gripper.finger_length, gripper.finger_width, gripper.finger_thickness
    least = np.inf
    for i in range(len(obstacles)):
        x, y, z = _local(pose, obstacles, i, np.int64(0))
        inner = opened / 2 - abs(y) if i < own else -1.0  # only the object may be between them
        finger = max(abs(x) - width / 2, abs(y) - opened / 2 - thickness, inner, z)
        palm = max(abs(x) - gripper.palm_thickness / 2, abs(y) - gripper.palm_width / 2, z + length)
        least = min(least, min(finger, palm) - min(obstacles[i, 3] / 2, 0.003))
        if least < gripper.clearance:
            return 0.0
    return min(0.5 + (least - gripper.clearance) / 0.008, 1.0)


def outline(grasp: Grasp, gripper: ParallelGripper | SuctionCup) -> Floats:
    """The ends (N, 3) of line segments that draw it."""
    reach = gripper.length if isinstance(gripper, SuctionCup) else gripper.finger_length
    half = gripper.radius if isinstance(gripper, SuctionCup) else grasp.width / 2
    ends = [
        (-half, 0),
        (-half, -reach),
        (-half, -reach),
        (half, -reach),
        (half, -reach),
        (half, 0),
        (0, -reach),
        (0, -2 * reach),
    ]
    return Pose.from_matrix(grasp.pose).apply(np.c_[np.zeros(8), ends])
