"""Scores for each sample, summed up by category and compared with bootstrap intervals."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from pointmac_ros.geometry.arrays import Floats

_RESAMPLINGS = 2000


class Score(NamedTuple):
    category: str
    metrics: dict[str, float]
    """The first is the error, by which runs are compared."""
    difficulty: str = ""
    subject: str = ""
    """Samples of one subject, such as views of one shape, are not independent."""


@dataclass(frozen=True)
class Gain:
    """Percent of an error removed, and its 95% interval, which a single object does not have."""

    mean: float
    low: float | None = None
    high: float | None = None

    def __str__(self) -> str:
        interval = "one object" if self.low is None else f"{self.low:+.1f} to {self.high:+.1f}"
        return f"{self.mean:+.1f}% ({interval})"


@dataclass(frozen=True)
class Report:
    scores: Sequence[Score]
    by_category: bool = False
    """Whether categories weigh the same, rather than samples."""

    def summary(self) -> dict[str, Any]:
        """Means by category, by difficulty where there are several, and overall."""
        levels = {name: self._means(s) for name, s in _grouped(self.scores, "difficulty").items()}
        categories = _grouped(self.scores, "category")
        return {
            "categories": {name: _mean_of(categories[name]) for name in sorted(categories)},
            "difficulties": levels if len(levels) > 1 else {},
            "overall": {**_average(levels.values()), "samples": len(self.scores)},
        }

    def table(self) -> str:
        summary = self.summary()
        rows = [*summary["categories"].items(), *summary["difficulties"].items()]
        rows.append(("overall", summary["overall"]))
        columns = list(summary["overall"])
        cells = [[name, *(_number(row.get(column)) for column in columns)] for name, row in rows]
        return markdown_table(["category", *columns], cells)

    @property
    def error(self) -> float:
        return float(next(iter(self.summary()["overall"].values())))

    def gain_over(self, baseline: "Report") -> Gain:
        """From a paired bootstrap over subjects, which weigh as they do in the overall score."""
        before, after = baseline._errors_by_subject(), self._errors_by_subject()
        rng = np.random.default_rng(0)
        draws = (rng.integers(len(before), size=len(before)) for _ in range(_RESAMPLINGS))
        ratios = [after[draw].sum() / before[draw].sum() for draw in draws]
        gains = 100 * (1 - np.r_[after.sum() / before.sum(), np.percentile(ratios, [97.5, 2.5])])
        return Gain(*gains.tolist()) if len(before) > 1 else Gain(float(gains[0]))

    def _errors_by_subject(self) -> Floats:
        subjects = [score.subject or f"#{index}" for index, score in enumerate(self.scores)]
        errors = np.array([next(iter(score.metrics.values())) for score in self.scores])
        if self.by_category:
            sizes = Counter(score.category for score in self.scores)
            errors = errors / [sizes[score.category] for score in self.scores]
        return np.bincount(np.unique(subjects, return_inverse=True)[1], errors).astype(float)

    def _means(self, scores: Sequence[Score]) -> dict[str, float]:
        groups = _grouped(scores, "category").values() if self.by_category else [scores]
        return {**_average(map(_mean_of, groups)), "samples": len(scores)}


def markdown_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Padded, so that it also reads well in a terminal. Cells stay plain text."""
    lines = [[_plain(cell) for cell in line] for line in [header, *rows]]
    widths = [max(3, *map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)


def _plain(text: str) -> str:
    printable = "".join(letter if letter.isprintable() else " " for letter in text)
    return re.sub(r"[\\|<>\[\]*`&]", r"\\\g<0>", printable)


def _number(value: float | None) -> str:
    return "" if value is None else str(value) if isinstance(value, int) else f"{value:.3f}"


def _grouped(scores: Iterable[Score], field: str) -> dict[str, list[Score]]:
    groups: dict[str, list[Score]] = {}
    for score in scores:
        groups.setdefault(getattr(score, field), []).append(score)
    return groups


def _mean_of(scores: Sequence[Score]) -> dict[str, float]:
    return {**_average(score.metrics for score in scores), "samples": len(scores)}


def _average(rows: Iterable[dict[str, float]]) -> dict[str, float]:
    columns: dict[str, list[float]] = {}
    for row in rows:
        for name, value in row.items():
            columns.setdefault(name, []).append(value)
    return {name: float(np.mean(values)) for name, values in columns.items()}
