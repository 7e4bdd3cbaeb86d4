import pandas as pd

from urbanlens.models.energy.model import EnergyModel
from urbanlens.models.energy.settings import EnergySettings


def test_add_known_values_with_a_recorded_band_prefers_it_to_the_estimate():
    rows = pd.DataFrame({"band": ["A", "G", None], "residential": True})
    outputs = pd.DataFrame({"p_high": 0.1, "efficiency": "low"}, rows.index)
    table = EnergyModel(EnergySettings()).add_known_values(rows, outputs, "ABC")
    assert list(table["efficiency_best"]) == ["high", "low", "low"]
    assert list(table["efficiency_source"]) == ["recorded", "recorded", "estimated"]
