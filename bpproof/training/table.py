"""A CSV file as named columns of numbers or of words."""

from __future__ import annotations

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any
from unicodedata import normalize

import numpy

from bpproof.model.source import InputError, Span

_NUMBER = re.compile(r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?")
_MARKED = re.compile(r"[-+]?[0-9]*([.,])[0-9]+([eE][-+]?[0-9]+)?")
_GROUPED = re.compile(r"[-+]?[1-9][0-9]{0,2}[.,][0-9]{3}")
"""1,234 and 1.234 are each a thousand times larger in some countries than in others."""
_MISSING = {"", "na", "n/a", "#n/a", "nan", "null", "?", "-"}


@dataclass
class Table:
    file: str
    delimiter: str
    columns: dict[str, Sequence[str]]
    lines: Sequence[int]
    """The line of the header, and then of each row."""

    def error(self, cause: str, row: int = -1, help: str | None = None) -> InputError:
        """Row -1 is the header."""
        return _error(self.file, self.lines[row + 1], cause, help)

    def values(self, name: str, words_allowed: bool) -> Any:
        """A column as floats or, if it holds no number at all, as words."""
        cells = self.columns[name]
        text = "".join(cells)
        if "_" not in text and (self.delimiter != ";" or "." not in text or self._mark == "."):
            with suppress(ValueError):
                if numpy.isfinite(found := numpy.array(cells, float)).all():
                    return found
        cells = [normalize("NFC", cell).strip().replace("\N{MINUS SIGN}", "-") for cell in cells]
        for row in (row for row, cell in enumerate(cells) if cell.lower() in _MISSING):
            cause = f"the column `{name}` has no value here" + (f", only `{cells[row]}`" if cells[row] else "")
            raise self.error(cause, row, "fill it in, or remove the row")
        if words_allowed and not any(_NUMBER.fullmatch(cell) or _MARKED.fullmatch(cell) for cell in cells):
            return numpy.array(cells)
        return numpy.array([self._number(name, row, cell) for row, cell in enumerate(cells)])

    def _number(self, name: str, row: int, cell: str) -> float:
        marked = _MARKED.fullmatch(cell)
        if marked and marked[1] != self._mark:
            cause = (
                "may have a thousands separator" if _GROUPED.fullmatch(cell) else "has another decimal mark than others"
            )
            help = "save the numbers with one kind of decimal mark, and with no thousands separator"
            raise self.error(f"`{cell}` in the column `{name}` {cause}", row, help)
        plain = cell.replace(",", ".") if marked else cell
        if not (_NUMBER.fullmatch(plain) and numpy.isfinite(float(plain))):
            help = (
                f"write it as -1234.5, with no unit or thousands separator, or leave the column out: `--ignore {name}`"
            )
            raise self.error(f"`{cell}` in the column `{name}` is not a number", row, help)
        return float(plain)

    @cached_property
    def _mark(self) -> str | None:
        """The decimal mark, as the first number that can be read in only one way shows it."""
        for cell in (cell.strip() for cells in self.columns.values() for cell in cells):
            if (marked := _MARKED.fullmatch(cell)) and not _GROUPED.fullmatch(cell):
                return marked[1]
        return None if self.delimiter == ";" else "."


def _error(file: str, line: int, cause: str, help: str | None = None) -> InputError:
    return InputError(cause, Span(file, line, 0, line, 0), help)


def read_table(file: str) -> Table:
    """The first row that is not empty names the columns. Cells are parted by commas, semicolons, tabs or bars."""
    try:
        text = Path(file).read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(f"cannot read `{file}`: {error.strerror}", help="check the path") from None
    except UnicodeDecodeError:
        raise InputError(f"`{file}` is not UTF-8 text", help="save it as `CSV UTF-8`") from None
    text = re.sub(r"\Asep=.$", "", text, flags=re.MULTILINE)  # Excel's hint, which the header gives as well
    delimiter = max(",;\t|", key=lambda mark: len(next(_rows(file, text[:1_000_000], mark, False), (0, ()))[1]))
    numbered = list(_rows(file, text, delimiter, True))
    if len(numbered) < 2:
        raise InputError(f"`{file}` has no rows of data", help="give a row of column names, and then a row an example")
    lines, rows = zip(*numbered, strict=True)
    header = [name.strip() for name in rows[0]]
    _check_header(file, lines[0], header)
    for line, row in numbered[1:]:
        if len(row) != len(header):
            cause = f"this row has {len(row)} cell(s), but the header on line {lines[0]} has {len(header)}"
            raise _error(file, line, cause, "the file must hold one table, with no title, notes or totals")
    return Table(file, delimiter, dict(zip(header, zip(*rows[1:], strict=True), strict=True)), lines)


def _rows(file: str, text: str, delimiter: str, strict: bool) -> Iterator[tuple[int, list[str]]]:
    """Those that are not empty, each without the empty cells that a spreadsheet leaves beyond the first row's."""
    reader, width = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True), 0
    try:
        for row in reader:
            while len(row) > width and not row[-1].strip():
                row.pop()
            if any(map(str.strip, row)):
                width = width or len(row)
                yield reader.line_num, row
    except csv.Error as error:
        if strict:
            raise _error(
                file, reader.line_num, f"this is not CSV: {error}", "look for an open quotation mark"
            ) from None


def _check_header(file: str, line: int, header: Sequence[str]) -> None:
    if all(_NUMBER.fullmatch(name) or _MARKED.fullmatch(name) for name in header):
        raise _error(file, line, "the first row holds numbers, not names", "add a header, such as `x1,x2,y`")
    if "" in header:
        help = "name it or remove it; pandas writes such a column unless it is given `index=False`"
        raise _error(file, line, f"column number {header.index('') + 1} has no name", help)
    for name, times in Counter(header).items():
        if times > 1:
            raise _error(file, line, f"{times} columns are called `{name}`", "give each a name of its own")
