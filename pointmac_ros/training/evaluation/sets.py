"""What a model is scored on: scans through the completer, or whole frames through the pipeline.

Each set also has a control, in which every object gets the encoder that another one's steps ended
with. What that gains is a bias in the steps, not adaptation. The guard would hide it, so it is off.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from tqdm import tqdm

from pointmac_ros.completion.cluster import AdaptationState
from pointmac_ros.completion.completer import Completer
from pointmac_ros.completion.postprocess import as_measured
from pointmac_ros.completion.result import Completion, Status
from pointmac_ros.errors import InputError
from pointmac_ros.geometry.depth_image import DepthImage
from pointmac_ros.pipeline.frame import FrameObject
from pointmac_ros.pipeline.pipeline import Pipeline, untracked_pipeline
from pointmac_ros.simulation.faults import bleeding_masks
from pointmac_ros.training.evaluation.cases import Case
from pointmac_ros.training.evaluation.frames import KnownFrame

_BATCH_SIZE = 16
_DROPOUT = 0.02  # of the pixels, in each of several draws


@dataclass(frozen=True)
class ScanSet:
    cases: Sequence[Case]
    in_metres: bool

    def complete(self, completer: Completer, steps: int) -> list[Completion]:
        clusters = [case.scan for case in self.cases]
        starts = tqdm(range(0, len(clusters), _BATCH_SIZE), "completing", unit="batch", leave=False)
        batches = (clusters[at : at + _BATCH_SIZE] for at in starts)
        return [result for batch in batches for result in completer.complete(batch, steps)]

    def swapped(self, completer: Completer, adapted: Sequence[Completion]) -> list[Completion]:
        pairs = zip(self.cases, _states_of_others(self.cases, adapted), strict=True)
        cases = [case._replace(scan=case.scan.replace(state=state)) for case, state in pairs]
        return replace(self, cases=cases).complete(_unguarded(completer), 0)


class _Answered(NamedTuple):
    cases: dict[int, Case]
    objects: list[FrameObject]

    def results(self) -> list[Completion]:
        """An object that gets no answer counts as its masked points."""
        answers = {item.label: item.completion for item in self.objects}
        return [
            answers.get(label) or as_measured(case.scan, Status.TOO_FEW_POINTS)
            for label, case in self.cases.items()
        ]


@dataclass(frozen=True)
class FrameSet:
    frames: Sequence[KnownFrame]
    bleed: bool = False
    draws: int = 1
    in_metres: bool = True

    @property
    def cases(self) -> list[Case]:
        return self.draws * [case for frame in self.frames for case in frame.cases.values()]

    def complete(self, completer: Completer, steps: int) -> list[Completion]:
        answers = self._answers(untracked_pipeline(completer, steps))
        return [result for answered in answers for result in answered.results()]

    def swapped(self, completer: Completer, adapted: Sequence[Completion]) -> list[Completion]:
        states, results = iter(_states_of_others(self.cases, adapted)), []
        pipeline = untracked_pipeline(_unguarded(completer), 0)
        for cases, objects in self._answers(pipeline):
            given: dict[int | None, AdaptationState | None] = dict(zip(cases, states, strict=False))
            for item in objects:
                item.cluster = item.cluster.replace(state=given.get(item.label))
            again = pipeline.complete_again(objects, pipeline.settings)
            results += _Answered(cases, again).results()
        return results

    def _answers(self, pipeline: Pipeline) -> Iterator[_Answered]:
        rng, frames = np.random.default_rng(0), self.draws * list(self.frames)
        for frame, cases in tqdm(frames, "completing", unit="frame", leave=False):
            assert isinstance(frame.data, DepthImage) and frame.labels is not None
            kept = rng.random(frame.labels.shape) >= _DROPOUT * (self.draws > 1)
            depth = DepthImage(frame.data.depth * kept, frame.data.camera)
            labels = bleeding_masks(frame.labels, rng) if self.bleed else frame.labels
            yield _Answered(cases, pipeline.complete(replace(frame, data=depth, labels=labels)))


EvaluationSet = ScanSet | FrameSet


def donors(subjects: Sequence[str]) -> list[int]:
    """For each case, one of another subject: the first from halfway round the list."""
    if len(set(subjects)) < 2:
        raise InputError("steps on another object's scan need scans of at least two objects")
    count = len(subjects)
    ahead = range(count // 2, count // 2 + count)
    return [
        next((at + by) % count for by in ahead if subjects[(at + by) % count] != subject)
        for at, subject in enumerate(subjects)
    ]


def _states_of_others(
    cases: Sequence[Case], adapted: Sequence[Completion]
) -> list[AdaptationState | None]:
    return [adapted[donor].state for donor in donors([case.subject for case in cases])]


def _unguarded(completer: Completer) -> Completer:
    return Completer(completer.network, completer.device, completer.limits, guarded=False)
