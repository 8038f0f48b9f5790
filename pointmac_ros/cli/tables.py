"""Tables for the terminal."""

from collections.abc import Iterable, Mapping, Sequence


def print_table(rows: Sequence[Sequence[str]]) -> None:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for first, *rest in rows:
        print(first.ljust(widths[0]), *map(str.rjust, rest, widths[1:]), sep="  ")


def centimetres(size: Iterable[float]) -> str:
    return " × ".join(f"{100 * side:.0f}" for side in size)


def millimetres(metres: float) -> str:
    return f"{1000 * metres:.1f} mm"


def print_figures(rows: Sequence[Mapping[str, str | float]]) -> None:
    names = list(dict.fromkeys(name for row in rows for name in row))
    if rows:
        print_table([names, *([_figure(row.get(name, "")) for name in names] for row in rows)])


def print_pairs(pairs: Mapping[str, str]) -> None:
    for name, value in pairs.items():
        print(name.ljust(max(map(len, pairs))), value, sep="  ")


def _figure(value: str | float) -> str:
    if isinstance(value, str):
        return value
    return f"{value:,.0f}" if isinstance(value, int) or value >= 100 else f"{value:#.3g}"
