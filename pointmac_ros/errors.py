"""Errors that mean "your input is wrong", and interrupts, which must never pass for errors."""

import logging
import signal
from collections.abc import Iterator
from contextlib import contextmanager

_signals: list[int] = []
"""Those that have come within `stopping_on_signals`."""


class InputError(ValueError):
    """A bad file, message, setting or argument. Its text is one line that names the cause."""


def one_line(error: BaseException) -> str:
    """Another library's error, fit to be quoted in ours."""
    return " ".join(str(error).split()) or type(error).__name__


def raise_if_interrupted(error: BaseException | None = None) -> None:
    """Call it before carrying on after an error, and before making work permanent.

    An interrupt that lands in compiled code comes out as another exception, or not at all.
    """
    if _signals:
        raise SystemExit(128 + _signals[0])
    while error is not None:
        if isinstance(error, KeyboardInterrupt | SystemExit):
            raise error from None
        error = error.__cause__ or error.__context__


@contextmanager
def interruptible() -> Iterator[None]:
    """An interrupt leaves this block as an interrupt."""
    try:
        yield
    except Exception as error:
        raise_if_interrupted(error)
        raise
    raise_if_interrupted()


@contextmanager
def stopping_on_signals() -> Iterator[None]:
    """SIGINT and SIGTERM unwind the program, which then exits as a shell expects."""

    def stop(number: int, _: object) -> None:
        _signals.append(number)
        raise_if_interrupted()

    previous = {number: signal.signal(number, stop) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        with interruptible():
            yield
    finally:
        _signals.clear()
        for number, handler in previous.items():
            signal.signal(number, handler)


input_log = logging.getLogger("pointmac_ros.input")
"""For doubts about the input. They can recur in every frame, so each front end throttles them."""


def in_options(advice: str) -> str:
    """The node's advice names its frames, where a file's user has options."""
    return advice.replace("sensor_frame", "--sensor").replace("set gravity_frame", "set --up")


def printable(text: str) -> str:
    """A user's text, with what would steer a terminal escaped."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)
