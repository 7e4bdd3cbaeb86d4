"""The wellbeing model on real photos, beside a ridge regression, on five folds by tract.

python -m benchmarks.new_york
"""

import geopandas as gpd
import numpy as np
import pandas as pd
from PIL import Image
from sklearn.linear_model import RidgeCV
from sklearn.model_selection import GroupKFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from benchmarks.towns import get_data_directory
from urbanlens.features.imagery.decoding import decode_upright
from urbanlens.features.imagery.encoders import Encoder
from urbanlens.modeling.inputs import ModelInputs
from urbanlens.models.wellbeing.experiments import methods
from urbanlens.models.wellbeing.outcomes import assign_deciles
from urbanlens.models.wellbeing.settings import WellbeingSettings

PUBLISHED_BASELINE = {"r": 0.35, "mae": 2.23}
INCOME = {"income": {"path": "outcomes.csv", "column": "median_income", "better": "higher"}}


def load_tracts_and_photos():
    directory = get_data_directory() / "imagery/new_york"
    tracts, photos = (
        gpd.read_file(directory / "tracts.geojson"),
        pd.read_csv(directory / "photos.csv"),
    )
    income = pd.read_csv(directory / "outcomes.csv", index_col=0)["median_income"]
    rows = pd.DataFrame({"zone_id": tracts["tract"].astype(str), "n_locations": 1})
    rows["region"] = "new_york"
    rows["wellbeing.income"] = assign_deciles(tracts["tract"].astype(int).map(income))
    points = gpd.points_from_xy(photos["lon"], photos["lat"], crs=4326)
    photos = gpd.GeoDataFrame(photos, geometry=points).sjoin(tracts).drop_duplicates("file")
    photos["row"], photos["picture"] = (
        photos["index_right"],
        [decode_upright(Image.open(directory / f), False) for f in photos["file"]],
    )
    return rows, photos.assign(locations=1)


def assign_tract_folds(rows, photos):
    folds = np.zeros(len(rows), int)
    for fold, (_, test) in enumerate(GroupKFold(5).split(photos, groups=photos["tract"])):
        folds[photos["row"].iloc[test]] = fold
    return folds


def predict_with_urbanlens(rows, photos, **settings):
    settings = WellbeingSettings(outcomes=INCOME, device="cpu", **settings)
    one = Encoder.from_pretrained(settings.backbones["street"]).embed(list(photos["picture"]))
    views = np.pad(one, [(0, 0), (0, 3 * one.shape[1])], constant_values=np.nan)
    inputs = ModelInputs({"street": pd.DataFrame(views)}, places=photos[["row", "locations"]])
    fit = methods.create_fit_function(settings)
    return methods.compute_score_table(
        methods.cross_validate(rows, inputs, fit, assign_tract_folds(rows, photos))
    ).iloc[0]


def predict_with_ridge(rows, photos):
    backbone = WellbeingSettings(outcomes=INCOME).backbone.with_default_pooling("head")
    embeddings = Encoder.from_pretrained(backbone).embed(list(photos["picture"]))
    y_true = rows["wellbeing.income"][photos["row"]]
    regression = make_pipeline(StandardScaler(), RidgeCV(np.logspace(1, 5, 9)))
    guess = cross_val_predict(
        regression, embeddings, y_true, groups=photos["tract"], cv=GroupKFold(5)
    )
    zones = pd.DataFrame({"guess": guess, "truth": y_true}).groupby(level=0).mean()
    error = (zones["guess"].round() - zones["truth"]).abs()
    return {"r": zones["guess"].corr(zones["truth"]), "mae": error.mean()}


def main():
    data = load_tracts_and_photos()
    print("| Model | r | MAE |\n|---|---|---|")
    for name, run in {
        "Default": lambda: predict_with_urbanlens(*data),
        "The default's network alone": lambda: predict_with_urbanlens(*data, shortcut=False),
        "Paper preset": lambda: predict_with_urbanlens(*data, preset="paper"),
        "Ridge": lambda: predict_with_ridge(*data),
    }.items():
        scores = run()
        print(f"| {name} | {scores['r']:.3f} | {scores['mae']:.3f} |", flush=True)


if __name__ == "__main__":
    main()
