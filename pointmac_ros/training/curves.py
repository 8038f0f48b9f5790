"""Training curves for TensorBoard."""

import logging
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path

Plot = Callable[[str, Mapping[str, float], int], None]
"""Takes a section's name, values by name, and the step."""

log = logging.getLogger(__name__)


@contextmanager
def curves(folder: Path, start: int, wanted: bool) -> Iterator[Plot]:
    """What a killed run plotted after its last save, at step `start`, is hidden."""
    if wanted and not find_spec("tensorboard"):
        log.warning("tensorboard is not installed, so no curves are written")
        wanted = False
    if not wanted:
        yield lambda section, values, step: None
        return
    from torch.utils.tensorboard import SummaryWriter

    with SummaryWriter(str(folder), purge_step=start + 1) as writer:

        def plot(section: str, values: Mapping[str, float], step: int) -> None:
            for name, value in values.items():
                writer.add_scalar(f"{section}/{name}", value, step)

        yield plot
