"""Detect out-of-distribution inputs by their distance to a sample of the training data.

This module uses NumPy rather than scikit-learn's scaler and neighbour search: it is on the path of
live predictions, and its statistics are stored as plain arrays, without pickle.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
from safetensors.numpy import load_file, save_file

from urbanlens.arrays import BoolArray, FloatArray, HashArray, IntArray

_FILE_NAME = "input_range.safetensors"
_MAX_SAMPLE_ROWS = 2000
_PROTOTYPE_COUNT = 256
_BATCH_SIZE = 8192
_MAX_DEVIATIONS = 6
_LIMIT_QUANTILE = 0.99
_LIMIT_FACTOR = 1.1


class _StreamRange(NamedTuple):
    """The range of one stream.

    Attributes:
        mean: Shape (width,).
        scale: The inverse standard deviation, or 0 for a constant column, shape (width,).
        prototypes: Standardised training vectors, shape (prototype_count, width).
        limit: The maximum in-range distance to the nearest prototype, shape (1,).
    """

    mean: FloatArray
    scale: FloatArray
    prototypes: FloatArray
    limit: FloatArray

    def standardise(self, values: FloatArray) -> FloatArray:
        scaled = np.nan_to_num((values - self.mean) * self.scale)
        return np.asarray(scaled.clip(-_MAX_DEVIATIONS, _MAX_DEVIATIONS), np.float32)

    def compute_distances(self, values: FloatArray) -> FloatArray:
        """Return the Euclidean distances, shape (row_count, prototype_count)."""
        scaled = self.standardise(values)
        squared_norms = (scaled**2).sum(axis=1, keepdims=True) + (self.prototypes**2).sum(axis=1)
        return np.asarray(np.sqrt((squared_norms - 2 * scaled @ self.prototypes.T).clip(0)))


class InputRange:
    """An outlier detector for each input stream of a model.

    A vector is out of range if its distance to the nearest prototype exceeds 1.1 times the 99th
    percentile of that distance in the training data. In training, prototypes from a vector's
    spatial block are excluded.
    """

    def __init__(self, streams: Mapping[str, _StreamRange]) -> None:
        self._streams = streams

    @classmethod
    def fit(cls, samples: Mapping[str, tuple[FloatArray, HashArray]]) -> Self:
        """Fit the range of each stream that has at least one vector.

        Args:
            samples: For each stream, its vectors, shape (row_count, width), and the spatial block
                of each. A missing vector is all NaN.
        """
        streams = {}
        for name, (values, blocks) in samples.items():
            indices = np.random.default_rng(0).permutation(_find_present_rows(values))
            indices = indices[:_MAX_SAMPLE_ROWS]
            if len(indices):
                streams[name] = _fit_stream_range(values[indices], blocks[indices])
        return cls(streams)

    def find_outliers(self, name: str, values: FloatArray) -> BoolArray:
        """Test whether each vector is out of range.

        Args:
            name: The name of the stream.
            values: Shape (row_count, width).

        Returns:
            A mask of shape (row_count,). It is false for missing vectors and unknown streams.
        """
        is_outlier = np.zeros(len(values), bool)
        if name not in self._streams:
            return is_outlier
        stream = self._streams[name]
        indices = _find_present_rows(values)
        for batch in np.array_split(indices, len(indices) // _BATCH_SIZE + 1):
            is_outlier[batch] = stream.compute_distances(values[batch]).min(axis=1) > stream.limit
        return is_outlier

    def save(self, directory: Path) -> None:
        """Write the ranges into a model's `directory`."""
        arrays = {
            f"{name}.{field}": np.ascontiguousarray(values)
            for name, stream in self._streams.items()
            for field, values in stream._asdict().items()
        }
        save_file(arrays, directory / _FILE_NAME)

    @classmethod
    def load(cls, directory: Path) -> Self | None:
        """Read the ranges from a model's `directory`, or return None if it has none."""
        path = directory / _FILE_NAME
        if not path.exists():
            return None
        fields: dict[str, dict[str, FloatArray]] = {}
        for key, values in load_file(path).items():
            name, _, field = key.partition(".")
            fields.setdefault(name, {})[field] = values
        return cls({name: _StreamRange(**arrays) for name, arrays in fields.items()})


def _find_present_rows(values: FloatArray) -> IntArray:
    return np.flatnonzero(~np.isnan(values).all(axis=1))


def _fit_stream_range(values: FloatArray, blocks: HashArray) -> _StreamRange:
    """Fit on shuffled vectors, of which the first become the prototypes."""
    masked = np.ma.masked_invalid(values)
    mean = masked.mean(axis=0).filled(0)
    deviation = masked.std(axis=0).filled(0)
    has_variance = deviation > 1e-5 * (np.abs(mean) + 1e-3)
    scale = np.divide(1, deviation, np.zeros_like(deviation), where=has_variance)
    stream = _StreamRange(mean, scale, prototypes=np.empty(0), limit=np.full(1, np.inf))
    stream = stream._replace(prototypes=stream.standardise(values[:_PROTOTYPE_COUNT]))

    is_other_block = blocks[:, None] != blocks[:_PROTOTYPE_COUNT]
    distances = stream.compute_distances(values).min(axis=1, where=is_other_block, initial=np.inf)
    limit = _LIMIT_FACTOR * np.quantile(distances, [_LIMIT_QUANTILE], method="lower")
    return stream._replace(limit=limit)
