"""London's published wellbeing outcomes."""

import shutil
from pathlib import Path

import pandas as pd

from urbanlens.config import Config
from urbanlens.datasets.ingestion import validate_sources
from urbanlens.models.wellbeing.outcomes import assign_deciles
from urbanlens.workspace.store import Workspace


def test_read_outcome_london_correlations_match_paper(real_data, tmp_path):
    directory = shutil.copytree(real_data / "london", tmp_path / "london")
    example = Path("examples/london.toml").read_text()
    (directory / "urbanlens.toml").write_text(example.replace('photos = "photos.csv"', ""))
    sources = dict(validate_sources(Workspace(tmp_path), Config.load(directory), "london"))
    zones = sources.pop("zones").kept
    table = pd.DataFrame(
        {
            role: assign_deciles(source.kept.set_index("code")["value"])
            for role, source in sources.items()
        }
    )
    assert (len(zones), list(table.count())) == (4835, [4835] * 12)
    correlations = table.corr()["wellbeing.income_deprivation"].round(2)
    assert (
        correlations["wellbeing.employment_deprivation"],
        correlations["wellbeing.barriers_to_housing"],
    ) == (
        0.95,
        0.68,
    )
    assert correlations.min() > 0  # Decile 1 is the most deprived in every outcome.
