import re
from pathlib import Path

import pytest

from urbanlens.config import Config
from urbanlens.errors import InputError
from urbanlens.io.files import open_local_files

REGION = '[regions.a]\nbuildings = "b.gpkg"\n'


def load_config(directory, text, encoding="utf-8"):
    (directory / "urbanlens.toml").write_text(text, encoding)
    return Config.load(directory)


def test_load_file_with_bom_and_crlf_resolves_paths_against_its_directory(tmp_path):
    config = load_config(tmp_path, REGION.replace("\n", "\r\n"), "utf-8-sig")
    assert config.regions["a"].buildings.path == str(tmp_path / "b.gpkg")
    assert config.workspace == tmp_path / "workspace"


def test_load_directory_name_with_brackets_is_escaped_in_globs(tmp_path):
    directory = tmp_path / "data [2026]"
    directory.mkdir()
    (directory / "tile1.gpkg").touch()
    config = load_config(directory, REGION.replace("b.gpkg", "tile*.gpkg"))
    with open_local_files(config.regions["a"].buildings.path) as files:
        assert files == [directory / "tile1.gpkg"]


def test_get_configured_without_model_table_is_empty(tmp_path):
    assert load_config(tmp_path, REGION).models.get_configured() == {}


def test_get_configured_empty_model_table_has_default_settings(tmp_path):
    models = load_config(tmp_path, REGION + "[models.height]").models.get_configured()
    assert list(models) == ["height"]
    assert models["height"].gate.margin == 0.1


@pytest.mark.parametrize(
    ("age", "expected_days"),
    [("90", 90), ('"90"', 90), ('"2 weeks"', 14), ('"6 Months"', 186), ('"1y"', 365)],
)
def test_load_age_with_unit_is_converted_to_days(tmp_path, age, expected_days):
    config = load_config(tmp_path, f"{REGION}[retrain]\nmax_age = {age}")
    assert config.retrain.max_age == expected_days


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (REGION + 'Streets = "s"', "regions.a: unknown key 'Streets'. Did you mean 'streets'?"),
        (REGION + "[models.height]\ngate = { max_mea = 2 }", "Did you mean 'max_mae'?"),
        (REGION + "[models.height]\ngate = { max_mae = nan }", "models.height.gate.max_mae"),
        ("[regions.a]\nbuildings = { path = 'b', hight = 'h' }", "Did you mean 'height'?"),
        ("[regions.a]", "regions.a: buildings is missing"),
        ("", "regions: this is missing"),
        ('[regions.a]\nbuildings = "C:\\data"', "not valid TOML"),
        ("a = " + "[" * 5000, "not valid TOML"),
    ],
    ids=range(8),
)
def test_load_invalid_config_names_the_error(tmp_path, text, message):
    with pytest.raises(InputError, match=re.escape(message)):
        load_config(tmp_path, text)


def test_load_missing_file_suggests_init(tmp_path):
    with pytest.raises(InputError, match="urbanlens init"):
        Config.load(tmp_path)


@pytest.mark.parametrize("example", sorted(Path("examples").glob("*.toml")), ids=str)
def test_load_example_config_declares_a_model(example):
    assert Config.load(example).models.get_configured()


@pytest.mark.parametrize("bands", ['"abc"', '"A-C"', '["A", "B", "C"]', '"C, B, A"'])
def test_load_high_bands_in_any_notation_are_normalised(tmp_path, bands):
    config = load_config(tmp_path, f"{REGION}[models.energy]\nhigh_bands = {bands}")
    assert config.models.energy.high_bands == "ABC"
