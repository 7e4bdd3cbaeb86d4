"""Write and validate certificates for the generated terrace."""

import numpy as np
import pandas as pd

from tests.regions import BOTTOM, LEFT, validate_region
from urbanlens.sources.homes import compute_recorded_bands


def write_uprns(directory, uprns=range(100, 200)):
    """Write the locations of `uprns`, with ten in each house of the terrace."""
    x = LEFT + 5 + 20 * (np.arange(len(uprns)) // 10)
    table = {"UPRN": uprns, "X_COORDINATE": x, "Y_COORDINATE": BOTTOM + 5}
    pd.DataFrame(table).to_csv(directory / "uprns.csv", index=False)


def validate_certificates(directory, text=None, path="epc.csv", footprints=None, **options):
    if text is not None:
        (directory / path).write_text(text, newline="")
    if not (directory / "uprns.csv").exists():
        write_uprns(directory)
    source = {"path": str(path), "uprns": "uprns.csv", **options}
    return validate_region(directory, footprints, certificates=source)


def get_bands(sources, month="2026-01"):
    return compute_recorded_bands(sources["certificates"].kept, month).to_dict()
