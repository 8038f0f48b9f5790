"""Known parts within a frame: which objects are searched for now, and what is learned of them."""

import time
from contextlib import nullcontext
from pathlib import Path

from pointmac_ros.completion.budget import Costs
from pointmac_ros.errors import input_log
from pointmac_ros.geometry.poses import Pose
from pointmac_ros.parts.learning import improved, is_all_round, learned
from pointmac_ros.parts.library import Library
from pointmac_ros.parts.recognition import Match, best_match, completed_by
from pointmac_ros.parts.search import Candidate, Observation
from pointmac_ros.pipeline.frame import FrameObject, Part
from pointmac_ros.pipeline.settings import Settings
from pointmac_ros.pipeline.tracking.track import Moment, Track, shape_in_frame, shape_of

_LONGEST_WAIT = 10  # frames, after which one search runs even if it overruns the budget
# In log odds.
_SURE = 1.5  # only so good a sighting changes a stored part
_SURELY_NEW = -2.0  # anything likelier may be a known part, and must not be stored twice


class Recogniser:
    def __init__(self, library: Library) -> None:
        self.library, self._costs, self._waited = library, Costs(), 0

    @classmethod
    def load(cls, settings: Settings) -> "Recogniser":
        folder = Path(settings.parts).expanduser()
        return cls(Library.read(folder, settings.parts_units, create=settings.learn_parts))

    def recognise(
        self, objects: list[FrameObject], deadline: float, now: Moment, settings: Settings
    ) -> None:
        """Each new shape is searched for once. If time is short, that is in a later frame."""
        self._costs.begin_frame()
        due = [item for item in objects if _is_due(item)]
        due.sort(key=lambda item: item.track.completed_at if item.track else 0)
        skipped = False
        for item in due:
            known = bool(item.track and item.track.part)  # quick to confirm, and must not flicker
            if (
                known
                or self._waited >= _LONGEST_WAIT
                or time.monotonic() + self._costs.of("recognise", 1) < deadline
            ):
                with nullcontext() if known else self._costs.measuring("recognise", 1):
                    self._recognise(item, now, settings)
                self._waited *= known
            else:
                skipped = True
        self._waited += skipped

    def _recognise(self, item: FrameObject, now: Moment, settings: Settings) -> None:
        track = item.track
        seen = Observation(item.cluster, shape_in_frame(item, now))
        match = best_match(seen, self.library, self._hint(track, now))
        if track and settings.learn_parts and self._learn(track, seen, match, now):
            match = best_match(seen, self.library, self._hint(track, now))
        result, part = seen.completion, None
        if match and match.is_accepted:
            result, is_clear = completed_by(match, seen, settings.surface_points)
            known, pose = match.candidate
            part = (
                Part(known.name, (known.to_own @ pose).inverse().matrix, match.score)
                if is_clear
                else None
            )
        if track:
            track.identify(item, result, part, now)
        else:
            item.completion, item.part = result, part

    def _hint(self, track: Track | None, now: Moment) -> Candidate | None:
        if track is None or (part := track.part_in_frame(now)) is None:
            return None
        known = next(known for known in self.library.parts if known.name == part.name)
        return Candidate(known, (Pose.from_matrix(part.pose) @ known.to_own).inverse())

    def _learn(self, track: Track, seen: Observation, match: Match | None, now: Moment) -> bool:
        """Whether the library has changed."""
        if not track.is_undisturbed(now):
            return False
        part = None
        if (
            match
            and match.log_odds > _SURE
            and match.candidate.part.is_learned
            and not match.rivals
        ):
            part = improved(match.candidate, seen)
        elif (not match or match.log_odds < _SURELY_NEW) and is_all_round(
            track.view_origins(now), seen.cluster.vertical
        ):
            if self.library.has_room:
                part = learned(self.library.new_name(), seen.completion)
            else:
                input_log.warning("the folder of parts is full, so no more are learned")
        if part:
            self.library.save(part)
        return part is not None


def _is_due(item: FrameObject) -> bool:
    return shape_of(item) is not None and not (item.track and item.track.is_identified)
