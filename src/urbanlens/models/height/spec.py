"""The declaration of the height model."""

from urbanlens.modeling.spec import ModelSpec, ScoreFormat
from urbanlens.models.height.settings import HeightSettings

_PACKAGE = "urbanlens.models.height"

SPEC = ModelSpec(
    settings=HeightSettings,
    model=f"{_PACKAGE}.model:HeightModel",
    score=ScoreFormat("mae", "MAE", "{:.2f} m"),
    output_column="height_m",
    version=3,
    order=1,
    footprint_labels=("height_m", "levels"),
    label_parameters=("storey_height", "height_to"),
    missing_labels_message=(
        "No region names a column of known heights, so there is nothing to learn from. Set "
        'height or levels on its buildings: buildings = { path = "...", height = "COLUMN" }.'
    ),
    label_context=f"{_PACKAGE}.stored_neighbours:load_neighbours",
    report_context=f"{_PACKAGE}.report:build_report_context",
    experiments={
        "height-models": f"{_PACKAGE}.experiments.comparison:run_experiment",
        "height-transfer": f"{_PACKAGE}.experiments.transfer:run_experiment",
        "height-sensitivity": f"{_PACKAGE}.experiments.sensitivity:run_experiment",
    },
    row_schema=f"{_PACKAGE}.schemas:Height",
    routers=(f"{_PACKAGE}.routes:router",),
    live_predictor=f"{_PACKAGE}.live:LiveHeightPredictor",
    live_tolerance=0.011,  # One unit in the last stored digit.
    map_script=f"{_PACKAGE}:map.js",
    map_value=f"{_PACKAGE}.schemas:get_map_value",
)
