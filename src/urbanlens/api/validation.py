"""Check a config's sources."""

from pathlib import Path

from pydantic import BaseModel

from urbanlens.config import DEFAULT_CONFIG_NAME, Config
from urbanlens.datasets.ingestion import check_sources_colocated, validate_sources
from urbanlens.errors import InputError
from urbanlens.redaction import redact_secrets
from urbanlens.validation.summary import SourceSummary
from urbanlens.workspace.store import Workspace


class ValidationResult(BaseModel):
    """The result of validating a config's sources."""

    regions: dict[str, dict[str, SourceSummary]]
    """The summaries by region and role. An unreadable source appears only in `errors`."""
    errors: list[str]
    """The errors that would stop a run."""


def validate(config: str | Path = DEFAULT_CONFIG_NAME) -> ValidationResult:
    """Read and validate every source as a run would, without writing anything.

    Args:
        config: The config file, or its directory.

    Returns:
        The row counts of each source, and the errors. Invalid data do not raise an exception.

    Raises:
        InputError: If the config itself is invalid.
    """
    settings = Config.load(config)
    workspace = Workspace(settings.workspace)
    result = ValidationResult(regions={}, errors=[])
    for region in settings.regions:
        result.regions[region] = {}
        sources = {}
        errors = []
        try:
            for role, source in validate_sources(workspace, settings, region):
                sources[role] = source
                result.regions[region][role] = source.record.summary
                errors += source.record.summary.failures[:1]
            if not errors:
                check_sources_colocated(sources)
        except InputError as error:
            errors.append(redact_secrets(str(error)))
        result.errors += errors
    return result
