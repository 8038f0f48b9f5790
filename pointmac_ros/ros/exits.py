"""The node's exit statuses. The launch file imports this, so it needs only the standard library."""

from enum import IntEnum


class Exit(IntEnum):
    STOPPED = 0
    REFUSED = 1
    """It could not start with these parameters, this checkpoint or this device."""
    FAULT = 70
    """A new process may well work. The number is EX_SOFTWARE."""
