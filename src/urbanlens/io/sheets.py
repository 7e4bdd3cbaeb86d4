"""Read CSV files, workbooks and Parquet files, zipped or not, as grids of text cells."""

import csv
import gzip
import io
import re
import zipfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path, PurePath
from typing import IO, Any, cast

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from python_calamine import CalamineError, CalamineWorkbook

from urbanlens.config import suggest_name
from urbanlens.errors import InputError
from urbanlens.io.csv_reader import CellBatch, CsvReader
from urbanlens.io.files import list_zip_members

MAX_ROWS = 100_000_000
# A workbook is parsed in memory.
MAX_WORKBOOK_BYTES = 256 << 20
MAX_UNPACKED_WORKBOOK_BYTES = 1 << 30

_WORKBOOK_SUFFIXES = {".xlsx", ".xlsm", ".xls", ".ods"}
SUFFIXES = {".csv", ".tsv", ".txt", ".gz", ".parquet", *_WORKBOOK_SUFFIXES}
TEXT = pd.StringDtype("pyarrow")

_HEAD_ROW_COUNT = 100

_StreamOpener = Callable[[], IO[bytes]]


@dataclass(frozen=True)
class Sheet:
    """A grid of cells, of which only the first rows have been read.

    Attributes:
        name: The file, archive member and worksheet, for messages.
        head: The cells of up to the first 100 rows.
        read_batches: The reader of the format. See `CsvReader.read_batches` for its parameters.
        decimal_comma: Whether a comma in a number is more likely a decimal separator than a
            thousands separator.
    """

    name: str
    head: list[list[str]]
    read_batches: Callable[[int, int, Sequence[int]], Iterator[CellBatch]]
    decimal_comma: bool = False

    def read_cells(
        self, start_row: int, column_count: int, columns: Mapping[Any, int]
    ) -> Iterator[pd.DataFrame]:
        """Stream selected columns as trimmed text.

        Args:
            start_row: The zero-based index of the first row to read.
            column_count: The expected number of cells in a row.
            columns: The index in the sheet of each output column, by its label.

        Yields:
            Batches indexed by `row`, which counts from 1. Blank cells are null, and rows that are
            blank in all of `columns` are dropped.

        Raises:
            InputError: The content is unreadable, or has over `MAX_ROWS` rows.
        """
        with _convert_read_errors(self.name):
            for batch in self.read_batches(start_row, column_count, list(columns.values())):
                if len(batch.row_numbers) and batch.row_numbers[-1] > MAX_ROWS:
                    raise InputError(f"{self.name}: it has over {MAX_ROWS:,} rows. Split it.")
                cells = dict(zip(columns, map(_trim_cells, batch.columns), strict=True))
                table = pd.DataFrame(cells, pd.Index(batch.row_numbers, name="row"))
                yield table.dropna(how="all")

    def read_grid(self) -> pd.DataFrame:
        """Read every row and column, with the column indices as labels."""
        column_count = max(map(len, self.head))
        columns = {index: index for index in range(column_count)}
        return pd.concat(self.read_cells(0, column_count, columns))


def normalize_name(name: str) -> str:
    """Remove the case, spaces and punctuation of `name`, so that `LMK_KEY` equals `lmk-key`."""
    return re.sub(r"[\W_]+", "", name.casefold())


def open_sheets(file: Path, sheet_name: str | None = None) -> list[Sheet]:
    """Open the non-empty sheets of a file.

    Args:
        file: A tabular file, or a zip archive of them. Other suffixes are read as CSV.
        sheet_name: The only worksheet or archive member to open, or None for all.

    Returns:
        One sheet for each worksheet, CSV file or Parquet file.

    Raises:
        InputError: The file is unreadable or empty, or has no sheet `sheet_name`.
    """
    with _convert_read_errors(file.name):
        if file.suffix.lower() == ".zip":
            sheets = _open_archive(file)
        else:
            sheets = _open_file(file.name, lambda: file.open("rb"))
    if sheet_name is not None:
        sheets = _select_sheets(file, sheets, sheet_name)
    sheets = [sheet for sheet in sheets if any(any(row) for row in sheet.head)]
    if not sheets:
        raise InputError(f"{file.name}: it is empty, or holds no table. Fetch or export it again.")
    return sheets


def _select_sheets(file: Path, sheets: list[Sheet], sheet_name: str) -> list[Sheet]:
    short_names = [re.split(r"/|, sheet ", sheet.name)[-1] for sheet in sheets]
    matches = [
        sheet
        for sheet, short_name in zip(sheets, short_names, strict=True)
        if normalize_name(short_name) == normalize_name(sheet_name)
    ]
    if not matches:
        suggestion = suggest_name(sheet_name, short_names)
        raise InputError(f"{file.name}: there is no sheet {sheet_name!r}. {suggestion}")
    return matches


@contextmanager
def _convert_read_errors(name: str) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError, EOFError, csv.Error, zipfile.BadZipFile, CalamineError) as error:
        cause = str(error).strip().partition("\n")[0].rstrip(".")
        raise InputError(
            f"{name}: it cannot be read as a table: {cause}. Check that it is not truncated, or "
            "save it again as UTF-8 CSV."
        ) from error


def _trim_cells(column: pa.Array) -> Any:
    """Convert a string column to `TEXT`, with whitespace trimmed and blank cells null."""
    trimmed = pc.utf8_trim_whitespace(column)
    return TEXT.__from_arrow__(pc.if_else(pc.equal(trimmed, ""), None, trimmed))


def _open_archive(file: Path) -> list[Sheet]:
    sheets = []
    for member in dict.fromkeys(list_zip_members(file)):
        if member.suffix.lower() in SUFFIXES:
            sheets += _open_file(f"{file.name}/{member}", partial(_open_member, file, str(member)))
    return sheets


def _open_member(file: Path, member: str) -> IO[bytes]:
    with zipfile.ZipFile(file) as archive:
        return archive.open(member)


def _open_file(name: str, open_stream: _StreamOpener) -> list[Sheet]:
    suffix = PurePath(name).suffix.lower()
    if suffix in _WORKBOOK_SUFFIXES:
        with open_stream() as stream:
            return _parse_workbook(name, _read_workbook_bytes(name, stream))
    if suffix == ".parquet":
        return [_open_parquet(name, open_stream)]
    if suffix == ".gz":
        return [_open_csv(name, lambda: cast(IO[bytes], gzip.open(open_stream())))]
    return [_open_csv(name, open_stream)]


def _open_csv(name: str, open_stream: _StreamOpener) -> Sheet:
    reader = CsvReader(open_stream, _HEAD_ROW_COUNT)
    return Sheet(name, reader.head, reader.read_batches, decimal_comma=reader.delimiter == ";")


def _read_workbook_bytes(name: str, stream: IO[bytes]) -> bytes:
    """Read a workbook within the size limits. Most formats are zip archives of XML."""
    content = stream.read(MAX_WORKBOOK_BYTES + 1)
    unpacked_bytes = 0
    if zipfile.is_zipfile(io.BytesIO(content)):
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            unpacked_bytes = sum(member.file_size for member in archive.infolist())
    if len(content) > MAX_WORKBOOK_BYTES or unpacked_bytes > MAX_UNPACKED_WORKBOOK_BYTES:
        raise InputError(
            f"{name}: the workbook is over {MAX_WORKBOOK_BYTES >> 20} MiB, or unpacks to over "
            f"{MAX_UNPACKED_WORKBOOK_BYTES >> 30} GiB. Save the sheet as CSV, which is streamed."
        )
    return content


@lru_cache(maxsize=1)  # Consecutive sources often read the same workbook.
def _parse_workbook(name: str, content: bytes) -> list[Sheet]:
    workbook = CalamineWorkbook.from_filelike(io.BytesIO(content))
    sheets = []
    for title in workbook.sheet_names:
        worksheet = workbook.get_sheet_by_name(title, load_merged_cells=False)
        sheets.append(_wrap_worksheet(f"{name}, sheet {worksheet.name}", worksheet.to_python()))
    return sheets


def _wrap_worksheet(name: str, rows: Sequence[Sequence[object]]) -> Sheet:
    def read_batches(
        start_row: int, column_count: int, column_indices: Sequence[int]
    ) -> Iterator[CellBatch]:
        selected_rows = rows[start_row:]
        columns = [
            pa.array([_format_cell(row[index]) for row in selected_rows], pa.string())
            for index in column_indices
        ]
        yield CellBatch(columns, np.arange(len(selected_rows)) + 1)

    head = [[_format_cell(cell) for cell in row] for row in rows[:_HEAD_ROW_COUNT]]
    return Sheet(name, head, read_batches)


def _format_cell(cell: object) -> str:
    if isinstance(cell, float) and cell.is_integer():
        return str(int(cell))
    return str(cell)


def _open_parquet(name: str, open_stream: _StreamOpener) -> Sheet:
    """Open a Parquet file as a sheet whose first row is the column names."""
    with open_stream() as stream:
        headings = pq.ParquetFile(stream).schema_arrow.names

    def read_batches(
        start_row: int, column_count: int, column_indices: Sequence[int]
    ) -> Iterator[CellBatch]:
        selected = [headings[index] for index in column_indices]
        if start_row == 0:
            yield CellBatch([pa.array([heading]) for heading in selected], np.zeros(1, int))
        row_count = 0
        with open_stream() as stream:
            for batch in pq.ParquetFile(stream).iter_batches(columns=selected):
                columns = [_cast_to_text(batch[heading]) for heading in selected]
                yield CellBatch(columns, np.arange(len(batch)) + row_count + 1)
                row_count += len(batch)

    return Sheet(name, [headings], read_batches)


def _cast_to_text(column: pa.Array) -> pa.Array:
    """Cast to strings, so that integers that are stored as floats get no exponent."""
    if pa.types.is_floating(column.type):
        column = pa.array(column.to_pandas().convert_dtypes())
    return column.cast(pa.string())
