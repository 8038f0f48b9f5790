"""One object from frame to frame: where it is, and the shape that it owns."""

from dataclasses import replace
from enum import IntEnum
from functools import partial
from typing import NamedTuple

import numpy as np

from pointmac_ros.completion.cluster import Cluster
from pointmac_ros.completion.postprocess import as_measured
from pointmac_ros.completion.result import Completion, Status
from pointmac_ros.geometry.arrays import Floats, lengths
from pointmac_ros.geometry.clouds import moments
from pointmac_ros.geometry.free_space import FreeSpaceMap
from pointmac_ros.geometry.poses import Pose
from pointmac_ros.geometry.registration import Prior
from pointmac_ros.geometry.sampling import subsample
from pointmac_ros.pipeline.frame import FrameObject, Part, Source, Velocity
from pointmac_ros.pipeline.settings import Settings
from pointmac_ros.pipeline.tracking.motion import Motion
from pointmac_ros.pipeline.tracking.shape import (
    FITTED_POINTS,
    MOST_NOVEL,
    Fit,
    KeptShape,
    RestingAnswer,
    height_of,
)
from pointmac_ros.pipeline.tracking.steadiness import steadied
from pointmac_ros.pipeline.tracking.views import FUSED_FRAMES, View, ViewHistory

LONGEST_STEP = 0.35
"""Seconds. Frames farther apart are snapshots, and each is believed without the next."""
_OUTLINE_POINTS = 256
_FULL_CHECK = 15  # frames; so often, even an object at rest is checked in full and answered afresh
_SMALLEST = 0.03  # metres; a size of zero would leave no room for any error
_POSE_ERROR, _POSE_ERROR_PER_METRE = 0.007, np.radians(1.4)  # between two poses of the sensor
_OFFSETS = np.concatenate([np.zeros((1, 3)), np.eye(3), -np.eye(3)])
_MOST_TURN = 0.15  # radians, that errors of pose and of fitting explain
_MOST_RETRIES = 2  # in a row that bring no step, for a shape whose steps were cut short
_FRAGMENT_COST, _FRAGMENT_FRAMES = 0.25, 2
# Shares of a frame's points.
_MOST_DISPUTED, _MOST_UNEXPLAINED = 0.25, 0.6


class Need(IntEnum):
    """Why a kept shape should be completed again. Higher goes first."""

    NONE = 0
    STEPS = 1
    FUSION = 2
    NEW_SURFACE = 3


class Moment(NamedTuple):
    """What all objects of a frame share."""

    pose: Pose
    """From the frame to the tracker's."""
    stamp: float
    is_located: bool
    """False if that pose is only a guess, which says nothing about motion."""
    settings: Settings
    is_steady: bool = False
    """Whether the sensor is where it was in the last frame, as far as we are told."""


class Track:
    """Positions are in the tracker's frame."""

    def __init__(self, id: int) -> None:
        self.id, self.source, self.frames, self.missed = id, Source(), 0, False
        self.seen_at = self.apart_at = 0.0
        """When it was last measured, and when it last had a cluster to itself."""
        self.centre: Floats = np.zeros(3)
        self.middle: Floats = self.centre
        """Of its box, and of its measured points."""
        self.size = _SMALLEST
        self._last_answer: Completion | None = None
        self.outline: Floats = np.zeros((0, 3))
        self.measured: Floats = self.outline
        """A few points of its whole surface, and of its newest cluster."""
        self.shape: KeptShape | None = None
        self.need, self.completed_at = Need.NONE, 0.0
        self._pose = self._rest = Pose()
        """From the object's coordinates: now, and when its views were taken."""
        self._sensor: Floats = self.centre
        self._first_sensor: Floats = self.centre
        self._views, self._view_count, self._fused, self._retries = ViewHistory(), 1, False, 0
        self._recipe: object = None
        self._cut_short = False
        """Whether its steps ran out of time, and can go on where they stopped."""
        self._axes: Floats | None = None
        self._motion: Motion | None = None
        self._shift: Floats | None = None
        self._outgrown, self._disowned, self._rest_error = False, 0, 0.0
        self._resting: RestingAnswer | None = None
        self._rests_from, self._has_new_surface = 0, False
        self._fragmented = 0, -2
        """The first and the last frame in a row in which its mask was in pieces."""
        self.part: Part | None = None
        """With its pose in the object's coordinates."""
        self.is_identified = False
        """Whether its present shape has been compared with the known parts."""
        self.reference: Floats | None = None
        """A lookalike's surface, in the object's coordinates."""
        self.room_changed = False
        """Whether its shape or its place is new since it was compared with its neighbours."""

    @property
    def is_at_rest(self) -> bool:
        return self.frames >= self._rests_from

    def predicted(self, seconds: float) -> tuple[Floats, float]:
        """How far it will have moved so much later, and the standard deviation of that."""
        if self._motion is None:
            return np.zeros(3), self.size * seconds
        return self._motion.velocity.linear * seconds, self._motion.deviation(seconds)

    def check(self, item: FrameObject, now: Moment) -> None:
        """Move the shape onto the object's new cluster, or drop it if the frame contradicts it."""
        self._shift, self.need = None, Need.NONE
        if self.shape is None:
            return
        follows_on, resting = now.stamp - self.seen_at <= LONGEST_STEP, self._resting
        is_routine = follows_on and now.is_steady and (self.frames + self.id) % _FULL_CHECK
        if (
            resting
            and is_routine
            and self._recipe == _recipe_of(now.settings)
            and resting.holds_for(item.cluster)
        ):
            self._shift = np.zeros(3)
            if not self._fused:
                self._views.add_frame(
                    _view_of(item.cluster, self._from_frame(now), now.settings), True
                )
        else:
            self._resting = None
            if not self._follow(self.shape, item.cluster, now, follows_on):
                self.shape = None
                return
            is_new_side = now.settings.max_views and self._views.is_new_side(
                self._views.recent[-1].origin
            )
            self._has_new_surface = bool(self._outgrown or is_new_side)
        if self.apart_at < now.stamp:  # cut from a shared cluster, so some points are not its own
            self._outgrown = False
        elif self._has_new_surface:
            self.need, self.reference = Need.NEW_SURFACE, None
        elif not self._fused and len(self._views.recent) == FUSED_FRAMES:
            self.need = Need.FUSION
        elif self._retries or self._recipe != _recipe_of(now.settings):
            self.need = Need.STEPS

    def evidence(
        self, item: FrameObject, now: Moment, fuse: bool = True
    ) -> tuple[Cluster, list[View]]:
        """All that is known of its surface as one cluster, and the views in that, newest first."""
        cluster = item.cluster
        if self.shape is None:
            return cluster, []
        to_frame = self.to_frame(now)
        views = [
            self._views.fused() if fuse else _view_of(cluster, to_frame.inverse(), now.settings)
        ]
        # Unfused, it goes out as measured, which earlier views of a moved object are not.
        most = now.settings.max_views * (fuse or self._is_still(self._sensor))
        for side in self._views.other_sides(views[0], most):
            if cluster.free_space is not None:
                gone = cluster.free_space.passes_through(to_frame.apply(side.points))
                views.append(View(side.points[~gone], side.origin))
        points = to_frame.apply(np.concatenate([view.points for view in views]))
        if len(views) > 1:
            origins = to_frame.apply(np.array([view.origin for view in views]))
            counts = [len(view.points) for view in views]
            cluster = cluster.replace(sensor_origin=origins.repeat(counts, axis=0))
        reference = None if self.reference is None else to_frame.apply_to_surface(self.reference)
        if self.need is Need.STEPS and self._cut_short and self._recipe == _recipe_of(now.settings):
            kept = self.shape.completion
            cluster = cluster.replace(state=kept.state, steps_taken=kept.steps)
        return cluster.replace(points=points, reference=reference), views

    def refer_to(self, reference: Floats, now: Moment) -> None:
        """Keep a lookalike's surface, given in the frame, as evidence for the steps."""
        self.reference = self._from_frame(now).apply_to_surface(reference)
        self._retries, self._cut_short = _MOST_RETRIES, False

    def adopt(
        self, item: FrameObject, result: Completion, views: list[View], steps: int, now: Moment
    ) -> None:
        """Keep what its `evidence` was completed to, with up to so many `steps`."""
        if result.status is Status.OUT_OF_TIME and self.shape:
            return
        if result.status is not Status.COMPLETED and self.shape and self.reference is not None:
            self.reference, self._retries = None, 0  # it misled the steps
            return
        went_on = self.shape is not None and result.steps > self.shape.completion.steps
        self._resting, self._has_new_surface = None, False
        if self._axes is not None:
            upright = item.cluster.vertical is not None
            result = replace(
                result, box=steadied(result, now.pose.rotation.T @ self._axes, upright)
            )
        if result.status is not Status.COMPLETED:
            # Views that do not go together must not come out as this frame's measurements.
            item.completion = as_measured(item.cluster, result.status) if self.shape else result
            self.shape = None
            return
        if self.shape is None:
            item.completion, self._pose = result, now.pose @ Pose(translation=result.box.center)
            self._views, self._disowned, self.part = ViewHistory(), 0, None
            self.reference = None
            views = [_view_of(item.cluster, Pose(translation=-result.box.center), now.settings)]
            self._views.add_frame(views[0], follows_on=False)
        if self.shape is None or (len(views) == 1 and self.frames > self._rests_from):
            self._rest_error = 0.0
            self._rest, self._first_sensor = self._pose, now.pose.apply(_sensor_of(item.cluster))
        self.shape, self._outgrown = self._kept(result, item, views[0], now), False
        self.completed_at, self.is_identified, self.room_changed = now.stamp, False, True
        if item.is_answered:
            item.completion = result
        self._views.keep_side(views[0], now.settings.max_views)
        self._view_count, self._fused = len(views), len(self._views.recent) == FUSED_FRAMES
        in_vain = self.need is Need.STEPS and self._retries and not went_on
        self._cut_short, self._recipe = result.steps < steps, _recipe_of(now.settings)
        self._retries = self._cut_short * (self._retries - 1 if in_vain else _MOST_RETRIES)

    def to_frame(self, now: Moment) -> Pose:
        """From the object's coordinates."""
        return now.pose.inverse() @ self._pose

    def _from_frame(self, now: Moment) -> Pose:
        """To the object's coordinates."""
        return self._pose.inverse() @ now.pose

    def reshape(self, item: FrameObject, result: Completion, now: Moment) -> None:
        """Keep what was made of its shape in the frame."""
        assert self.shape
        before = self.to_frame(now).rotation @ self.shape.completion.box.rotation
        result = replace(result, box=steadied(result, before, item.cluster.vertical is not None))
        self.shape, self._resting = self._kept(result, item, self._views.recent[-1], now), None
        if item.is_answered:
            item.completion = result

    def identify(
        self, item: FrameObject, result: Completion, part: Part | None, now: Moment
    ) -> None:
        """Keep what the known parts made of its shape."""
        self.reshape(item, result, now)
        self.part = part and part._replace(pose=self._from_frame(now).matrix @ part.pose)
        self.is_identified = self.room_changed = True

    def part_in_frame(self, now: Moment) -> Part | None:
        if not (self.part and self.shape):
            return None
        return self.part._replace(pose=self.to_frame(now).matrix @ self.part.pose)

    def view_origins(self, now: Moment) -> Floats:
        """From the object to where the sensor was for each of its views, in the frame's axes."""
        return self.to_frame(now).turn(self._views.origins())

    def is_undisturbed(self, now: Moment) -> bool:
        """Whether it has a cluster to itself, and has not moved since its first view."""
        return self.apart_at == now.stamp and self._is_still(self._sensor)

    def answer(self, item: FrameObject, now: Moment) -> None:
        """Give the object its kept shape, unless it has just been completed from scratch."""
        item.part, settings, cluster = self.part_in_frame(now), now.settings, item.cluster
        if self.shape is None:
            return
        item.views = self._view_count
        if self._resting:
            item.completion = self._resting.completion
            return
        to_object = self._from_frame(now)
        if not item.is_answered:
            item.completion = self.shape.answer(
                cluster.replace(points=_thinned(cluster.points, settings)),
                to_object,
                is_still=self._is_still(now.pose.apply(_sensor_of(cluster))),
                outgrown=self._outgrown,
                recur=partial(
                    self._views.recur, radius=self.shape.spacing / 2, frames=FUSED_FRAMES
                ),
                carve=settings.respect_free_space,
                limit=settings.measured_points,
            )
        if now.is_steady and self.is_at_rest:
            self._resting = RestingAnswer(item.completion, self.shape, to_object, cluster.points)

    def update(self, item: FrameObject, now: Moment) -> None:
        """Take in the object's answer, and give it its velocity."""
        seconds, self.seen_at = max(now.stamp - self.seen_at, 0), now.stamp
        self.frames, self.missed = self.frames + 1, False
        middle, centre, last = self.middle, self.centre, self._last_answer
        if item.completion is not last:
            self._note_place(item, now.pose)
        if self._motion is None or not now.is_located:
            self._motion = Motion(self.size) if now.is_located else None
            return
        # A box moves when it gains its hidden side, and the measured side when the sensor does.
        whole = last is not None and last.status is item.completion.status is Status.COMPLETED
        shift = self.centre - centre if whole and not now.is_steady else self.middle - middle
        self._motion.observe(shift if self._shift is None else self._shift, self.size, seconds)
        linear, variance = self._motion.velocity
        item.velocity = Velocity(linear @ now.pose.rotation, variance)

    def has_left(self, free_space: FreeSpaceMap, now: Moment) -> bool:
        """Whether the sensor sees through its place, whichever way localisation is off."""
        error = self._pose_error(now.pose.apply(free_space.origin), self._sensor)
        shift, _ = self.predicted(max(now.stamp - self.seen_at, 0))
        points = now.pose.inverse().apply(self.measured + shift)
        trials = points + error * _OFFSETS[: 7 if error else 1, None]
        clearance = free_space.clearance(trials.reshape(-1, 3)).reshape(len(trials), -1).min(0)
        return bool(np.sum(clearance > 0) > max(0.6 * np.sum(clearance >= 0), 0.3 * len(points)))

    def claims(self, points: Floats, now: Moment) -> bool:
        """Whether another cluster's points are a fragment of it. One that lasts is an object."""
        if not self.shape or self.frames < 2 or now.stamp - self.seen_at > LONGEST_STEP:
            return False
        if lengths(now.pose.apply(points[0]) - self.centre) > self.size:
            return False
        if self.shape.fit(points, self._from_frame(now)).cost > _FRAGMENT_COST:
            return False
        first, last = self._fragmented
        self._fragmented = first if self.frames <= last + 1 else self.frames, self.frames
        return self.frames < self._fragmented[0] + _FRAGMENT_FRAMES

    def surface(self) -> Floats:
        """As many points of it as it has at hand."""
        return self._pose.apply(self.shape.target.points) if self.shape else self.outline

    def jump(self, correction: Pose) -> None:
        """The tracker's frame has moved under it."""
        self._pose, self._rest = correction @ self._pose, correction @ self._rest
        self.centre, self.outline, self.measured, self._sensor, self._first_sensor = map(
            correction.apply,
            (self.centre, self.outline, self.measured, self._sensor, self._first_sensor),
        )
        self.middle, self._resting = correction.apply(self.middle), None
        self._axes = None if self._axes is None else correction.rotation @ self._axes
        self._motion = None

    def _kept(self, result: Completion, item: FrameObject, view: View, now: Moment) -> KeptShape:
        local = result.moved(self._from_frame(now))
        return KeptShape(local, float(lengths(view.origin)), height_of(result.points, item.cluster))

    def _note_place(self, item: FrameObject, pose: Pose) -> None:
        result = self._last_answer = item.completion
        self.measured = pose.apply(subsample(item.cluster.points, _OUTLINE_POINTS))
        self.outline = pose.apply(subsample(result.points, _OUTLINE_POINTS))
        self.centre, self.middle = pose.apply(result.box.center), moments(self.measured)[0]
        self.size = max(float(lengths(result.box.size)), _SMALLEST)
        self._sensor = pose.apply(_sensor_of(item.cluster))
        if self.shape or self._axes is None:  # half an object has axes of its own
            self._axes = pose.rotation @ result.box.rotation

    def _follow(self, shape: KeptShape, cluster: Cluster, now: Moment, follows_on: bool) -> bool:
        """The full check. False if the cluster is not this shape."""
        points = subsample(cluster.points, FITTED_POINTS)
        if (fit := self._locate(shape, points, cluster, now)) is None:
            return False
        # Bleed falls elsewhere in each frame, so only what recurs is evidence.
        local, off = fit.pose.apply(points), fit.errors > 1
        suspect, unexplained = off.mean() > _MOST_DISPUTED, off.mean() > _MOST_UNEXPLAINED
        lasting = off.copy()
        if follows_on and off.mean() > MOST_NOVEL:
            off[off] = self._views.recur(local[off], shape.spacing / 2, 1)
            lasting[lasting] = self._views.recur(local[lasting], shape.spacing / 2, FUSED_FRAMES)
        self._disowned = (self._disowned + 1) * shape.is_disowned(cluster, fit.pose.inverse())
        disputed = suspect and shape.count_known(fit.nearest[off]) > _MOST_DISPUTED * len(off)
        changed = disputed or unexplained or self._disowned > 2 * follows_on
        if changed and self.apart_at == now.stamp:
            return False
        pose = now.pose @ fit.pose.inverse()
        self._shift, moved = (
            pose.translation - self._pose.translation,
            not _is_same(pose, self._pose),
        )
        self._pose, self._outgrown = pose, bool(lasting.mean() > MOST_NOVEL)
        self._views.add_frame(_view_of(cluster, fit.pose, now.settings), follows_on)
        if suspect or self._disowned or off.mean() > MOST_NOVEL:
            self._rests_from = max(self._rests_from, self.frames + 1)
        if moved:  # a slow object does not pass the noise in every frame
            self._rests_from, self.room_changed = self.frames + 4, True
        return True

    def _locate(
        self, shape: KeptShape, points: Floats, cluster: Cluster, now: Moment
    ) -> Fit | None:
        """The least motion that explains the points, if any does."""
        sensor, to_object = _sensor_of(cluster), self._pose.inverse()
        error = max(self._pose_error(now.pose.apply(sensor), self._sensor), shape.noise)

        def shifted(shift: Floats) -> Pose:
            return to_object @ Pose(now.pose.rotation, now.pose.translation - shift)

        def is_possible(fit: Fit) -> bool:
            return not shape.is_contradicted(cluster, fit.pose.inverse(), 0.75 * error)

        resting = shape.fit(points, to_object @ now.pose)
        start = shifted(self.predicted(min(now.stamp - self.seen_at, LONGEST_STEP))[0])
        if self.apart_at < now.stamp:  # too little of it may show to fit it, so it coasts
            coasting = shape.fit(points, start)
            nearby = shape.registered(points, sensor, start, Prior(error, 0.01), rounds=5)
            return nearby if nearby.cost < 0.7 * coasting.cost else coasting
        new_side = self._views.is_new_side(start.apply(sensor))
        nearby = shape.registered(
            points, sensor, start, Prior(error, 0.03), 8 if new_side else 5, new_side
        )
        best = nearby if nearby.cost < 0.8 * resting.cost - 0.005 else resting
        possible = is_possible(best)
        if new_side and not possible and is_possible(resting):
            return resting
        # From a new side, the points are off the shape because its hidden side was a guess.
        if possible and (best.cost < 0.2 or new_side):
            return best
        start = shifted(moments(now.pose.apply(points))[0] - self.middle)
        moved = shape.registered(points, sensor, start, Prior(0.1 * shape.size, 0.5), rounds=12)
        if moved.cost < (0.5 * best.cost if possible else 0.25) and is_possible(moved):
            return moved
        # Only an impossible motion explains the points, as with a taller object of its kind.
        return best if possible and moved.cost >= 0.3 * best.cost else None

    def _is_still(self, sensor: Floats) -> bool:
        """To within what localisation explains. Once the sensor has moved, it stays in doubt."""
        self._rest_error = max(self._rest_error, self._pose_error(sensor, self._first_sensor))
        drift = lengths(self._pose.translation - self._rest.translation)
        turn = np.abs(self._pose.rotation - self._rest.rotation).max()
        return bool(drift < 3 * self._rest_error and turn < _MOST_TURN) or _is_same(
            self._pose, self._rest
        )

    def _pose_error(self, sensor: Floats, earlier: Floats) -> float:
        """How far localisation may have displaced the object, between two places of the sensor."""
        distance = float(lengths(sensor - self.centre))
        worst = float(np.hypot(_POSE_ERROR, _POSE_ERROR_PER_METRE * distance))
        return min(worst, 0.15 * max(float(lengths(sensor - earlier)) - 1e-6, 0))


def shape_of(item: FrameObject) -> Completion | None:
    """The object's whole shape, if it has one yet. A track keeps it in its own coordinates."""
    if item.track:
        return item.track.shape.completion if item.track.shape else None
    is_whole = item.is_answered and item.completion.status is Status.COMPLETED
    return item.completion if is_whole else None


def shape_in_frame(item: FrameObject, now: Moment) -> Completion:
    """Of an object that has one, with the measured points of all its views."""
    shape = shape_of(item)
    assert shape
    return shape.moved(item.track.to_frame(now)) if item.track else shape


def _is_same(a: Pose, b: Pose) -> bool:
    return bool(np.abs(a.matrix - b.matrix).max() < 1e-7)


def _sensor_of(cluster: Cluster) -> Floats:
    return np.zeros(3) if cluster.sensor_origin is None else cluster.sensor_origin


def _thinned(points: Floats, settings: Settings) -> Floats:
    return np.ascontiguousarray(points[:: -(-len(points) // settings.measured_points)])


def _view_of(cluster: Cluster, to_object: Pose, settings: Settings) -> View:
    return View(*map(to_object.apply, (_thinned(cluster.points, settings), _sensor_of(cluster))))


def _recipe_of(settings: Settings) -> object:
    """The live settings on which a shape depends."""
    return settings.steps, settings.limits, settings.respect_free_space
