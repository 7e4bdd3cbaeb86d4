"""The gate's checks. Each turns out-of-fold scores into a finding with a remedy."""

from collections.abc import Iterator
from dataclasses import dataclass
from math import ceil, inf

import pandas as pd

from urbanlens.evaluation.bootstrap import BlockScores
from urbanlens.evaluation.metrics import Metric
from urbanlens.evaluation.verdict import MIN_BLOCKS, MIN_ROWS, Finding

_BASELINE_DESCRIPTIONS = {"constant": "a constant guess", "chance": "guessing at random"}
_SIGNIFICANCE = 0.01
# A model that has learnt nothing is a constant too, and can be marginally better than the baseline.
# Random predictions tie with chance on average, and the bootstrap ignores that folds share labels.
_MIN_RELATIVE_GAINS = {"constant": 0.01, "chance": 0.05}
_MAX_ADVISED_LABEL_FACTOR = 20
_TOLERANCE = 1e-9


@dataclass(frozen=True)
class Incumbent:
    """The model in service in a region.

    Attributes:
        scored: Its stored out-of-fold rows, or None if it is also the challenger.
        same_data: Whether it was fitted on the challenger's labels and features.
        cumulative_loss: How much worse it scores than the best model that has served the region.
    """

    scored: pd.DataFrame | None
    same_data: bool
    cumulative_loss: float


@dataclass(frozen=True)
class RegionGate:
    """The criteria that a challenger must meet in one region.

    Attributes:
        threshold: The worst acceptable score.
        threshold_setting: The config key that sets `threshold` for this region.
        margin: The largest acceptable loss against a baseline, in the metric's unit.
        incumbent: The model in service, if there is one.
    """

    threshold: float
    threshold_setting: str
    margin: float
    incumbent: Incumbent | None = None


def check_threshold(scores: BlockScores, gate: RegionGate, subject: str, remedy: str) -> Finding:
    """Check the challenger's score against the threshold.

    Args:
        scores: The scores on the rows that `subject` describes.
        gate: The region's criteria.
        subject: The words after the metric's name in the reason, such as "on unseen blocks".
        remedy: What would improve the score, as the start of a sentence.

    Returns:
        The finding. A failure also names a threshold that would pass.
    """
    metric = scores.metric
    passed = bool(metric.compute_gain(scores.get_score(), gate.threshold) >= 0)
    reason = (
        f"{metric.name} {subject} is {scores.format_score()}, which "
        f"{'meets' if passed else 'misses'} the threshold of {metric.format_value(gate.threshold)}."
    )
    if not passed:
        direction = 1 if metric.lower_is_better else -1
        passing_threshold = direction * ceil(direction * 100 * scores.get_score()) / 100
        reason += (
            f" {remedy}, or if that score suits your use, set {gate.threshold_setting} = "
            f"{passing_threshold:g}."
        )
    return Finding(passed=passed, reason=reason)


def check_baselines(
    scores: BlockScores, label_count: int | None = None, subject: str = "It"
) -> Iterator[Finding]:
    """Check that the challenger beats each baseline by its minimum gain, at 99% confidence.

    Args:
        scores: The scores of the challenger and the baselines.
        label_count: The region's number of labels, if more of them could change the result.
        subject: The first words of the reason.

    Yields:
        A finding for each baseline in `scores`.
    """
    for baseline, description in _BASELINE_DESCRIPTIONS.items():
        if baseline not in scores:
            continue
        required_gain = _MIN_RELATIVE_GAINS[baseline] * scores.get_score(baseline)
        lower_bound = scores.compute_gain_quantile(baseline, _SIGNIFICANCE)
        passed = lower_bound > required_gain
        reason = (
            f"{subject} is {'better' if passed else 'no better'} than {description} "
            f"({scores.format_score()} against {scores.format_score(baseline)}) beyond noise."
        )
        if not passed and label_count is not None:
            gain = scores.get_gain(baseline)
            reason += _format_label_advice(gain - required_gain, gain - lower_bound, label_count)
        yield Finding(passed=passed, reason=reason)


def _format_label_advice(surplus: float, noise: float, label_count: int) -> str:
    """Estimate how many labels would confirm a gain, whose noise falls with their square root."""
    label_factor = (noise / surplus) ** 2 if surplus > 0 else inf
    if label_factor > _MAX_ADVISED_LABEL_FACTOR:
        return " Check that the labels are joined to the right rows, or add labels or inputs."
    additional_count = 10 * ceil(label_count * (label_factor - 1) / 10 + _TOLERANCE)
    return f" About {additional_count:,} more labels, in other blocks, would confirm this gain."


def check_incumbent(
    scores: BlockScores, incumbent: Incumbent, margin: float
) -> tuple[Finding, float]:
    """Compare the challenger with the model in service, on rows that both predicted out of fold.

    Args:
        scores: The paired scores of `challenger` and `incumbent`.
        incumbent: The model in service.
        margin: The largest acceptable cumulative loss. No loss is accepted on the same data.

    Returns:
        The finding, and the challenger's loss against the best model that has served the region.
    """
    loss = -scores.get_gain("incumbent")
    cumulative_loss = max(incumbent.cumulative_loss + loss, 0)
    if incumbent.same_data:
        passed = loss <= _TOLERANCE
        limit = "on the same data"
    else:
        passed = cumulative_loss <= margin + _TOLERANCE
        limit = f"by more than {scores.metric.format_value(margin)}"
        if incumbent.cumulative_loss:
            earlier_loss = scores.metric.format_value(incumbent.cumulative_loss)
            limit += f", counting {earlier_loss} lost earlier"
    low = scores.compute_gain_quantile("incumbent", 0.05)
    high = scores.compute_gain_quantile("incumbent", 0.95)
    reason = (
        f"It is {'no worse' if passed else 'worse'} than the model in service "
        f"({scores.format_score()} against {scores.format_score('incumbent')}) {limit}; its gain "
        f"is {low:+.2f} to {high:+.2f} at 90% confidence."
    )
    return Finding(passed=passed, reason=reason), cumulative_loss


def check_slices(
    paired: pd.DataFrame, columns: list[str], metric: Metric, margin: float
) -> Iterator[Finding]:
    """Check that no slice is worse than under the model in service, at 99% confidence.

    Args:
        paired: Scored rows with both `challenger` and `incumbent`.
        columns: The columns whose values define the slices.
        metric: The gate's metric.
        margin: The largest acceptable loss, in the metric's unit.

    Yields:
        A failed finding for each slice that has enough rows and is worse by more than `margin`.
    """
    for column in columns:
        for value, rows in paired.groupby(column, observed=True):
            scores = BlockScores(rows, metric)
            if has_enough_rows(rows) and is_significantly_worse(scores, "incumbent", margin):
                yield Finding(
                    passed=False,
                    reason=f"For {column} {value} it is worse than the model in service "
                    f"({scores.format_score()} against {scores.format_score('incumbent')}) beyond "
                    "noise.",
                )


def is_significantly_worse(scores: BlockScores, baseline: str, margin: float) -> bool:
    """Test whether the challenger loses to a baseline by more than a margin.

    Args:
        scores: The paired scores of the challenger and the baseline.
        baseline: The estimate column to compare with.
        margin: The acceptable loss, in the metric's unit.

    Returns:
        Whether the loss exceeds `margin` at 99% confidence.
    """
    return scores.compute_gain_quantile(baseline, 1 - _SIGNIFICANCE) < -margin


def has_enough_rows(rows: pd.DataFrame) -> bool:
    """Return whether `rows` has at least `MIN_ROWS` rows in at least `MIN_BLOCKS` blocks."""
    return bool(len(rows) >= MIN_ROWS and rows["block"].nunique() >= MIN_BLOCKS)
