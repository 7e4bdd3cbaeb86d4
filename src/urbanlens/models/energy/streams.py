"""The mapping from a building's sources to the input streams of a classifier."""

from typing import Self

import numpy as np
import pandas as pd
from pydantic import BaseModel

from urbanlens.arrays import BoolArray, FloatArray
from urbanlens.modeling.inputs import ModelInputs
from urbanlens.models.energy.settings import IMAGE_SOURCES

TABLE_STREAM = "table"
"""The stream in which the tabular sources are concatenated."""

_TABLE_SOURCES = ("form", "census")
_MIN_TRAINING_ROWS = 30  # A source that fewer training rows have is not used.


class StreamLayout(BaseModel):
    """The sources that a classifier reads, in order.

    Attributes:
        images: The embedding width of each image source. Each is a separate stream.
        tables: The columns of each source of the table stream.
    """

    images: dict[str, int]
    tables: dict[str, list[str]]

    @classmethod
    def from_inputs(cls, inputs: ModelInputs, sources: list[str], is_training: BoolArray) -> Self:
        """Create the layout of the sources that at least 30 training rows have.

        Args:
            inputs: The features of the labelled rows.
            sources: The sources that the settings allow.
            is_training: The training rows, shape (row_count,).
        """
        usable = {
            name: table
            for name, table in inputs.tables.items()
            if name in sources and has_values(table)[is_training].sum() >= _MIN_TRAINING_ROWS
        }
        return cls(
            images={name: usable[name].shape[1] for name in IMAGE_SOURCES if name in usable},
            tables={name: list(usable[name]) for name in _TABLE_SOURCES if name in usable},
        )

    @property
    def sources(self) -> list[str]:
        """The image sources, followed by the tabular sources."""
        return [*self.images, *self.tables]

    @property
    def columns(self) -> list[str]:
        """The column names of the table stream."""
        return [column for columns in self.tables.values() for column in columns]

    def build_arrays(self, inputs: ModelInputs, row_count: int) -> dict[str, FloatArray]:
        """Arrange `inputs` as the streams of this layout.

        Args:
            inputs: The features. Missing sources and columns become NaN.
            row_count: Number of rows in `inputs`.

        Returns:
            A float32 array of shape (row_count, width) for each stream.
        """
        by_source = {
            name: self._align_table(inputs, name, row_count).to_numpy(np.float32)
            for name in self.sources
        }
        arrays = {name: by_source[name] for name in self.images}
        if self.tables:
            arrays[TABLE_STREAM] = np.hstack([by_source[name] for name in self.tables])
        return arrays

    def list_used_sources(self, inputs: ModelInputs, row_count: int) -> list[str]:
        """List the sources of this layout that each row has.

        Args:
            inputs: The features.
            row_count: Number of rows in `inputs`.

        Returns:
            Comma-separated source names for each row.
        """
        has_source = np.column_stack(
            [has_values(self._align_table(inputs, name, row_count)) for name in self.sources]
        )
        patterns, pattern_indices = np.unique(has_source, axis=0, return_inverse=True)
        source_names = np.array(self.sources)
        pattern_names = np.array([",".join(source_names[pattern]) for pattern in patterns], object)
        return list(pattern_names[pattern_indices])

    def _align_table(self, inputs: ModelInputs, source: str, row_count: int) -> pd.DataFrame:
        table = inputs.tables.get(source, pd.DataFrame(index=range(row_count)))
        columns = self.tables.get(source) or range(self.images[source])
        return table.reindex(columns=columns, copy=False)


def has_values(table: pd.DataFrame) -> BoolArray:
    """Return whether each row of `table` has at least one value."""
    return np.asarray(table.notna().any(axis=1))
