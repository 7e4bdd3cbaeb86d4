"""Write CSV that is safe to open in a spreadsheet."""

from io import TextIOWrapper
from pathlib import Path

import pandas as pd

_FORMULA = r"\s*[=+\-@\uff1d\uff0b\uff0d\uff20]|[\t\r]"
_NUMBER = r"-\d+(?:\.\d+)?"
# Spreadsheets also split cells at semicolons and tabs. The others are Unicode's line boundaries.
_SEPARATORS = ";\t\r\n\v\f\x1c\x1d\x1e\x85\u2028\u2029"


class _RowStream(TextIOWrapper):
    """A text stream that replaces the line terminator `_SEPARATORS` with a newline.

    The `csv` module quotes a cell that contains any character of its line terminator, and writes
    one row per call. With that terminator, it quotes every cell that a spreadsheet would split.
    """

    def write(self, row: str, /) -> int:
        return super().write(row.removesuffix(_SEPARATORS) + "\n")


def write_csv(table: pd.DataFrame, path: Path) -> None:
    """Write a table so that each cell, headers included, is read as one cell and not as a formula.

    Text that a spreadsheet would evaluate gets an apostrophe in front, and text that contains a
    cell or row separator is quoted.

    Args:
        table: The rows. The index is not written.
        path: The UTF-8 file to create or replace.
    """
    table = pd.DataFrame(table).copy()
    for name in table.select_dtypes(["object", "string", "category"]):
        codes, distinct_values = pd.factorize(table[name])
        # A missing value has the code -1, which selects the final None.
        table[name] = _escape_formulas([*distinct_values, None]).array[codes]
    header = list(_escape_formulas(list(table.columns)))
    with _RowStream(path.open("wb"), encoding="utf-8", newline="") as stream:
        table.to_csv(stream, index=False, header=header, lineterminator=_SEPARATORS)


def _escape_formulas(values: list[object]) -> pd.Series:
    text = pd.Series(values, dtype=object).astype("string")
    is_formula = text.str.match(_FORMULA, na=False) & ~text.str.fullmatch(_NUMBER, na=False)
    return text.mask(is_formula, "'" + text)
