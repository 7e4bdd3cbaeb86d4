import numpy as np

from tests.tabular import locate_rows
from urbanlens.datasets.training_set import _find_rows_seen_by, save_seen_points
from urbanlens.evaluation.cross_validation import TrainingSet
from urbanlens.modeling.inputs import ModelInputs

ROWS = locate_rows(np.array([[0.0, 0], [5000, 0], [10_000, 0]]))


def save_model(directory, labelled_rows, base=None):
    directory.mkdir()
    training_set = TrainingSet(labelled_rows, ROWS[:0], None, ModelInputs({}, base=base))
    save_seen_points(training_set, directory)
    return directory


def test_find_rows_seen_by_model_without_base_marks_its_labelled_rows(tmp_path):
    model = save_model(tmp_path / "model", ROWS[:1])
    assert list(_find_rows_seen_by(model, ROWS)) == [True, False, False]


def test_find_rows_seen_by_fine_tuned_model_includes_rows_of_its_base(tmp_path):
    base = save_model(tmp_path / "base", ROWS[:1])
    model = save_model(tmp_path / "model", ROWS[1:2], base)
    assert list(_find_rows_seen_by(model, ROWS)) == [True, True, False]


def test_find_rows_seen_by_model_without_stored_locations_marks_every_row(tmp_path):
    assert list(_find_rows_seen_by(tmp_path, ROWS)) == [True, True, True]


def test_find_rows_seen_by_no_model_marks_no_row():
    assert list(_find_rows_seen_by(None, ROWS)) == [False, False, False]
