"""Synthetic zones and embeddings with known outcomes, for tests of the wellbeing model."""

import numpy as np
import pandas as pd
from scipy import special

from tests.tabular import locate_rows
from urbanlens.evaluation.splits import choose_zone_block_size
from urbanlens.modeling.inputs import ModelInputs
from urbanlens.models.wellbeing.outcomes import assign_deciles
from urbanlens.models.wellbeing.settings import WellbeingSettings

OUTCOMES = {name: {"path": "x", "column": "x", "better": "higher"} for name in ("plain", "bent")}

_PLACES_PER_ZONE = 4
_VIEWS_PER_PLACE = 4
_EMBEDDING_WIDTH = 8
_CITY_SIZE_M = 9000


def generate_city(zone_count=500, seed=0, shift=0, region="town", east_m=0):
    """Generate zones with four places each, and one to four views per place.

    The outcome `plain` is linear in dimension 0 of the embeddings. The outcome `bent` is the
    magnitude of dimension 1, whose sign is random, so no linear model can learn it.

    Args:
        zone_count: Number of zones.
        seed: The random seed.
        shift: An offset of dimension 0, which simulates a domain shift between cities.
        region: The name of the region.
        east_m: An eastward offset of the zones, in metres.

    Returns:
        The rows and their `ModelInputs`.
    """
    random = np.random.default_rng(seed)
    linear_outcome, nonlinear_outcome = random.normal(size=(2, zone_count))
    zone_indices = np.arange(zone_count).repeat(_PLACES_PER_ZONE)
    place_count = len(zone_indices)

    shape = (place_count, _VIEWS_PER_PLACE, _EMBEDDING_WIDTH)
    views = random.normal(0, 0.5, shape).astype(np.float32)
    views[..., 0] += linear_outcome[zone_indices, None] + shift
    magnitudes = 4 * special.ndtr(nonlinear_outcome)
    views[..., 1] += magnitudes[zone_indices, None] * random.choice([-1, 1], shape[:2])
    last_view_indices = random.integers(_VIEWS_PER_PLACE, size=(place_count, 1))
    views[np.arange(_VIEWS_PER_PLACE) > last_view_indices] = np.nan

    centroids = random.uniform(0, _CITY_SIZE_M, (zone_count, 2)) + np.array([east_m, 0])
    rows = locate_rows(centroids, region, choose_zone_block_size(centroids))
    rows["n_locations"] = _PLACES_PER_ZONE
    rows["zone_id"] = rows.index.astype(str)
    rows["wellbeing.plain"] = assign_deciles(pd.Series(linear_outcome))
    rows["wellbeing.bent"] = assign_deciles(pd.Series(nonlinear_outcome))
    places = pd.DataFrame({"row": zone_indices, "locations": 1})
    street_table = pd.DataFrame(views.reshape(place_count, -1))
    return rows, ModelInputs({"street": street_table}, places=places)


def create_settings(max_epochs=8, **overrides):
    """Create CPU settings for the outcomes of `generate_city`, with `overrides` applied."""
    return WellbeingSettings(outcomes=OUTCOMES, device="cpu", max_epochs=max_epochs, **overrides)
