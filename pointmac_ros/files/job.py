"""What the user asked for, beyond where to read and write."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from pointmac_ros.files.placement import Placement
from pointmac_ros.files.scan import Layout
from pointmac_ros.pipeline.settings import Settings


@dataclass(frozen=True)
class Job:
    parameters: Mapping[str, Any] = field(default_factory=dict)
    """The node's parameters that were given. For the others, the input may suggest a value."""
    placement: Placement = field(default_factory=Placement)
    """In the input's units."""
    layout: Layout = field(default_factory=Layout)
    units: str | None = None
    node: str = "pointmac"

    def settings(self, **suggested: Any) -> Settings:
        """Nobody waits for a recording's answer, so it has no budget unless one is given."""
        return Settings(**{"budget_ms": 0, **suggested, **self.parameters, "planning_scene": False})
