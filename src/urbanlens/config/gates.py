"""The limits of each model's gate, for all regions or for one."""

from typing import ClassVar

from pydantic import Field

from urbanlens.config.tables import SettingsTable


class _MaeThreshold(SettingsTable):
    max_mae: float | None = Field(None, gt=0)


class _F1Threshold(SettingsTable):
    min_f1: float | None = Field(None, ge=0, le=1)


class _BaseGate(SettingsTable):
    THRESHOLD_KEY: ClassVar[str]

    def get_threshold(self, region: str) -> float | None:
        """Return the region's threshold, or else that of all regions; None for the default."""
        for table in getattr(self, "regions").get(region), self:  # noqa: B009
            threshold: float | None = getattr(table, self.THRESHOLD_KEY, None)
            if threshold is not None:
                return threshold
        return None


class MaeGate(_BaseGate, _MaeThreshold):
    """The gate of a regression model. `max_mae` is in the unit of the model's labels."""

    THRESHOLD_KEY = "max_mae"

    margin: float = Field(0.1, ge=0)
    """The relative MAE that a challenger may lose against the best model that has served a
    region."""
    regions: dict[str, _MaeThreshold] = {}


class F1Gate(_BaseGate, _F1Threshold):
    """The gate of a classifier. `min_f1` is a macro F1 score."""

    THRESHOLD_KEY = "min_f1"

    margin: float = Field(0.02, ge=0, le=1)
    """How much macro F1 a challenger may lose against the best model that has served a region."""
    regions: dict[str, _F1Threshold] = {}


Gate = MaeGate | F1Gate
