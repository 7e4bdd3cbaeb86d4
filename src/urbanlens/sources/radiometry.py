"""One value scale for all tiles of a raster source, so that no chip is normalised by itself."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from urbanlens.config import AerialSource, ThermalSource

_SCALE_COLUMNS = ["gain", "bias", "least", "most", "not_degrees"]
_FLIGHT_GAP_K = {"auto": 4.0, "one": np.inf, "each-file": -1}
_RELATIVE_SPAN_K = 12.0
# A value outside this range is a nodata code.
_MIN_VALID_K = 180.0
_MAX_VALID_K = 500.0
_KELVIN_FACTOR_AND_OFFSET = {
    "kelvin": (1, 0),
    "celsius": (1, 273.15),
    "fahrenheit": (5 / 9, 459.67 * 5 / 9),
}
_COMMON_NODATA_VALUES = [0, -999, -9999, -32768, 32767, 65535]


@dataclass(frozen=True)
class TileSample:
    """A sample of one tile's valid pixels.

    Attributes:
        values: The raw values, shape (sample_size,).
        scale: The scale that the file declares.
        offset: The offset that the file declares.
    """

    values: NDArray[Any]
    scale: float
    offset: float


class _Scale(NamedTuple):
    """The values of `_SCALE_COLUMNS` for one tile."""

    gain: float
    bias: float
    min_valid: float = -np.inf
    max_valid: float = np.inf
    implausible_median: float = np.nan


def compute_tile_scales(
    samples: dict[int, TileSample], source: AerialSource | ThermalSource
) -> tuple[pd.DataFrame, int]:
    """Compute the linear transform of each tile's values to the source's common scale.

    Args:
        samples: A non-empty sample of each tile, by tile index.
        source: The source's settings.

    Returns:
        A table by tile index, and the number of thermal flights (0 for an aerial source). The
        table has `gain` and `bias`; `least` and `most`, the range of raw values that are data; and
        `not_degrees`, the magnitude of the median if it cannot be a temperature, or else NaN.
    """
    if isinstance(source, ThermalSource) and samples:
        return _compute_thermal_scales(samples, source)
    scale_by_dtype = {}
    for dtype in {sample.values.dtype for sample in samples.values()}:
        pooled = np.concatenate(
            [sample.values for sample in samples.values() if sample.values.dtype == dtype]
        )
        low, high = (0, 255) if dtype == np.uint8 else np.percentile(pooled, [1, 99])
        gain = 255 / (high - low or 1)
        scale_by_dtype[dtype] = _Scale(gain, -low * gain)
    scales = [scale_by_dtype[sample.values.dtype] for sample in samples.values()]
    return pd.DataFrame(scales, list(samples), _SCALE_COLUMNS, float), 0


def _compute_thermal_scales(
    samples: dict[int, TileSample], source: ThermalSource
) -> tuple[pd.DataFrame, int]:
    """Scale to kelvin above the ambient temperature, which is the median of the tile's flight.

    A gap of over `_FLIGHT_GAP_K` between the sorted medians of the tiles separates two flights.
    """
    kelvin_scales = [_compute_kelvin_scale(sample, source) for sample in samples.values()]
    scales = pd.DataFrame(kelvin_scales, list(samples), _SCALE_COLUMNS)
    kelvin = {}
    for tile, sample in samples.items():
        gain, bias, min_valid, max_valid, _ = scales.loc[tile]
        valid = sample.values[(min_valid <= sample.values) & (sample.values <= max_valid)]
        kelvin[tile] = (valid if len(valid) else sample.values).astype(float) * gain + bias
    if source.unit == "relative":
        spans = [np.ptp(np.percentile(values, [1, 99])) for values in kelvin.values()]
        factor = _RELATIVE_SPAN_K / (np.median(spans) or 1)
        scales[["gain", "bias"]] *= factor
        kelvin = {tile: values * factor for tile, values in kelvin.items()}

    medians = pd.Series({tile: np.median(values) for tile, values in kelvin.items()}).sort_values()
    flights = medians.groupby((medians.diff() > _FLIGHT_GAP_K[source.flights]).cumsum())
    for _, flight in flights:
        # It is rounded so that an added tile seldom changes the chips of the others.
        ambient = np.median(np.concatenate([kelvin[tile] for tile in flight.index])).round(1)
        scales.loc[flight.index, "bias"] -= ambient
    return scales, flights.ngroups


def _compute_kelvin_scale(sample: TileSample, source: ThermalSource) -> _Scale:
    scale = source.scale or sample.scale
    offset = sample.offset if source.offset is None else source.offset
    if source.unit == "relative":
        return _Scale(scale, offset)
    valid = sample.values[~np.isin(sample.values, _COMMON_NODATA_VALUES)]
    median = float(np.median(valid if len(valid) else sample.values)) * scale + offset
    unit = source.unit or ("kelvin" if median > _MIN_VALID_K else "celsius")
    unit_factor, unit_offset = _KELVIN_FACTOR_AND_OFFSET[unit]
    gain = scale * unit_factor
    bias = offset * unit_factor + unit_offset
    is_rendered_image = sample.values.dtype == np.uint8 and scale == 1 and not source.unit
    is_plausible = 220 < median * unit_factor + unit_offset < 345 and not is_rendered_image
    return _Scale(
        gain,
        bias,
        min_valid=(_MIN_VALID_K - bias) / gain,
        max_valid=(_MAX_VALID_K - bias) / gain,
        implausible_median=np.nan if is_plausible else abs(median) or 1,
    )
