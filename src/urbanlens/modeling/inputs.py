"""The features, images and context that a model receives with its rows."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from urbanlens.arrays import BoolArray, IntArray

if TYPE_CHECKING:
    from urbanlens.arrays import ImageArray
    from urbanlens.features.imagery.encoders import Encoder


def concatenate_region_tables(tables: list[pd.DataFrame], row_count: int) -> pd.DataFrame:
    """Combine the feature tables of several regions.

    Args:
        tables: One table per region, indexed by the positions of its rows in the result. Their
            columns may differ.
        row_count: Number of rows in the result.

    Returns:
        A float32 table with the union of the columns, and NaN where no table has a value.
    """
    combined = pd.concat(tables, copy=False).reindex(pd.RangeIndex(row_count), copy=False)
    return combined.astype("float32", copy=False)


@dataclass(frozen=True)
class Pixels:
    """The images of one stream, for a fit that fine-tunes the stream's encoder.

    Attributes:
        encoder: The encoder to fine-tune.
        values: Images at the encoder's input size, shape (image_count, 3, size, size). The array
            is usually memory-mapped.
        image_indices: The index in `values` of each row's image, or -1 if the row has no image.
    """

    encoder: Encoder
    values: ImageArray
    image_indices: IntArray

    def select_images(self, rows: BoolArray | IntArray) -> ImageArray:
        """Return the images of `rows`, a mask or indices of rows that each have an image."""
        return self.values[self.image_indices[rows]]


@dataclass(frozen=True)
class ModelInputs:
    """The inputs of a model, aligned by position with its rows.

    Attributes:
        tables: A float32 table for each stream, with one row per row of the model. A row that
            lacks the stream is all NaN, and a stream that every row lacks is omitted.
        pixels: The images of each stream whose encoder is fine-tuned.
        checkpoint: The file in which a long fit saves its state, to resume after an interruption.
        places: The photo locations, if the model's rows are zones. `tables` then have one row per
            place. The column `row` is the position of the place's zone, and `locations` is the
            number of locations that the place represents.
        base: The directory of a stored model to fine-tune.
        neighbours: For each region, the result of the spec's `label_context`: inputs that are
            derived from other rows' labels.
    """

    tables: dict[str, pd.DataFrame]
    pixels: dict[str, Pixels] = field(default_factory=dict)
    checkpoint: Path | None = None
    places: pd.DataFrame | None = None
    base: Path | None = None
    neighbours: dict[str, Any] = field(default_factory=dict)

    def select_rows(self, mask: BoolArray) -> ModelInputs:
        """Return the inputs of the rows where `mask`, of shape (row_count,), is true."""
        if self.places is None:
            tables = {stream: table[mask] for stream, table in self.tables.items()}
            pixels = {
                stream: replace(images, image_indices=images.image_indices[mask])
                for stream, images in self.pixels.items()
            }
            return replace(self, tables=tables, pixels=pixels)
        selected = self.select_places(mask[self.places["row"]])
        assert selected.places is not None
        new_positions = mask.cumsum() - 1
        places = selected.places.assign(row=new_positions[selected.places["row"]])
        return replace(selected, places=places)

    def select_places(self, mask: BoolArray) -> ModelInputs:
        """Return the inputs of the places where `mask`, of shape (place_count,), is true."""
        assert self.places is not None
        tables = {stream: table[mask] for stream, table in self.tables.items()}
        return replace(self, tables=tables, places=self.places[mask])

    def hide_labels(self, rows: pd.DataFrame) -> ModelInputs:
        """Return a copy in which no input depends on the labels of `rows`.

        Args:
            rows: A table with the columns `region` and `position`, the row's index in its region.
        """
        neighbours = self.neighbours.copy()
        if neighbours:
            for region, positions in rows.groupby("region")["position"]:
                is_hidden = np.zeros(len(neighbours[region]), bool)
                is_hidden[positions] = True
                neighbours[region] = neighbours[region].hide_labels(is_hidden)
        return replace(self, neighbours=neighbours)
