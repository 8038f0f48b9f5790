"""Before-and-after pictures of a completed scene, drawn with no display."""

import io
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure

from pointmac_ros.atomic import write_atomically
from pointmac_ros.geometry.arrays import Floats, lengths, unit
from pointmac_ros.messages.records import Records, vectors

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
    light = 0.35 + 0.65 * (1 + normals @ unit(np.array([-0.3, 0.6, 0.75]))) / 2
    colours = np.where(observed[:, None], to_rgb(MEASURED), to_rgb(INFERRED)) * light[:, None]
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
        _scatter(panel, points[shown], colours[shown].clip(0, 1), size)
        panel.set(xlim=(low[0], high[0]), ylim=(low[1], high[1]))
        panel.set_title(title, color=colour, fontsize=15, pad=10)
    png = io.BytesIO()
    figure.savefig(png, format="png", dpi=110, metadata={"Software": None})
    write_atomically(path, png.getvalue())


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
