"""XYZ, TXT and CSV: a point on each line, as scanners, CloudCompare and spreadsheets save them."""

import array
import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from operator import itemgetter
from pathlib import Path

import numpy as np

from pointmac_ros.errors import InputError
from pointmac_ros.formats.scan import Layout, Scan, check_lines, lines_of, records_of
from pointmac_ros.geometry.arrays import Floats
from pointmac_ros.progress import with_progress

_HEAD_LINES = 200
_MISSING = ("", "na", "n/a", "#n/a", "null")
_ERROR = re.compile(r"#(N/A|[A-Z/0]+[!?])")  # a spreadsheet's, which starts no comment
_FEWEST_TO_COUNT = 10  # rows, for a first column of 1, 2, 3… to be no coincidence
_SPACE = " "
_SEPARATORS = (";", "\t", "|", ",", _SPACE)
_NUMBER = re.compile(r"[-+−]?([.,]?\d[\d.,]*(e[-+]?\d+)?|nan|inf)", re.IGNORECASE)
_UNIT = re.compile(r"\b([xyz])(?:\s*[(\[]\s*|_)(mm|cm|m|in|ft)\b(?:\s*[)\]])?", re.IGNORECASE)
_AXIS = re.compile(r"(?:pos|position|points?|coord)[_ .:]?([xyz012])")
_COMMENT = ("#", "//", "%")


@dataclass(frozen=True)
class Head:
    length: int
    """The lines before the first point."""
    separator: str
    names: list[str]
    """Empty if no line names x, y and z."""
    units: str = "m"
    promised: int = 0
    """The point count that CloudCompare and PTS files put on a line of its own."""


def read(path: Path, layout: Layout) -> Scan:
    check_lines(path)
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        # The csv module would take all that follows a lone quote as one cell.
        lines = (line.replace('"', "") if line.count('"') % 2 else line for line in lines_of(file))
        top = list(islice(lines, _HEAD_LINES))
        head = head_of(top, bool(layout.columns))
        rows = list(rows_of(top[head.length :], head.separator))
        # A spreadsheet's table need not start in its first column.
        margin = min(index for row in rows for index, cell in enumerate(row) if cell.strip())
        names = list(layout.columns or head.names or [""] * margin + ["x", "y", "z"])
        wanted = layout.wanted(names)
        width = len(names) if head.names and not layout.columns else len(rows[0])
        if head.separator == " " and max(wanted.values()) < 3:  # later names may hold spaces
            width = len(rows[0])
        table = _table(chain(top[head.length :], lines), head, list(wanted.values()), width)
    if len(table) < head.promised:
        raise InputError(f"it promises {head.promised} points, but holds {len(table)}")
    if not (head.names or layout.columns) and width > margin + 3 and _counts(table[:, 0]):
        raise InputError(
            "its first column counts the rows, so it may not be x; "
            "name the columns, as in --columns id,x,y,z"
        )
    return Scan(records_of(dict(zip(wanted, table.T, strict=True)), Layout()), units=head.units)


def _table(lines: Iterator[str], head: Head, columns: list[int], width: int) -> Floats:
    """The chosen columns as numbers. A row of another width may have shifted, so it is refused."""
    numbers, pick = array.array("d"), itemgetter(*columns)
    fewest = max(max(columns) + 1, width if head.separator == " " else 0)
    marks: dict[str, str] = {}
    rows = with_progress(rows_of(lines, head.separator), "lines")
    for line, cells in enumerate(rows, head.length + 1):
        if not (text := "".join(cells).strip()) or (is_comment(text) and not _ERROR.match(text)):
            continue
        if len(cells) < fewest or (len(cells) > width and "".join(cells[width:]).strip()):
            expected = max(width, fewest)
            raise InputError(f"line {line} has {len(cells)} values, where {expected} are expected")
        chosen = pick(cells)
        numbers.extend(_values(chosen, line))
        text = "".join(chosen)
        for mark in ".,":
            if mark in text and mark not in marks:
                marks[mark] = f"{next(c for c in chosen if mark in c).strip()!r} on line {line}"
        if len(marks) > 1:
            raise InputError(
                f"it has both {marks['.']} and {marks[',']}, so one mark may group thousands; "
                "save it with one decimal mark and no grouping"
            )
    return np.frombuffer(numbers).reshape(-1, len(columns))


def _values(cells: Sequence[str], line: int) -> list[float]:
    values = []
    for cell in cells:
        try:
            values.append(float(cell.replace(",", ".").replace("−", "-")))
        except ValueError:
            if cell.strip().lower() not in _MISSING:
                raise InputError(
                    f"line {line} has {cell.strip()[:40]!r} where a plain number is expected"
                ) from None
            values.append(np.nan)
    return values


def _counts(column: Floats) -> bool:
    start = column[:_HEAD_LINES]
    counting = start[0] + np.arange(len(start))
    return bool(len(start) >= _FEWEST_TO_COUNT and start[0] % 1 == 0 and (start == counting).all())


def head_of(lines: Sequence[str], named_by_user: bool) -> Head:
    """From a file's first lines."""
    if any("\0" in line for line in lines):
        raise InputError("it is not UTF-8 text; if it is UTF-16, save it again as UTF-8 or CSV")
    at, names, parted_by = next(_headers(lines), (-1, [], ""))
    for start in range(at + 1, len(lines)):
        separator = _separator(lines[start], parted_by)
        cells = _cells(lines[start], separator)
        # With no names to go by, a line that starts with a word is a title.
        leads = names or named_by_user or _numbers([cell for cell in cells if cell][:1])
        if _numbers(cells) >= 2 and leads and not is_comment(lines[start]):
            break
    else:
        if names:
            raise InputError(f"no row of numbers follows its header, on line {at + 1}")
        raise InputError(
            f"it is no text cloud: none of its first {len(lines)} lines starts with numbers; "
            "if x, y and z come later in a row, give a header or --columns"
        )
    if start > at + 1 and separator != _SPACE:
        # A row like the next but for its first cell is a damaged point, not a title.
        previous = _cells(lines[start - 1], separator)
        if len(previous) == len(cells) == _numbers(previous[1:]) + 1:
            start -= 1
    before = [c for line in lines[:start] if any(c := _cells(line, separator))][-1:] or [[]]
    if not names and not named_by_user and separator != _SPACE:
        _refuse_other_names(before[0], cells)
    count = "".join(before[0]) if sum(map(bool, before[0])) == 1 else ""
    units = {unit.lower() for _, unit in _UNIT.findall(lines[at])} if names else set()
    if len(units) > 1:
        raise InputError(f"its x, y and z are in different units: {', '.join(sorted(units))}")
    return Head(start, separator, names, min(units, default="m"), int(count.isdecimal() and count))


def rows_of(lines: Iterable[str], separator: str) -> Iterator[list[str]]:
    if separator == _SPACE:
        return (line.replace('"', "").split() for line in lines)
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=False)


def is_comment(line: str) -> bool:
    return line.lstrip().startswith(_COMMENT)


def _headers(lines: Sequence[str]) -> Iterator[tuple[int, list[str], str]]:
    """The last comes first: a title may speak of x, y and z too."""
    for index in reversed(range(len(lines))):
        line = _UNIT.sub(r"\1", lines[index]).lstrip("#/% ").lower()
        for separator in _SEPARATORS:
            names = [_axis(cell.lstrip("/")) for cell in _cells(line, separator)]
            if {"x", "y"} <= {*names} and not _numbers(names):
                yield index, names, separator


def _axis(name: str) -> str:
    found = _AXIS.fullmatch(name)
    return found[1].translate(str.maketrans("012", "xyz")) if found else name


def _separator(line: str, of_header: str) -> str:
    if of_header and _numbers(_cells(line, of_header)) >= 3:
        return of_header
    return max(_SEPARATORS, key=lambda separator: _numbers(_cells(line, separator)))


def _refuse_other_names(line: list[str], first_row: list[str]) -> None:
    if len(line) == len(first_row) > 3 and all(line):
        raise InputError(
            f"its header ({', '.join(line)}) does not say which columns are x, y and z; "
            "name them in order with --columns"
        )


def _cells(line: str, separator: str) -> list[str]:
    return [cell.strip() for cell in next(rows_of([line], separator), [])]


def _numbers(cells: Iterable[str]) -> int:
    return sum(_NUMBER.fullmatch(cell) is not None for cell in cells)
