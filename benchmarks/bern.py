"""The aerial stream on real roofs, beside a ridge classifier, on five folds by municipality.

    python -m benchmarks.bern

No open data has both imagery and energy bands. The stand-in is whether a roof's solar power is
above the median. The roofs have no footprints, so each gets a square whose chip is its whole crop.
"""

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely
from sklearn.linear_model import RidgeClassifierCV
from sklearn.metrics import f1_score
from sklearn.model_selection import GroupKFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from benchmarks.rasters import open_mosaic
from benchmarks.towns import get_data_directory
from urbanlens.features.imagery.chips import MARGIN_M, extract_chips
from urbanlens.features.imagery.encoders import Encoder
from urbanlens.modeling.inputs import ModelInputs
from urbanlens.models.energy.model import EnergyModel
from urbanlens.models.energy.settings import EnergySettings

PUBLISHED_BASELINE = 0.715
CROP_M = 25


def load_roofs():
    """The labels, and a chip for each."""
    directory = get_data_directory() / "imagery/bern"
    labels = pd.read_csv(directory / "labels.csv")
    labels["high"] = labels["power_kw"] > labels["power_kw"].median()
    points = shapely.points(labels["x_lv95"], labels["y_lv95"])
    squares = shapely.buffer(points, CROP_M / 2 - MARGIN_M, cap_style="square")
    footprints = gpd.GeoDataFrame(geometry=squares, crs="EPSG:2056")
    chips = dict(extract_chips(open_mosaic(directory / "crops", footprints), squares))
    return labels, [chips[number] for number in labels.index]


def score_aerial_stream(labels, embeddings, seed=0):
    """Macro F1 over all folds. A sixth of the training municipalities are for validation."""
    model, high = EnergyModel(EnergySettings(device="cpu")), np.zeros(len(labels), bool)
    town, names = labels["municipality"].factorize()
    held = np.random.default_rng(seed).permutation(len(names))[town] % 6 == 0
    rows = pd.DataFrame({"band": np.where(labels["high"], "A", "G"), "residential": True})
    rows["is_validation"] = held
    inputs = ModelInputs({"aerial": pd.DataFrame(embeddings)})
    for _, test in GroupKFold(5).split(rows, groups=labels["municipality"]):
        test = rows.index.isin(test)
        fitted = model.fit(rows[~test], inputs.select_rows(~test))
        high[test] = model.get_estimates(
            fitted.predict(rows[test].assign(band=None), inputs.select_rows(test))
        )
    return f1_score(labels["high"], high, average="macro")


def score_ridge_baseline(labels, embeddings):
    classifier = make_pipeline(StandardScaler(), RidgeClassifierCV(np.logspace(1, 5, 9)))
    high = cross_val_predict(
        classifier, embeddings, labels["high"], groups=labels["municipality"], cv=GroupKFold(5)
    )
    return f1_score(labels["high"], high, average="macro")


def main():
    labels, pictures = load_roofs()
    print(
        "| Pooling | Ridge | Aerial stream, for five draws of the validation rows |\n|---|---|---|"
    )
    default = EnergySettings().backbones["aerial"]
    for pooling in "stages", "head":
        encoder = Encoder.from_pretrained(default.model_copy(update={"pooling": pooling}))
        embeddings = encoder.embed(pictures)
        scores = ", ".join(
            f"{score_aerial_stream(labels, embeddings, seed):.3f}" for seed in range(5)
        )
        print(
            f"| {pooling} | {score_ridge_baseline(labels, embeddings):.3f} | {scores} |", flush=True
        )


if __name__ == "__main__":
    main()
