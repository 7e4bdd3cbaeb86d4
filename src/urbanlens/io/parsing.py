"""Parse text cells as ids, codes, energy bands, numbers and dates, in their common notations."""

import re
from contextlib import suppress

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from urbanlens.arrays import IntArray
from urbanlens.config import BANDS
from urbanlens.errors import InputError
from urbanlens.limits import MAX_ID_LENGTH

# Lower-case spellings of a missing value.
MISSING_VALUE_MARKERS = [
    "",
    "-",
    "*",
    "..",
    "na",
    "n/a",
    "#n/a",
    "nan",
    "none",
    "null",
    "unknown",
    "no data!",
    "nodata!",
    "invalid!",
    "not recorded",
]

_TEXT = "string[pyarrow]"
_UNRATED_MARKERS = [
    *MISSING_VALUE_MARKERS,
    "n",
    "nc",
    "0",
]  # "n" and "nc" are French for "not rated".
_EXCEL_EPOCH = pd.Timestamp("1899-12-30")
_SECONDS_PER_DAY = 86_400
_TIME_PATTERN = (
    r"(?i)(?P<hour>\d\d?):(?P<minute>\d\d)(?P<second>:\d\d)?(?:[.\d]* ?(?P<meridiem>[ap])m)?"
)


def find_long_ids(ids: pd.Series) -> pd.Series:
    """Flag the `ids` of over `MAX_ID_LENGTH` characters, which the service would reject."""
    return ids.astype("string").str.len().gt(MAX_ID_LENGTH).fillna(False).astype(bool)


def format_ids(cells: pd.Series) -> pd.Series:
    """Convert ids to trimmed strings.

    Args:
        cells: Ids of any dtype. An integer column with nulls may have been read as floats.

    Returns:
        An object column with None for blank ids. Integral floats have no decimal point.
    """
    if cells.dtype.kind == "f":
        cells = cells.convert_dtypes()
    text = cells.astype(_TEXT).str.strip()
    return text.astype(object).where((text != "").fillna(False), None)


def find_filled_cells(cells: pd.DataFrame) -> pd.DataFrame:
    """Flag the text cells that are neither null nor a marker of a missing value."""
    return cells.apply(
        lambda column: column.notna() & ~column.str.lower().isin(MISSING_VALUE_MARKERS)
    )


def parse_codes(cells: pd.Series) -> pd.Series:
    """Normalise codes to upper case, and numeric ones to no leading zeros, as spreadsheets do."""
    return cells.astype(_TEXT).str.upper().str.replace(r"^0*(\d+?)(?:\.0)?$", r"\1", regex=True)


def parse_bands(cells: pd.Series) -> tuple[pd.Series, pd.Series]:
    """Parse energy bands such as `c`, `A+` and `Band D`.

    Args:
        cells: Text cells.

    Returns:
        The bands as an ordered categorical from A to G, and a mask of the cells that are neither
        a band nor a marker of a missing rating.
    """
    codes, distinct_values = pd.factorize(cells)
    # A null cell has the code -1, which selects the final empty string.
    text = pd.Series([*distinct_values, ""], dtype=str).str.upper()
    letters = text.str.extract(rf"^(?:BAND\s*)?([{BANDS}])\+*$")[0]
    is_invalid = letters.isna() & ~text.str.lower().isin(_UNRATED_MARKERS)
    bands = pd.Categorical(letters, list(BANDS), ordered=True)[codes]
    return pd.Series(bands, cells.index), pd.Series(is_invalid.to_numpy()[codes], cells.index)


def parse_numbers(
    cells: pd.Series, decimal_comma: bool, expect_integers: bool = False
) -> pd.Series:
    """Parse a column of numbers, ignoring percent and currency signs.

    A comma or point that always precedes three digits is read as a thousands separator, unless it
    is the file's decimal separator and the values may be fractional.

    Args:
        cells: Text cells.
        decimal_comma: Whether the file's decimal separator is probably a comma.
        expect_integers: Whether the values are known to be integers, such as counts.

    Returns:
        Floats, with NaN for each cell that is not a finite number.
    """
    text = cells.astype(_TEXT)
    if not (expect_integers and decimal_comma):
        with suppress(pa.ArrowInvalid):  # Arrow's cast is the fast path for plain numbers.
            numbers = pa.array(text).cast(pa.float64()).to_numpy(zero_copy_only=False)
            return pd.Series(np.where(np.isfinite(numbers), numbers, np.nan), cells.index)
    text = _normalize_unicode(text).str.replace(r"[\s'%£€$]", "", regex=True).str.replace("−", "-")
    decimal_separator = "," if decimal_comma else "."
    for separator in ",.":
        may_be_decimal = separator == decimal_separator and not expect_integers
        if _is_thousands_separator(text, separator, may_be_decimal):
            text = text.str.replace(separator, "", regex=False)
    values = pd.to_numeric(text.str.replace(",", ".").astype(object), errors="coerce")
    return values.astype(float).replace([np.inf, -np.inf], np.nan)


def parse_angles(cells: pd.Series) -> pd.Series:
    """Parse decimal degrees, such as `-1.2` and `1,2° W`.

    Args:
        cells: Text cells. Angles have no thousands, so a comma is always a decimal separator.

    Returns:
        Degrees, negative to the south and west, with NaN for each invalid cell.
    """
    text = cells.astype(_TEXT)
    if text.str.contains("[,°NSEWnsew]", na=False).any():
        text = text.str.upper().str.replace(",", ".").str.replace("°", "")
        text = text.str.replace(r"^(\d.*)[SW]$", r"-\1", regex=True).str.rstrip("NE")
    return parse_numbers(text, decimal_comma=False)


def parse_uprns(cells: pd.Series, file_name: str) -> pd.Series:
    """Parse Unique Property Reference Numbers.

    Args:
        cells: Text cells, indexed by row number.
        file_name: The file to name in errors.

    Returns:
        int64 values, with 0 for each missing or invalid cell.

    Raises:
        InputError: A cell is in scientific notation, and so has lost digits.
    """
    is_plain = cells.str.fullmatch(r"\d{1,15}", na=False).to_numpy(bool)
    uprns = np.zeros(len(cells), np.int64)
    uprns[is_plain] = pa.array(cells[is_plain]).cast(pa.int64()).to_numpy(zero_copy_only=False)
    is_formatted = ~is_plain & cells.notna().to_numpy()
    formatted = cells[is_formatted]
    rounded = formatted[formatted.str.fullmatch(r"\d(?:[.,]\d+)?[eE]\+?\d+")]
    if len(rounded):
        raise InputError(
            f"{file_name}: the UPRN in row {rounded.index[0]} is {rounded.iloc[0]}. A spreadsheet "
            "has rounded these, and the digits are lost. Use the file as it was published."
        )
    digits = _normalize_unicode(formatted).str.replace(r"[.,]00?$|[., ](\d{3})", r"\1", regex=True)
    uprns[is_formatted] = digits.str.extract(r"^([0-9]{1,15})$")[0].fillna("0").astype(np.int64)
    return pd.Series(uprns, cells.index)


def parse_dates(cells: pd.Series, file_name: str) -> pd.Series:
    """Parse ISO, day-first and month-first dates, month names, and spreadsheet serial numbers.

    Args:
        cells: Text cells. Any time of day is ignored.
        file_name: The file to name in errors.

    Returns:
        Timestamps at midnight, with NaT for each missing or invalid cell.

    Raises:
        InputError: No date in the column determines whether the day or the month is first.
    """
    # Each distinct date is parsed once. A null cell has the code -1, the final empty string.
    cell_codes, distinct_cells = pd.factorize(cells)
    without_times = distinct_cells.str.replace(r"[ T]\d\d?:\d\d.*$", "", regex=True)
    date_codes, distinct_dates = pd.factorize(without_times)
    codes = np.append(date_codes, -1)[cell_codes]
    text = pd.Series([*distinct_dates, ""], dtype=str)

    hyphenated = text.str.replace(r"[/.]", "-", regex=True)
    dates = pd.to_datetime(hyphenated, errors="coerce", format="%Y-%m-%d")
    year_last_dates = _parse_year_last_dates(text, file_name)
    dates[year_last_dates.index] = year_last_dates
    is_serial = text.str.fullmatch(r"[3-6]\d{4}")
    dates[is_serial] = _EXCEL_EPOCH + pd.to_timedelta(text[is_serial].astype(int), "D")
    is_free_form = text.str.fullmatch(r"\d{8}|.*\d.*[a-z]{3}.*\d\d|[a-z]{3}.*\d{4}", flags=re.I)
    dates[is_free_form] = pd.to_datetime(text[is_free_form], errors="coerce", format="mixed")
    return pd.Series(dates.to_numpy()[codes], cells.index)


def parse_times(cells: pd.Series) -> pd.Series:
    """Parse the time of day, on a 12-hour or 24-hour clock.

    Args:
        cells: Text cells, which may also contain a date.

    Returns:
        The time since midnight as `timedelta64[s]`, which is zero for a cell without a time.
    """
    text = pa.array(cells)
    try:
        seconds = _cast_to_integers(text.cast(pa.timestamp("s")))
    except pa.ArrowInvalid:
        seconds = _extract_clock_seconds(text)
    return pd.Series((seconds % _SECONDS_PER_DAY).astype("timedelta64[s]"), cells.index)


def _normalize_unicode(text: pd.Series) -> pd.Series:
    """Apply NFKC, which converts full-width digits and no-break spaces to ASCII."""
    return pd.Series(pc.utf8_normalize(pa.array(text), "NFKC"), text.index, _TEXT)


def _is_thousands_separator(text: pd.Series, separator: str, may_be_decimal: bool) -> bool:
    numbers = text[text.str.fullmatch(r"[-+\d.,]+", na=False)]
    numbers = numbers[numbers.str.contains(separator, regex=False)]
    grouped_pattern = rf"-?[1-9]\d?\d?(?:\{separator}\d{{3}})+(?:[^\d{separator}]\d+)?"
    if numbers.empty or not numbers.str.fullmatch(grouped_pattern).all():
        return False
    # A number with two separators proves that the first is not the decimal one.
    return not may_be_decimal or bool(numbers.str.count(r"[.,]").max() >= 2)


def _parse_year_last_dates(text: pd.Series, file_name: str) -> pd.Series:
    """Parse only the cells like `31/01/2024`, in the field order that the majority implies."""
    fields = text.str.extract(r"^(\d\d?)[-/. ](\d\d?)[-/. ](\d\d|\d{4})$").dropna().astype(int)
    first, second, year = fields[0], fields[1], fields[2]
    day_first_count = (first > 12).sum()
    month_first_count = (second > 12).sum()
    depends_on_order = first != second
    if not (day_first_count or month_first_count) and depends_on_order.any():
        raise InputError(
            f"{file_name}: dates such as {text[depends_on_order.idxmax()]} could have the day or "
            "the month first. Write them as YYYY-MM-DD."
        )
    day, month = (first, second) if day_first_count >= month_first_count else (second, first)
    year = year.where(year >= 100, year + 2000)
    return pd.to_datetime(pd.DataFrame({"year": year, "month": month, "day": day}), errors="coerce")


def _extract_clock_seconds(text: pa.Array) -> IntArray:
    """Return the seconds since midnight of the first `hh:mm[:ss] [am|pm]` in each cell, or 0."""
    fields = pc.extract_regex(text, _TIME_PATTERN)
    hours = _cast_to_integers(pc.struct_field(fields, "hour"))
    minutes = _cast_to_integers(pc.struct_field(fields, "minute"))
    second_digits = pc.utf8_slice_codeunits(pc.struct_field(fields, "second"), 1)
    seconds = _cast_to_integers(pc.utf8_lpad(second_digits, 2, "0"))
    meridiem = pc.utf8_lower(pc.struct_field(fields, "meridiem")).fill_null("")
    is_am = np.asarray(pc.equal(meridiem, "a"))
    is_pm = np.asarray(pc.equal(meridiem, "p"))
    hours = np.select([is_am, is_pm], [hours % 12, hours % 12 + 12], hours)
    return 3600 * hours + 60 * minutes + seconds


def _cast_to_integers(values: pa.Array) -> IntArray:
    return np.asarray(values.cast(pa.int64()).fill_null(0))
