"""A paired bootstrap over spatial blocks, whose rows have correlated errors."""

from functools import cached_property

import numpy as np
import pandas as pd

from urbanlens.arrays import FloatArray
from urbanlens.evaluation.metrics import Metric

_RESAMPLE_COUNT = 2000
_ESTIMATE_COLUMNS = ["challenger", "incumbent", "constant", "chance"]


class BlockScores:
    """Scores of the challenger and its baselines, with their sampling distributions.

    Rows are reduced to per-block totals once, so that all resamples are one matrix product. This
    is the hot path of evaluation, which is why it does not call scikit-learn's metrics.

    Args:
        rows: Scored rows with `block`, `truth`, and any of the estimate columns `challenger`,
            `incumbent`, `constant` and `chance`.
        metric: The metric to compute.
    """

    def __init__(self, rows: pd.DataFrame, metric: Metric) -> None:
        self.metric = metric
        self.row_count = len(rows)
        self.block_count = int(rows["block"].nunique())
        y_true = rows["truth"].to_numpy(float)
        blocks = rows["block"].to_numpy()
        self._totals: dict[str, FloatArray] = {}
        for name in rows.columns.intersection(_ESTIMATE_COLUMNS):
            row_totals = metric.compute_row_totals(y_true, rows[name].to_numpy(float))
            self._totals[name] = pd.DataFrame(row_totals).groupby(blocks).sum().to_numpy()

    def __contains__(self, name: str) -> bool:
        return name in self._totals

    def get_score(self, name: str = "challenger") -> float:
        """Return the score of the estimate column `name` on all rows."""
        return float(self.metric.score_totals(self._totals[name].sum(axis=0)))

    def format_score(self, name: str = "challenger") -> str:
        """Format the score of the estimate column `name` with its unit."""
        return self.metric.format_value(self.get_score(name))

    def get_gain(self, baseline: str) -> float:
        """Return the challenger's improvement over the estimate column `baseline`."""
        return float(self.metric.compute_gain(self.get_score(), self.get_score(baseline)))

    def compute_gain_quantile(self, baseline: str, quantile: float) -> float:
        """Compute a bootstrap quantile of the challenger's gain, on paired resamples.

        Args:
            baseline: The estimate column to compare with.
            quantile: A fraction from 0 to 1.

        Returns:
            The quantile, in the metric's unit. It is positive if the challenger is better.
        """
        challenger_scores = self._compute_resampled_scores("challenger")
        baseline_scores = self._compute_resampled_scores(baseline)
        gains = self.metric.compute_gain(challenger_scores, baseline_scores)
        return float(np.quantile(gains, quantile))

    def summarise(self) -> dict[str, float]:
        """Return the challenger's score, its 95% confidence interval, and the baselines' scores."""
        key = self.metric.key
        low, high = np.quantile(self._compute_resampled_scores("challenger"), [0.025, 0.975])
        scores = {key: self.get_score(), f"{key}_low": float(low), f"{key}_high": float(high)}
        baselines = [name for name in ("constant", "chance") if name in self]
        return scores | {f"{name}_{key}": self.get_score(name) for name in baselines}

    def _compute_resampled_scores(self, name: str) -> FloatArray:
        return self.metric.score_totals(self._draw_counts @ self._totals[name])

    @cached_property
    def _draw_counts(self) -> FloatArray:
        """How often each resample draws each block, shape (resample_count, block_count)."""
        probabilities = np.full(self.block_count, 1 / self.block_count)
        rng = np.random.default_rng(0)
        return rng.multinomial(self.block_count, probabilities, _RESAMPLE_COUNT).astype(float)
