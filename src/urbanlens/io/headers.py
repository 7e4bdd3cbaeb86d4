"""Locate the header row of a table below any title rows, and read selected columns by name."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from urbanlens.errors import InputError
from urbanlens.io.sheets import TEXT, Sheet, normalize_name, open_sheets

_Aliases = Mapping[str, Sequence[str]]


@dataclass(frozen=True)
class HeaderedSheet:
    """A sheet with a known header row.

    Attributes:
        sheet: The underlying sheet.
        header_index: The zero-based index of the header row.
        columns: The index of each recognised column, by its canonical name.
    """

    sheet: Sheet
    header_index: int
    columns: dict[str, int]

    def read_batches(self, *names: str) -> Iterator[pd.DataFrame]:
        """Read the rows below the header in batches.

        Args:
            *names: Canonical names of the columns to read. Absent columns are omitted. The
                default is every recognised column.

        Returns:
            Batches of text cells, as from `Sheet.read_cells`.
        """
        column_count = len(self.sheet.head[self.header_index])
        columns = self._select_columns(names)
        return self.sheet.read_cells(self.header_index + 1, column_count, columns)

    def read(self, *names: str) -> pd.DataFrame:
        """Read the columns `names` into one table. See `read_batches`."""
        batches = list(self.read_batches(*names))
        if batches:
            return pd.concat(batches)
        empty = pd.DataFrame(columns=list(self._select_columns(names)), dtype=TEXT)
        return empty.rename_axis("row")

    def _select_columns(self, names: Sequence[str]) -> dict[str, int]:
        return {name: index for name, index in self.columns.items() if not names or name in names}


def find_tables(
    files: list[Path],
    sheet_name: str | None,
    aliases: _Aliases,
    *required_sets: Sequence[str],
) -> list[HeaderedSheet]:
    """Find the sheets whose header has the required columns.

    Other sheets, such as a publisher's notes, are skipped.

    Args:
        files: Tabular files or zip archives of them.
        sheet_name: The only sheet or archive member to consider, or None for all.
        aliases: The accepted headings of each canonical column name, in order of preference.
        *required_sets: Alternative sets of canonical names. A header must contain one set.

    Returns:
        The matching sheets of all files, in order.

    Raises:
        InputError: A file is unreadable or has no matching sheet.
    """
    tables: list[HeaderedSheet] = []
    for file in files:
        sheets = open_sheets(file, sheet_name)
        matches = [_find_header(sheet, aliases, required_sets) for sheet in sheets]
        if not any(matches):
            raise InputError(_describe_missing_column(file, sheets, aliases, required_sets))
        tables += filter(None, matches)
    return tables


def _find_header(
    sheet: Sheet, aliases: _Aliases, required_sets: Sequence[Sequence[str]]
) -> HeaderedSheet | None:
    for row_index, row in enumerate(sheet.head):
        columns = _match_columns(row, aliases)
        if any(columns.keys() >= set(names) for names in required_sets):
            return HeaderedSheet(sheet, row_index, columns)
    return None


def _describe_missing_column(
    file: Path, sheets: list[Sheet], aliases: _Aliases, required_sets: Sequence[Sequence[str]]
) -> str:
    """Name a column that the most likely header lacks from the most complete required set."""

    def score_header(row: list[str]) -> tuple[int, int]:
        return len(_match_columns(row, aliases)), len(row) - row.count("")

    header = max((row for sheet in sheets for row in sheet.head), key=score_header)
    columns = _match_columns(header, aliases)
    missing_sets = [[name for name in names if name not in columns] for names in required_sets]
    missing_name = min(missing_sets, key=len)[0]
    heading, *alternatives = aliases[missing_name]
    hint = f" (or {', '.join(alternatives)})" if alternatives else ""
    return f"{file.name}: the column {heading!r}{hint} is missing. Is this the right file?"


def _match_columns(row: list[str], aliases: _Aliases) -> dict[str, int]:
    """Return the index in `row` of each canonical name. Of duplicate headings, the first counts."""
    indices: dict[str, int] = {}
    for index, cell in enumerate(row):
        indices.setdefault(normalize_name(cell), index)
    columns = {}
    for name, headings in aliases.items():
        for heading in map(normalize_name, headings):
            if heading in indices:
                columns[name] = indices[heading]
                break
    return columns
