"""Cuts the rows of a table into cells. Slurm quotes nothing, so a job's name may hold whatever separates them."""

import csv
import re
from collections.abc import Callable, Iterator
from functools import cache
from itertools import pairwise
from typing import NamedTuple

_HEADING = re.compile(r"[A-Za-z][A-Za-z0-9_:/]*(?:\([A-Z/]+\))?")
_MAX_PIECES = 400

Cells = tuple[tuple[str, str], ...]
"""Each heading that is kept, with its text."""


class Column(NamedTuple):
    fits: Callable[[str], object]
    kept: bool = True


_ONE_WORD = Column(re.compile(r"\S+").fullmatch, kept=False)
ANY_TEXT = Column(lambda _: True, kept=False)


def headings(line: str) -> list[str]:
    return [found.upper() for found in _HEADING.findall(line)]


class Layout:
    """What a header says of the rows below it."""

    def __init__(self, header: str, known: dict[str, Column]) -> None:
        found = list(_HEADING.finditer(header))
        gaps = [header[left.end() : right.start()].strip(' "') for left, right in pairwise(found)]
        self._separator = max(gaps, key=gaps.count, default="")
        self._starts = [each.start() for each in found]
        self._names = headings(header)
        if self._separator:
            self._names = [name.strip(' "').upper() for name in header.split(self._separator)]
        other = ANY_TEXT if self._separator else _ONE_WORD
        self._columns = [known.get(name, other) for name in self._names]

    def cells(self, row: str) -> Cells:
        """Raises ValueError unless the row can be read in just one way."""
        pieces = row.split(self._separator or None)
        if self._separator and len(pieces) == len(self._names) and '"' not in row:
            return self._kept([piece.strip() for piece in pieces])
        for cells in self._plain_cuts(row, pieces):
            if len(cells) == len(self._names) and all(map(_fits, self._columns, cells)):
                return self._kept(cells)
        readings = self._readings(pieces) if len(pieces) <= _MAX_PIECES else set()
        if len(readings) > 1:
            raise ValueError("a name in this row makes its columns ambiguous; save `squeue --json` instead")
        if not readings:
            raise ValueError("this row does not fit the header above it")
        return readings.pop()

    def _plain_cuts(self, row: str, pieces: list[str]) -> Iterator[list[str]]:
        if len(self._separator) == 1:
            # A spreadsheet has put quotes in.
            yield [
                cell.strip()
                for cell in next(csv.reader([row[: csv.field_size_limit()]], delimiter=self._separator))
            ]
        elif not self._separator:
            # With -O, cells begin under their headings, and a full one touches the next.
            cells = [row[start:end].rstrip() for start, end in pairwise([*self._starts, None])]
            if not row[: self._starts[0]].strip() and not any("  " in f" {cell}" for cell in cells):
                yield cells
            yield pieces

    def _readings(self, pieces: list[str]) -> set[Cells]:
        """Up to two ways to share the pieces out, in order, so that each column gets what fits it."""
        glue, least = (self._separator, 1) if self._separator else (" ", 0)

        @cache
        def rest(column: int, start: int) -> set[Cells]:
            if column == len(self._columns):
                return {()} if start == len(pieces) else set()
            found: set[Cells] = set()
            for end in range(start + least, len(pieces) + 1):
                text = glue.join(pieces[start:end]).strip()
                if len(found) < 2 and self._columns[column].fits(text):
                    cell = ((self._names[column], text),) if self._columns[column].kept else ()
                    found |= {cell + others for others in rest(column + 1, end)}
            return found

        return set(rest(0, 0))

    def _kept(self, cells: list[str]) -> Cells:
        each = zip(self._names, self._columns, cells, strict=True)
        return tuple((name, text) for name, column, text in each if column.kept)


def _fits(column: Column, text: str) -> object:
    return column.fits(text)
