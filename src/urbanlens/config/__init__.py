"""The schema of the configuration file, and its loading and validation."""

from urbanlens.config.cluster import Cluster
from urbanlens.config.file import DEFAULT_CONFIG_NAME, Config, Quality
from urbanlens.config.models import (
    BANDS,
    Backbone,
    BaseModelReference,
    Device,
    ModelSettings,
    get_model_name,
)
from urbanlens.config.sources import (
    AerialSource,
    AreaSource,
    BuildingSource,
    CensusTables,
    CertificateSource,
    DeprivationSource,
    PhotoSource,
    Region,
    Source,
    ThermalSource,
)
from urbanlens.config.tables import format_key, suggest_name

__all__ = [
    "BANDS",
    "DEFAULT_CONFIG_NAME",
    "AerialSource",
    "AreaSource",
    "Backbone",
    "BaseModelReference",
    "BuildingSource",
    "CensusTables",
    "CertificateSource",
    "Cluster",
    "Config",
    "DeprivationSource",
    "Device",
    "ModelSettings",
    "PhotoSource",
    "Quality",
    "Region",
    "Source",
    "ThermalSource",
    "format_key",
    "get_model_name",
    "suggest_name",
]
