"""The contract that every registered model must meet, and the example plug-in too."""

import pkgutil
import subprocess
import sys
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from tests import tabular, zones
from urbanlens.config.plugins import load_model_plugins
from urbanlens.evaluation.cross_validation import remove_labels
from urbanlens.modeling.protocols import TooFewLabelsError, create_models
from urbanlens.modeling.spec import get_model_spec

PLUGIN_SOURCE = Path(__file__).parents[2] / "plugins/roof_type"


def generate_roofs():
    rows, inputs = tabular.generate_buildings(600)
    return rows.assign(roof=np.where(rows["area"] > 200, "flat", "pitched")), inputs


# By model: the values of its table in the config, and a function that generates rows and inputs.
EXAMPLES = {
    "height": ({"max_trees": 10}, lambda: tabular.generate_buildings(600)),
    "energy": ({"max_epochs": 2}, lambda: tabular.generate_homes(600)),
    "wellbeing": ({"outcomes": zones.OUTCOMES, "max_epochs": 2}, lambda: zones.generate_city(200)),
    "roof": ({"labels": {"path": "roofs.csv", "column": "roof"}}, generate_roofs),
}


@pytest.fixture(scope="module", params=[*load_model_plugins(), "roof"])
def spec(request):
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(PLUGIN_SOURCE)
        patch.setitem(load_model_plugins(), "roof", import_module("urbanlens_roof").SPEC)
        yield get_model_spec(request.param)


@pytest.fixture(scope="module")
def fold(spec):
    """A model that is fitted on one fold's training rows, with its outputs for the test rows."""
    values, generate_rows = EXAMPLES[spec.name]
    model = next(iter(create_models(spec.settings(device="cpu", **values)).values()))
    rows, inputs = generate_rows()
    training = tabular.select_training_fold(rows, inputs)
    fitted = model.fit(*training)
    is_test = (rows["fold"] == 0).to_numpy()
    test_rows = rows[is_test]
    test = remove_labels(model, test_rows), inputs.select_rows(is_test).hide_labels(test_rows)
    return SimpleNamespace(
        model=model,
        training=training,
        fitted=fitted,
        test_rows=test_rows,
        test=test,
        outputs=fitted.predict(*test),
    )


def test_spec_references_all_resolve(spec):
    references = [
        spec.model,
        spec.label_transform,
        spec.label_context,
        spec.report_context,
        spec.row_schema,
        spec.live_predictor,
        spec.job_handler,
        spec.map_value,
        *spec.routers,
        *spec.experiments.values(),
        *(export.reader for export in spec.exports.values()),
    ]
    assert all(callable(pkgutil.resolve_name(name)) for name in references if name)
    assert all(name.startswith(f"{spec.name}-") for name in [*spec.experiments, *spec.exports])


def test_specs_import_no_heavy_library():
    program = (
        "import sys; from urbanlens.modeling.spec import list_model_specs; list_model_specs(); "
        "print(*sys.modules)"
    )
    modules = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert "urbanlens.models.height.spec" in modules
    assert {"numpy", "pandas", "torch", "xgboost", "fastapi"}.isdisjoint(modules)


def test_predict_returns_an_estimate_for_each_row(fold, spec):
    outputs = fold.model.select_target_rows(fold.outputs)
    assert list(outputs.index) == list(fold.test_rows.index)
    assert {spec.output_column, "out_of_range"} <= set(outputs.columns)
    assert np.isfinite(fold.model.get_estimates(outputs)).all()


def test_predict_ignores_the_labels_of_its_rows(fold):
    outputs = fold.fitted.predict(fold.test_rows, fold.test[1])
    pd.testing.assert_series_equal(*map(fold.model.get_estimates, [outputs, fold.outputs]))


def test_predict_one_row_alone_gives_the_same_output(fold, spec):
    rows, inputs = fold.test
    is_last = np.arange(len(rows)) == len(rows) - 1
    alone = fold.fitted.predict(rows[is_last], inputs.select_rows(is_last))[spec.output_column]
    expected = fold.outputs.loc[rows.index[is_last], spec.output_column]
    pd.testing.assert_series_equal(alone, expected, atol=2e-4)


def test_fit_twice_gives_the_same_outputs(fold):
    pd.testing.assert_frame_equal(fold.model.fit(*fold.training).predict(*fold.test), fold.outputs)


def test_fit_with_one_row_raises_too_few_labels(fold):
    rows, inputs = fold.training
    is_selected = np.arange(len(rows)) < 1
    with pytest.raises(TooFewLabelsError):
        fold.model.fit(rows[is_selected], inputs.select_rows(is_selected))


def test_load_after_save_gives_the_same_outputs_without_pickle(fold, tmp_path):
    fold.fitted.save(tmp_path)
    assert {path.suffix for path in tmp_path.iterdir()} <= {".json", ".npy", ".safetensors", ".ubj"}
    loaded = fold.model.load(tmp_path)
    assert loaded.streams == fold.fitted.streams
    pd.testing.assert_frame_equal(loaded.predict(*fold.test), fold.outputs)


def test_public_columns_are_all_in_the_row_schema(fold, spec):
    if spec.row_schema is None:
        pytest.skip(f"{spec.name} declares no row schema")
    question = fold.model.settings.question
    public = fold.model.add_known_values(fold.test_rows, fold.outputs, question)
    assert set(public.columns) <= set(pkgutil.resolve_name(spec.row_schema).model_fields)


def test_score_format_names_the_metric_of_the_gate(fold, spec):
    assert spec.score.key == fold.model.metric.key
