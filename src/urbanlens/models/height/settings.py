"""The settings of the height model."""

from typing import Annotated, Literal

from pydantic import Field

from urbanlens.config.gates import MaeGate
from urbanlens.config.models import ModelSettings
from urbanlens.config.sources import Region
from urbanlens.config.tables import AnyCase

_TreeParameter = Literal[
    "max_depth", "eta", "min_child_weight", "subsample", "colsample_bytree", "lambda", "gamma"
]


class HeightSettings(ModelSettings):
    """The table `[models.height]` of the config."""

    NAME = "height"

    gate: MaeGate = MaeGate()
    preset: Annotated[Literal["paper"] | None, AnyCase] = None
    """Selects the paper's method, which uses its 152 features and the squared error."""
    parameters: dict[_TreeParameter, int | float] = {}
    """Overrides of the default XGBoost hyperparameters."""
    search: int = Field(0, ge=0, le=1000)
    """The number of random hyperparameter draws to try besides the configured values."""
    max_trees: int = Field(600, ge=1, le=20_000)
    """The maximum number of boosting rounds."""
    max_rows: int = Field(250_000, ge=100)
    """The maximum number of labels to fit. All labels still serve as neighbours' heights."""

    def has_labels(self, region: Region) -> bool:
        """Return whether the buildings of `region` have a column of heights or of levels."""
        return bool(region.buildings and (region.buildings.height or region.buildings.levels))
