"""The stored records of the gate's decisions and their reasons."""

from collections.abc import Iterable
from enum import StrEnum
from typing import Literal, Self

from pydantic import BaseModel

MIN_ROWS = 50
"""The number of scored rows that a region needs to be validated on its local labels."""
MIN_BLOCKS = 5
"""The number of blocks that those rows must occupy."""
MIN_CHECKED_LABELS = 10
"""From this count, a region's local labels must pass the gate too, even below `MIN_ROWS`."""
MIN_UNLABELLED_ROWS = 20
"""With fewer unlabelled rows, a region's score is that of its unseen blocks."""

Validation = Literal["local", "transfer", "none"]


class Scenario(StrEnum):
    """Which labels were hidden when an out-of-fold estimate was made."""

    BLOCKS = "blocks"
    """The labels of the row's block."""
    GAPS = "gaps"
    """The row's label, and the labels of other scattered rows."""
    DISTANT = "distant"
    """The labels of a wide stripe of the row's region."""
    ISOLATED = "isolated"
    """The labels of that stripe during the fit, and all labels during the prediction."""
    TRANSFER = "transfer"
    """All labels of the row's region."""


class Finding(BaseModel):
    """The result of one of the gate's checks, with its explanation for the user."""

    passed: bool
    reason: str


class _Findings(BaseModel):
    findings: list[Finding]
    metrics: dict[str, float] = {}
    """The scores by name, starting with the gate's metric."""

    @property
    def passed(self) -> bool:
        """Whether every check passed."""
        return all(finding.passed for finding in self.findings)

    @property
    def reasons(self) -> list[str]:
        """The reasons of the failed checks, or of all checks if none failed."""
        return [finding.reason for finding in self.findings if finding.passed == self.passed]


class RegionVerdict(_Findings):
    """The gate's decision for one region.

    Attributes:
        validation: Whether the scores come from local labels, from transfer, or from neither.
        threshold: The threshold that the gate's metric had to meet.
        row_count: The number of rows that get an estimate, which is the region's weight in the
            overall metrics.
        cumulative_loss: How much worse the challenger scores than the best model that has served
            the region.
    """

    validation: Validation = "none"
    threshold: float | None = None
    row_count: int = 1
    cumulative_loss: float = 0


class SubsetVerdict(_Findings):
    """The decision, on unseen blocks, for a subset of inputs that a live photo route offers."""


class SliceScore(BaseModel):
    """The gate's metric on a slice of the unseen blocks.

    Attributes:
        by: The name of the grouping, such as "region".
        value: The slice's value in that grouping.
        rows: The number of scored rows.
        blocks: The number of blocks that they occupy.
        score: The challenger's score.
        constant: The constant baseline's score.
    """

    by: str
    value: str
    rows: int
    blocks: int
    score: float
    constant: float


class Verdict(_Findings):
    """The gate's decision for one target. Its findings and metrics summarise its regions.

    Attributes:
        regions: The decision for each region.
        slices: The scores of slices of the unseen blocks.
        subsets: The decision for each subset of the inputs.
    """

    regions: dict[str, RegionVerdict] = {}
    slices: list[SliceScore] = []
    subsets: dict[str, SubsetVerdict] = {}

    @classmethod
    def from_regions(cls, regions: dict[str, RegionVerdict]) -> Self:
        """Combine the verdicts of `regions`. If there are several, reasons name their region."""
        findings = []
        for name, region in regions.items():
            prefix = f"{name}: " if len(regions) > 1 else ""
            for finding in region.findings:
                findings.append(Finding(passed=finding.passed, reason=prefix + finding.reason))
        return cls(findings=findings, metrics=combine_metrics(regions.values()), regions=regions)


def combine_metrics(regions: Iterable[RegionVerdict]) -> dict[str, float]:
    """Combine the metrics of several regions.

    Args:
        regions: The verdicts to combine.

    Returns:
        The sum of each row count, and the mean of each other metric over the regions that have
        it, weighted by `row_count`.
    """
    samples: dict[str, list[tuple[float, int]]] = {}
    for region in regions:
        for name, value in region.metrics.items():
            samples.setdefault(name, []).append((value, region.row_count))
    combined = {}
    for name, pairs in samples.items():
        if name.endswith("rows"):
            combined[name] = sum(value for value, _ in pairs)
        else:
            total_weight = sum(weight for _, weight in pairs)
            combined[name] = sum(value * (weight / total_weight) for value, weight in pairs)
    return combined
