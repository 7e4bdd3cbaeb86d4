"""The jobs that the main service sends to the inference process, and their cost."""

from typing import Any, NotRequired, TypedDict

from urbanlens.arrays import FloatArray
from urbanlens.serving.photo_headers import count_pixels

TIMEOUT_SECONDS = 120
QUEUE_CAPACITY = 512
"""The total cost of queued jobs. A unit is one view through Swin-Tiny: about 0.1 s of one core."""

_MIN_COST = 16
_VIEWS_PER_PANORAMA = 4
_DECODED_PIXELS_PER_UNIT = 4_000_000


class FacadeContext(TypedDict):
    """The geometry that is needed to crop a facade photo to its building."""

    footprint: dict[str, Any] | None
    """The building's footprint as GeoJSON, if the building is known."""
    pose: dict[str, float]
    """Any of the camera's `lon`, `lat` and `heading`, in degrees. They override the EXIF."""


class InferenceJob(TypedDict):
    """A request to run one model version in the inference process."""

    model: str
    """The model's version."""
    rows: list[dict[str, Any]]
    """The stored prediction of each subject. The row of an unknown subject is empty."""
    photos: dict[str, list[bytes]]
    """The uploaded files, by stream."""
    tables: NotRequired[dict[str, Any]]
    """By stream, a DataFrame of online features with a row for each of `rows`."""
    facade: NotRequired[FacadeContext]
    subsets: NotRequired[list[str]]
    """The subsets of inputs that have been scored. Each result names the one used, as `inputs`."""
    explain: NotRequired[bool]
    """Whether to add feature contributions to each result."""
    deadline: NotRequired[float]
    """The Unix time after which no client waits for the result."""


def get_form_field(stream: str) -> str:
    """Return the name of the form field that holds the photos of `stream`."""
    return "photos" if stream == "street" else stream


def estimate_cost(job: InferenceJob) -> int:
    """Estimate the work in a job from the headers of its photos.

    Args:
        job: The job to be queued.

    Returns:
        An upper bound, in the units of `QUEUE_CAPACITY`.

    Raises:
        InputError: If a photo's header is unreadable, or exceeds a limit.
    """
    cost = 0
    for stream, contents in job["photos"].items():
        for content in contents:
            pixel_count = count_pixels(get_form_field(stream), content)
            cost += _VIEWS_PER_PANORAMA + pixel_count // _DECODED_PIXELS_PER_UNIT
    return max(cost, _MIN_COST)


def rank_contributions(
    names: list[str], effects: FloatArray, max_features: int = 8
) -> list[dict[str, Any]]:
    """List the features with the largest contributions to one prediction.

    Args:
        names: The names of the features.
        effects: Their contributions, shape (feature_count,).
        max_features: The maximum length of the result.

    Returns:
        A `feature` and an `effect` for each non-zero contribution, by descending magnitude.
    """
    ranked = sorted(zip(names, effects.tolist(), strict=True), key=lambda pair: -abs(pair[1]))
    return [
        {"feature": name, "effect": round(effect, 4)}
        for name, effect in ranked[:max_features]
        if effect != 0
    ]
