"""The reader of statistical tables that have one row for each area.

Publishers put notes, titles and totals above the data, and spread headings over several rows. So
the area codes are located first, and the headings are located relative to them.
"""

from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from urbanlens.config import suggest_name
from urbanlens.errors import InputError
from urbanlens.io.parsing import parse_codes, parse_numbers
from urbanlens.io.sheets import Sheet, normalize_name, open_sheets

MAX_COLUMNS = 5000

_MAX_HEADING_ROWS = 3
_CODE_SEARCH_COLUMN_COUNT = 12


class OtherAreasError(InputError):
    """Raised when a table has no row for any of the region's areas."""


@dataclass(frozen=True)
class AreaTable:
    """The data rows of one sheet, for areas inside and outside the region, indexed from 1.

    Attributes:
        name: The sheet's name in messages.
        cells: The text of every column except that of the codes, by heading.
        codes: Each row's code as the areas' file spells it, or NaN if that file lacks the area.
        decimal_comma: Whether a comma in a number is more likely a decimal mark.
        code_column_index: The number of columns of `cells` that were to the left of the codes.
    """

    name: str
    cells: pd.DataFrame
    codes: pd.Series
    decimal_comma: bool
    code_column_index: int

    def find_column(self, name: str) -> str:
        """Return the heading that matches `name`, ignoring case and punctuation.

        Raises:
            InputError: If there is no exact match, and not exactly one inexact match.
        """
        if name in self.cells:
            return name
        matches = [
            str(heading)
            for heading in self.cells
            if normalize_name(heading) == normalize_name(name)
        ]
        if len(matches) != 1:
            suggestion = suggest_name(name, matches or list(self.cells))
            raise InputError(f"{self.name}: the column {name!r} is missing. {suggestion}")
        return matches[0]

    def parse_numbers(self, heading: str) -> pd.Series:
        """Parse the column `heading` as floats, with NaN for a cell that is not a number."""
        return parse_numbers(self.cells[heading], self.decimal_comma)

    def build_rows(self) -> pd.DataFrame:
        """Build the columns `file`, `row`, `code` and `other_area` of `Reading.rows`."""
        rows = pd.DataFrame({"file": self.name, "row": self.codes.index, "code": self.codes})
        return rows.assign(other_area=self.codes.isna())


def read_area_tables(file: Path, sheet_name: str | None, areas: pd.DataFrame) -> list[AreaTable]:
    """Read the sheets of a file that have rows for the region's areas.

    Args:
        file: A file in any table format.
        sheet_name: The only sheet to read, or None to read all.
        areas: The region's areas, with `code`.

    Returns:
        The sheets that match over a tenth as many areas as the best sheet does.

    Raises:
        OtherAreasError: If no sheet has a row for any of `areas`.
        InputError: If a sheet is too wide, or has no headings.
    """
    normalized_codes = parse_codes(areas["code"]).astype(object)
    code_lookup = pd.Series(areas["code"].to_numpy(), normalized_codes)
    code_lookup = code_lookup[~code_lookup.index.duplicated()]
    parsed = [_parse_sheet(sheet, code_lookup) for sheet in open_sheets(file, sheet_name)]
    tables = [table for table in parsed if table is not None]
    if not tables:
        raise OtherAreasError(
            f"{file.name}: none of its rows has the code of one of the region's areas, such as "
            f"{areas['code'].iloc[0]}. Check that both are of the same kind of area and the same "
            "year, and check the areas' code setting."
        )
    max_match_count = max(table.codes.count() for table in tables)
    return [table for table in tables if table.codes.count() > max_match_count / 10]


def compute_coverage(codes: pd.Series, areas: pd.DataFrame) -> float:
    """Compute the share of the region's areas that a table has a row for.

    Args:
        codes: The table's codes.
        areas: The region's areas. Those with no buildings are ignored, unless none has any.

    Returns:
        A share in [0, 1].
    """
    return float(_find_covered_areas(codes, areas).mean())


def describe_missing_areas(codes: pd.Series, areas: pd.DataFrame) -> dict[str, int]:
    """Count the areas that a table has no row for.

    England's codes of 2011 and 2021 differ in only one area in twenty, so a table of the wrong
    year passes the coverage check. This note shows the mismatch to the user.

    Args:
        codes: The table's codes.
        areas: The region's areas, as for `compute_coverage`.

    Returns:
        One entry for `Reading.notes`.
    """
    missing_count = int((~_find_covered_areas(codes, areas)).sum())
    return {"areas with no row, as when the codes are of another year": missing_count}


def _find_covered_areas(codes: pd.Series, areas: pd.DataFrame) -> pd.Series:
    if areas["buildings"].any():
        areas = areas[areas["buildings"] > 0]
    return areas["code"].isin(codes.dropna())


def _parse_sheet(sheet: Sheet, code_lookup: pd.Series) -> AreaTable | None:
    """Locate a sheet's codes, data rows and headings. Return None if it has no known code."""
    if max(map(len, sheet.head)) > MAX_COLUMNS:
        raise InputError(f"{sheet.name}: it has over {MAX_COLUMNS:,} columns. Split it.")
    grid = sheet.read_grid()
    matches_by_column = {
        column: _match_codes(cells, code_lookup)
        for column, cells in grid.iloc[:, :_CODE_SEARCH_COLUMN_COUNT].items()
    }
    code_column = max(matches_by_column, key=lambda column: matches_by_column[column].nunique())
    matches = matches_by_column[code_column]
    if matches.empty:
        return None

    codes = grid[code_column].astype(object).map(matches)
    is_data_row = (codes.notna() | _find_similar_codes(grid[code_column], matches)).fillna(False)
    header_rows = grid.loc[: is_data_row.idxmax()].iloc[:-1]
    cells = grid[is_data_row].dropna(axis=1, how="all")
    headings = _build_headings(sheet, header_rows, cells.columns.drop(code_column))
    codes = codes[is_data_row]
    codes.index = cells.index = pd.RangeIndex(1, len(cells) + 1)
    return AreaTable(
        name=sheet.name,
        cells=cells.drop(columns=code_column).set_axis(headings, axis=1),
        codes=codes,
        decimal_comma=sheet.decimal_comma,
        code_column_index=int((cells.columns < code_column).sum()),
    )


def _match_codes(cells: pd.Series, code_lookup: pd.Series) -> pd.Series:
    """Map each distinct cell that names an area to its code. A name may follow: `E01001 : City`."""
    texts = cells.dropna().drop_duplicates()
    by_full_text = parse_codes(texts).astype(object).map(code_lookup)
    by_first_word = parse_codes(_extract_first_words(texts)).astype(object).map(code_lookup)
    matches = max(by_full_text, by_first_word, key=pd.Series.count)
    return matches.set_axis(texts.astype(object)).dropna()


def _find_similar_codes(cells: pd.Series, known_codes: pd.Series) -> pd.Series:
    """Flag the codes of areas outside the region, which have digits and about the same length."""
    candidates = parse_codes(_extract_first_words(cells))
    lengths = parse_codes(known_codes).str.len()
    has_similar_length = candidates.str.len().between(lengths.min() - 1, lengths.max())
    return candidates.str.fullmatch(r"[A-Z]?\d+") & has_similar_length


def _extract_first_words(cells: pd.Series) -> pd.Series:
    return cells.str.replace(r"\s.*", "", regex=True)


def _build_headings(sheet: Sheet, header_rows: pd.DataFrame, columns: pd.Index) -> list[str]:
    """Name each column by the lowest text above it.

    A repeated name is prefixed with the heading that spans it, and is numbered if it still repeats.
    """
    header_rows = _drop_total_rows(header_rows[header_rows[columns].notna().any(axis=1)], columns)
    if header_rows.empty and len(columns):
        raise InputError(f"{sheet.name}: there is no row of headings above its areas. Add one.")
    header_rows = header_rows.tail(_MAX_HEADING_ROWS)
    names = pd.Series(dtype=str)
    if len(columns):
        names = header_rows[columns].ffill().iloc[-1].fillna("")
    for _, row in header_rows.iloc[-2::-1].iterrows():
        prefixes = row.ffill()[columns].fillna("")
        is_ambiguous = names.duplicated(keep=False) & (prefixes != names)
        names = names.mask(is_ambiguous, (prefixes + " " + names).str.strip())
    occurrence = names.groupby(names).cumcount() + 1
    return list(names.mask(occurrence > 1, names + " " + occurrence.astype(str)))


def _drop_total_rows(header_rows: pd.DataFrame, columns: pd.Index) -> pd.DataFrame:
    """Drop numeric rows below a full row of text. They are national totals; others are years."""
    cells = header_rows[columns]
    filled_counts = cells.count(axis=1)
    number_counts = cells.apply(lambda column: column.str.fullmatch(r"[-\d.,%* ]+")).sum(axis=1)
    is_numeric = number_counts > filled_counts / 2
    is_full_text = ~is_numeric & (filled_counts >= 0.9 * len(columns))
    if is_full_text.any() and is_numeric.iloc[-1]:
        return header_rows.loc[: is_full_text[::-1].idxmax()]
    return header_rows
