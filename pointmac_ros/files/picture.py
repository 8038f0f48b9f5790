"""Before-and-after pictures of a completed scene, drawn with no display."""

import io
import math
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure

from pointmac_ros.atomic import write_atomically
from pointmac_ros.formats.records import Records, vectors
from pointmac_ros.geometry.arrays import Floats, Mask, lengths, unit
from pointmac_ros.grasping.planner import ParallelGripper, outline, up_in
from pointmac_ros.messages.records import completed_records
from pointmac_ros.parts.part import KnownPart

if TYPE_CHECKING:
    from pointmac_ros.grasping.trials import Trial

PAPER, MEASURED, INFERRED = "#10141a", "#4fa8ff", "#ffa53a"
_TURN, _ELEVATION = (
    np.radians(105),
    np.radians(28),
)  # from the sensor's side round to the hidden one
_PANEL_INCHES = 7.0


def write_picture(path: Path, records: Records, sensor: Floats, up: Floats) -> None:
    """Draw completed points from the side: what was measured, then that with what was inferred."""
    middle = vectors(records).mean(0)
    axes = view_axes(middle - sensor, up)
    points, normals = (vectors(records) - middle) @ axes, vectors(records, "normal_") @ axes
    observed = records["observed"].astype(bool)
    colours = _shaded(normals, observed)
    low, high = np.quantile(points[:, :2], [0.0005, 0.9995], axis=0)
    margin = 0.05 * lengths(high - low) + 1e-3
    low, high = low - margin, high + margin
    tallness = float(np.clip((high - low)[1] / (high - low)[0], 0.4, 1))

    figure = Figure(
        (2 * _PANEL_INCHES, _PANEL_INCHES * tallness + 0.6), facecolor=PAPER, layout="constrained"
    )
    size = float(np.clip(2e5 / len(points), 4, 16))
    panels = [
        ("What the sensor measured, seen from the side", MEASURED, observed),
        ("With what pointmac_ros inferred", INFERRED, np.ones_like(observed)),
    ]
    for panel, (title, colour, shown) in zip(figure.subplots(1, 2), panels, strict=True):
        _scatter(panel, points[shown], colours[shown], size)
        panel.set(xlim=(low[0], high[0]), ylim=(low[1], high[1]))
        panel.set_title(title, color=colour, fontsize=15, pad=10)
    _save(path, figure)


def apparent_up(up: Floats | None, supports: Iterable[Floats | None], points: Floats) -> Floats:
    """For drawing only: gravity, else a support's normal, else what the axes suggest."""
    known = [vector[:3] for vector in (up, *supports) if vector is not None]
    optical = points.mean(0).argmax() == 2
    return known[0] if known else np.array([0.0, -1, 0] if optical else [0.0, 0, 1])


def view_axes(line_of_sight: Floats, up: Floats) -> Floats:
    """Columns: right, up and towards the viewer."""
    side = np.cross(up, line_of_sight)
    side = unit(side if lengths(side) > 1e-6 else np.cross(up, np.eye(3)[np.abs(up).argmin()]))
    level = np.cos(_TURN) * np.cross(up, side) + np.sin(_TURN) * side
    towards = np.cos(_ELEVATION) * level + np.sin(_ELEVATION) * up
    right = unit(np.cross(up, towards))
    return np.stack([right, np.cross(towards, right), towards], axis=1)


def _scatter(panel: Axes, points: Floats, colours: Floats, size: float) -> None:
    far_first = points[:, 2].argsort()
    x, y, _ = points[far_first].T
    panel.scatter(x, y, s=size, c=colours[far_first], linewidths=0)
    panel.set_aspect("equal")
    panel.set_axis_off()


def write_parts_picture(path: Path, parts: Sequence[KnownPart]) -> None:
    """The first hundred, each under its name."""
    parts = parts[:100]
    columns = math.ceil(math.sqrt(len(parts)))
    rows, axes = math.ceil(len(parts) / columns), view_axes(np.ones(3), np.array([0.0, 0, 1]))
    figure = Figure((2.5 * columns, 2.7 * rows), facecolor=PAPER, layout="constrained")
    for number, part in enumerate(parts, 1):
        panel = figure.add_subplot(rows, columns, number)
        points, normals = (part.to_own.turn(each) @ axes for each in (part.points, part.normals))
        _scatter(panel, points, _shaded(normals, part.measured), 6)
        panel.set_title(part.name, color="white", parse_math=False)
    _save(path, figure)


def write_picks_picture(
    path: Path, series: Sequence[Sequence["Trial"]], gripper: ParallelGripper
) -> None:
    """A row of attempts for each series, seen from the side that the camera does not see."""
    columns = max(map(len, series))
    figure = Figure((3.6 * columns, 3.2 * len(series)), facecolor=PAPER, layout="constrained")
    for row, trials in enumerate(series):
        for column, trial in enumerate(trial for trial in trials if trial.objects):
            panel = figure.add_subplot(len(series), columns, row * columns + column + 1)
            records = completed_records(trial.objects)
            axes = view_axes(vectors(records).mean(0), up_in(trial.frame, trial.objects))
            colours = _shaded(vectors(records, "normal_") @ axes, records["observed"] > 0)
            _scatter(panel, vectors(records) @ axes, colours, 5)
            if trial.grasp:
                for ends in (outline(trial.grasp, gripper) @ axes).reshape(-1, 2, 3):
                    panel.plot(ends[:, 0], ends[:, 1], color="white", linewidth=3)
            failure = (
                "disturbed another"
                if trial.attempt.lifted
                else "dropped"
                if trial.grasp
                else "no grasp"
            )
            panel.set_title("lifted" if trial.succeeded else failure, color="white")
    _save(path, figure)


def _shaded(normals: Floats, observed: Mask) -> Floats:
    light = 0.35 + 0.65 * (1 + normals @ unit(np.array([-0.3, 0.6, 0.75]))) / 2
    colours = np.where(observed[:, None], to_rgb(MEASURED), to_rgb(INFERRED)) * light[:, None]
    return colours.clip(0, 1)


def _save(path: Path, figure: Figure) -> None:
    png = io.BytesIO()
    figure.savefig(png, format="png", dpi=110, metadata={"Software": None})
    write_atomically(path, png.getvalue())
