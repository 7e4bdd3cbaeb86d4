"""An example plug-in: whether a building's roof is flat or pitched, from its urban form."""

from pydantic import Field

from urbanlens.config.gates import F1Gate
from urbanlens.config.models import LabelTableSettings
from urbanlens.modeling.spec import ModelSpec, ScoreFormat


class RoofSettings(LabelTableSettings):
    """The table `[models.roof]`."""

    NAME = "roof"

    gate: F1Gate = F1Gate()
    max_trees: int = Field(30, ge=1)


SPEC = ModelSpec(
    settings=RoofSettings,
    model="urbanlens_roof.model:RoofModel",
    score=ScoreFormat("macro_f1", "macro F1"),
    output_column="p_flat",
)
