"""Tables for the terminal."""

from collections.abc import Iterable, Sequence


def print_table(rows: Sequence[Sequence[str]]) -> None:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for first, *rest in rows:
        print(first.ljust(widths[0]), *map(str.rjust, rest, widths[1:]), sep="  ")


def centimetres(size: Iterable[float]) -> str:
    return " × ".join(f"{100 * side:.0f}" for side in size)
