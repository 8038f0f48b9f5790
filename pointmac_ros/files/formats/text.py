"""XYZ, TXT and CSV: a point on each line, as scanners, CloudCompare and spreadsheets save them."""

import array
import re
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from operator import itemgetter
from pathlib import Path

import numpy as np

from pointmac_ros.errors import InputError
from pointmac_ros.files.formats.text_head import Head, head_of, is_comment, rows_of
from pointmac_ros.files.progress import with_progress
from pointmac_ros.files.scan import Layout, Scan, check_lines, lines_of, records_of
from pointmac_ros.geometry.arrays import Floats

_HEAD_LINES = 200
_MISSING = ("", "na", "n/a", "#n/a", "null")
_ERROR = re.compile(r"#(N/A|[A-Z/0]+[!?])")  # a spreadsheet's, which starts no comment
_FEWEST_TO_COUNT = 10  # rows, for a first column of 1, 2, 3… to be no coincidence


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
