"""The settings of the monthly cycle."""

from pydantic import Field

from urbanlens.config.tables import Days, SettingsTable


class Retraining(SettingsTable):
    """The table `[retrain]`: the conditions under which `--retrain auto` trains."""

    new_labels: float = Field(0.05, ge=0)
    """Labels added, changed or removed, as a share of those that the model was trained with."""
    score_drop: float = Field(0.15, ge=0)
    """The relative amount by which the score on new labels may be worse than the gate's score."""
    max_age: Days = 365
    """The age in days at which a model is retrained, if its data have changed."""


class Checks(SettingsTable):
    """The table `[checks]`: the limits on changes from one release to the next."""

    max_lost: float = Field(1 / 3, gt=0)
    """The share of a source's rows, or of the served ids, whose loss stops a run."""
    max_relabelled: float = Field(0.25, ge=0, le=1)
    """Of the rows that had a label and still have one, the share whose label may change."""
    max_label_shift: float = Field(0.15, ge=0, le=1)
    """The maximum mean change of those labels, in standard deviations."""
    min_label_agreement: float = Field(0.7, ge=-1, le=1)
    """The minimum rank correlation of those labels with their previous values."""
    max_moved: float = Field(0.25, ge=0, le=1)
    """The share of a region's estimates that may change by more than the model's tolerance."""
    max_drift: float = Field(0.2, gt=0, le=1)
    """The Kolmogorov-Smirnov distance above which drift is reported. Drift never stops a run."""
