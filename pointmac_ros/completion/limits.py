"""Which clusters are worth completing, and how many points an answer holds."""

from dataclasses import dataclass

from pointmac_ros.errors import InputError

MOST_POINTS = 4_000_000
"""A cluster with more is `too_large`."""
MOST_CLOUD_POINTS = 10_000_000
"""In a frame or a file. A 4K depth image has 8.3 million."""
MOST_STEPS = 100


@dataclass(frozen=True)
class Limits:
    min_points: int = 10
    """A cluster with fewer distinct points, once outliers are gone, is `too_few_points`."""
    max_size: float = 15.0
    """A cluster longer than this, in metres, is `too_large`."""
    measured_points: int = 4096
    """Measured points past this count are thinned evenly."""
    surface_points: int = 4096
    """Samples of the predicted surface, densest where it is sure. Those in a gap are inferred."""
    min_inferred_points: int = 0
    """Sampling grows denser until the gaps hold this many, unless there is next to no gap."""

    def __post_init__(self) -> None:
        for name, (least, most) in RANGES.items():
            if not least <= (value := getattr(self, name)) <= most:
                raise InputError(f"{name} must be from {least} to {most}, not {value}")


RANGES: dict[str, tuple[float, float]] = {
    "min_points": (4, 256),
    "max_size": (0.01, 1000.0),
    "measured_points": (1024, 65_536),
    "surface_points": (512, 65_536),
    "min_inferred_points": (0, 16_384),
}
