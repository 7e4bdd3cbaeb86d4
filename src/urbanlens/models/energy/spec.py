"""The declaration of the energy model."""

from urbanlens.modeling.spec import ExportSpec, ModelSpec, ScoreFormat
from urbanlens.models.energy.settings import EnergySettings

_PACKAGE = "urbanlens.models.energy"

SPEC = ModelSpec(
    settings=EnergySettings,
    model=f"{_PACKAGE}.model:EnergyModel",
    score=ScoreFormat("macro_f1", "macro F1"),
    output_column="p_high",
    order=2,
    footprint_labels=("band",),
    missing_labels_message=(
        "No region has known energy bands, so there is nothing to learn from. Set certificates, "
        'or name a column of the footprints: buildings = { path = "...", energy_band = "COLUMN" }.'
    ),
    report_context=f"{_PACKAGE}.report:build_report_context",
    experiments={"energy-ablation": f"{_PACKAGE}.experiments.ablation:run_experiment"},
    exports={
        "energy-zones": ExportSpec(
            f"{_PACKAGE}.zone_export:export_energy_zones", "share_high_predicted"
        )
    },
    row_schema=f"{_PACKAGE}.schemas:EnergyPrediction",
    routers=(f"{_PACKAGE}.routes:router", f"{_PACKAGE}.dwellings:router"),
    live_predictor=f"{_PACKAGE}.live:LiveEnergyPredictor",
    live_tolerance=0.002,
    job_handler=f"{_PACKAGE}.jobs:EnergyJobHandler",
    map_script=f"{_PACKAGE}:map.js",
    map_value=f"{_PACKAGE}.schemas:get_map_value",
)
