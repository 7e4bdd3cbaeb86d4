"""The declaration of the wellbeing model."""

from urbanlens.modeling.spec import ZONES, ModelSpec, ScoreFormat
from urbanlens.models.wellbeing.settings import WellbeingSettings

_PACKAGE = "urbanlens.models.wellbeing"

SPEC = ModelSpec(
    settings=WellbeingSettings,
    model=f"{_PACKAGE}.model:WellbeingModel",
    score=ScoreFormat("mae", "MAE in deciles", "{:.2f}"),
    output_column="decile",
    unit=ZONES,
    has_outcomes=True,
    order=3,
    label_transform=f"{_PACKAGE}.outcomes:assign_deciles",
    missing_labels_message=(
        "No region has both zones and photos, so there is no wellbeing to measure. Set them."
    ),
    report_context=f"{_PACKAGE}.report:build_report_context",
    experiments={
        "wellbeing-cv": f"{_PACKAGE}.experiments.cross_validation:run_experiment",
        "wellbeing-transfer": f"{_PACKAGE}.experiments.transfer:run_experiment",
    },
    row_schema=f"{_PACKAGE}.schemas:WellbeingPrediction",
    routers=(f"{_PACKAGE}.routes:router",),
    job_handler=f"{_PACKAGE}.jobs:WellbeingJobHandler",
    map_script=f"{_PACKAGE}:map.js",
)
