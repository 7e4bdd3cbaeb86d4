"""The declarations of sources."""

import inspect
import pkgutil

import pytest

from urbanlens.config import Source
from urbanlens.config.sources import LabelSource
from urbanlens.sources.labels import LABEL_SOURCE
from urbanlens.sources.spec import REGION_SOURCE_SPECS, get_source_spec

SPECS = REGION_SOURCE_SPECS | {"labels": LABEL_SOURCE}


@pytest.mark.parametrize("role", [role for role, spec in SPECS.items() if spec.reader])
def test_source_spec_reader_has_parameter_for_each_join(role):
    reader = pkgutil.resolve_name(SPECS[role].reader)
    parameters = list(inspect.signature(reader).parameters)
    assert parameters[:3] == ["files", "source", "extent"]
    assert set(SPECS[role].joins) <= set(parameters[3:])


def test_get_source_spec_source_with_reference_ignores_role():
    source = LabelSource(path="roofs.csv", column="roof")
    assert get_source_spec("roofs", source) is LABEL_SOURCE


def test_get_source_spec_wrong_settings_class_raises():
    with pytest.raises(TypeError, match="must be a BuildingSource, not a Source"):
        get_source_spec("buildings", Source(path="b.gpkg"))
