"""Stream a CSV file whose encoding and delimiter are unknown and whose rows may be ragged."""

import codecs
import csv
import io
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import IO, Any, NamedTuple

import ftfy
import numpy as np
import pyarrow as pa
import pyarrow.csv

from urbanlens.arrays import IntArray

_SAMPLE_BYTES = 1 << 19
_BLOCK_BYTES = 4 << 20
_DELIMITERS = ";\t|,"  # The first wins a tie.


class CellBatch(NamedTuple):
    """Rows of a table, as text.

    Attributes:
        columns: One string array for each selected column.
        row_numbers: The number of each row. The first row that was requested is 1.
    """

    columns: list[pa.Array]
    row_numbers: IntArray


class CsvReader:
    """A reader that detects the format of a CSV file from its first 512 KiB.

    Args:
        open_stream: Opens the file at its start. It is called once for each pass.
        max_head_rows: The number of rows to parse in advance.

    Attributes:
        delimiter: The detected delimiter.
        head: The cells of the first `max_head_rows` rows.
    """

    def __init__(self, open_stream: Callable[[], IO[bytes]], max_head_rows: int) -> None:
        self._open_stream = open_stream
        self._max_head_rows = max_head_rows
        with open_stream() as stream:
            sample = stream.read(_SAMPLE_BYTES)
        if len(sample) == _SAMPLE_BYTES:
            sample = sample[: sample.rfind(b"\n")]
        text, self._encoding = ftfy.guess_bytes(sample.removeprefix(codecs.BOM_UTF8))
        self.delimiter = _detect_delimiter(text, max_head_rows)
        self.head: list[list[str]] = []
        self._line_offsets = [0]  # A quoted cell may span lines, and Arrow skips lines, not rows.
        reader = _parse_rows(text, self.delimiter)
        for row in islice(reader, max_head_rows):
            self.head.append(row)
            self._line_offsets.append(reader.line_num)

    def read_batches(
        self, start_row: int, column_count: int, column_indices: Sequence[int]
    ) -> Iterator[CellBatch]:
        """Stream selected columns.

        Args:
            start_row: The zero-based index of the first row to read, at most `len(head)`.
            column_count: The expected number of cells in a row.
            column_indices: The columns to read.

        Yields:
            The rows that have `column_count` cells, and then one batch of the ragged rows. A short
            row is padded with blanks. In a row with surplus values, every cell is U+FFFD.
        """
        if start_row == len(self.head) < self._max_head_rows:
            return
        skipped_lines = self._line_offsets[start_row]
        ragged_rows: dict[int, list[str]] = {}

        def collect_ragged_row(row: Any) -> str:
            cells = next(_parse_rows(row.text, self.delimiter))
            if any(cell.strip() for cell in cells[column_count:]):
                cells = ["\N{REPLACEMENT CHARACTER}"] * column_count  # Any cell may have shifted.
            ragged_rows[row.number - skipped_lines] = cells + [""] * column_count
            return "skip"

        names = [str(index) for index in range(column_count)]
        selected_names = [names[index] for index in column_indices]
        read_options = pyarrow.csv.ReadOptions(
            use_threads=False,  # With threads, Arrow does not report the number of an invalid row.
            block_size=_BLOCK_BYTES,
            skip_rows=skipped_lines,
            column_names=names,
            encoding=self._encoding,
        )
        parse_options = pyarrow.csv.ParseOptions(
            delimiter=self.delimiter,
            newlines_in_values=True,
            invalid_row_handler=collect_ragged_row,
        )
        convert_options = pyarrow.csv.ConvertOptions(
            column_types=dict.fromkeys(selected_names, pa.string()), include_columns=selected_names
        )
        regular_row_count = 0
        with self._open_stream() as stream:
            for batch in pyarrow.csv.open_csv(stream, read_options, parse_options, convert_options):
                # A row's number is its rank among regular rows plus the ragged rows before it.
                ranks = np.arange(len(batch)) + regular_row_count + 1
                ragged_ranks = np.fromiter(ragged_rows, int) - np.arange(len(ragged_rows))
                row_numbers = ranks + np.searchsorted(ragged_ranks, ranks, "right")
                yield CellBatch(batch.columns, row_numbers)
                regular_row_count += len(batch)
        if ragged_rows:
            rows = ragged_rows.values()
            columns = [pa.array([row[index] for row in rows]) for index in column_indices]
            yield CellBatch(columns, np.fromiter(ragged_rows, int))


def _parse_rows(text: str, delimiter: str) -> Any:
    return csv.reader(io.StringIO(text, newline=""), delimiter=delimiter)


def _detect_delimiter(text: str, max_rows: int) -> str:
    """Return the delimiter that splits the largest number of rows into equally many cells."""

    def count_regular_rows(delimiter: str) -> int:
        rows = islice(_parse_rows(text, delimiter), max_rows)
        length_counts = Counter(len(row) for row in rows if len(row) > 1)
        return max(length_counts.values(), default=0)

    return max(_DELIMITERS, key=count_regular_rows)
