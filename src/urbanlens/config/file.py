"""The top-level config, and its loading from TOML."""

import sys
import tomllib
from functools import cache
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import (
    Field,
    SerializerFunctionWrapHandler,
    StringConstraints,
    ValidationError,
    ValidationInfo,
    field_validator,
    model_serializer,
    model_validator,
)
from pydantic_core import to_jsonable_python

from urbanlens.config.alerts import Alerts
from urbanlens.config.cluster import VOLUME_MOUNT_PATH, Cluster
from urbanlens.config.models import InstalledModels
from urbanlens.config.operations import Checks, Retraining
from urbanlens.config.secrets import SecretReference, extract_secrets
from urbanlens.config.sources import Region, Source
from urbanlens.config.tables import SettingsTable, format_validation_error, suggest_name
from urbanlens.errors import InputError

DEFAULT_CONFIG_NAME = "urbanlens.toml"
_MAX_FILE_BYTES = 1 << 20
_RegionName = Annotated[str, StringConstraints(min_length=1, max_length=80)]


class Quality(SettingsTable):
    """The table `[quality]`."""

    max_bad_share: float = Field(0.1, ge=0, le=1)
    """The share of a source's rows that may be quarantined. Duplicates and footpaths lose no
    information, so they do not count."""


class Config(SettingsTable):
    """The validated content of `urbanlens.toml`."""

    workspace: Path = Field(Path("workspace"), validate_default=True)
    regions: dict[_RegionName, Region] = Field(min_length=1)
    models: InstalledModels = Field(default_factory=dict, validate_default=True)
    quality: Quality = Quality()
    retrain: Retraining = Retraining()
    checks: Checks = Checks()
    alerts: Alerts = Alerts()
    cluster: Cluster = Field(default_factory=Cluster)

    def get_sources(self, region: str) -> dict[str, Source]:
        """Return a region's sources by role, and then the models' label sources by target."""
        sources = self.regions[region].get_sources()
        for settings in self.models.get_configured().values():
            sources |= settings.get_label_sources(self.regions[region], len(self.regions))
        return sources

    def get_secret_references(self) -> dict[str, SecretReference]:
        """Return the environment variables that the serialised config refers to, by name."""
        _, references = extract_secrets(to_jsonable_python(dict(self)))
        return references

    @model_serializer(mode="wrap")
    def _serialize_without_secrets(self, serialize: SerializerFunctionWrapHandler) -> Any:
        """Replace secrets by references in every dump, also as a field of another model."""
        settings, _ = extract_secrets(serialize(self))
        return settings

    @model_validator(mode="after")
    def _check_region_names(self) -> Self:
        for name, settings in self.models.get_configured().items():
            gates = settings.gate, *settings.gates.values()
            gated_regions = [region for gate in gates for region in gate.regions]
            for region in [*(settings.regions or ()), *gated_regions]:
                if region not in self.regions:
                    suggestion = suggest_name(region, list(self.regions))
                    raise ValueError(f"models.{name}: there is no region {region!r}. {suggestion}")
        return self

    @field_validator("workspace")
    @classmethod
    def _resolve_workspace(cls, path: Path, info: ValidationInfo) -> Path:
        if not info.context:
            return path
        base_directory: Path = info.context["base_directory"]
        return (base_directory / path.expanduser()).resolve()

    @classmethod
    def load(cls, path: str | Path, on_cluster: bool = False) -> Self:
        """Read and validate a config, and make its paths absolute.

        Args:
            path: A TOML file, or a directory that contains `urbanlens.toml`. `-` reads an already
                loaded config as JSON from stdin.
            on_cluster: Whether to resolve paths against the volume's mount path in pods, instead of
                the file's directory.

        Returns:
            The config.

        Raises:
            InputError: The file is unreadable, is over 1 MiB, is not UTF-8 TOML, or has an invalid
                setting.
        """
        if path == "-":
            return cls.model_validate_json(_read_stdin())
        path = Path(path, DEFAULT_CONFIG_NAME) if Path(path).is_dir() else Path(path)
        try:
            if path.stat().st_size > _MAX_FILE_BYTES:
                raise InputError(f"{path}: this is over 1 MiB, too large to be a config.")
            values = tomllib.loads(path.read_text(encoding="utf-8-sig"))
            base_directory = Path(VOLUME_MOUNT_PATH) if on_cluster else path.absolute().parent
            if on_cluster:
                values["workspace"] = "workspace"
            return cls.model_validate(values, context={"base_directory": base_directory})
        except OSError as error:
            raise InputError(
                f"{path}: {error.strerror}. Name a config, or write one with `urbanlens init`."
            ) from error
        except ValidationError as error:
            raise InputError(f"{path}: {format_validation_error(error)}") from error
        except UnicodeDecodeError as error:
            raise InputError(f"{path}: this is not UTF-8 text. Save it as UTF-8.") from error
        except (tomllib.TOMLDecodeError, RecursionError) as error:
            raise InputError(
                f"{path}: this is not valid TOML: {error}. Strings need quotes, and a path with "
                "backslashes needs single quotes."
            ) from error


@cache
def _read_stdin() -> str:
    return sys.stdin.read()
