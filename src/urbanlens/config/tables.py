"""The base class and the field types of config tables, and the formatting of their errors."""

import difflib
import glob
import json
import os
import re
from pathlib import Path
from typing import Annotated, Any, ClassVar

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    ValidationInfo,
    model_validator,
)

from urbanlens.redaction import redact_secrets

_DURATION_PATTERN = re.compile(r"(\d{1,6}) *(d|days?|w|weeks?|months?|y|years?|)")
_DAYS_BY_UNIT_INITIAL = {"": 1, "d": 1, "w": 7, "m": 31, "y": 365}


def _normalise_case(value: object) -> object:
    return value.strip().lower() if isinstance(value, str) else value


def _resolve_location(path: str, info: ValidationInfo) -> str:
    """Make a path or a glob pattern absolute. A URL is returned unchanged."""
    if info.context is None or "://" in path:
        return path
    base_directory = info.context["base_directory"]
    path = str(Path(path).expanduser())
    if glob.has_magic(path) and not (base_directory / path).exists():
        base_directory = Path(glob.escape(str(base_directory)))
    return str(os.path.normpath(base_directory / path))


def _parse_days(value: object) -> object:
    """Convert a duration such as `6 months` to a number of days."""
    if not isinstance(value, str):
        return value
    match = _DURATION_PATTERN.fullmatch(value.strip().lower())
    if not match:
        raise ValueError(f'{value!r} is not an age. Write one such as "90 days" or "6 months".')
    count, unit = match.groups()
    return int(count) * _DAYS_BY_UNIT_INITIAL[unit[:1]]


Days = Annotated[int, BeforeValidator(_parse_days), Field(ge=1)]
AnyCase = BeforeValidator(_normalise_case)
OneOrMore = BeforeValidator(lambda value: [value] if isinstance(value, str) else value)
Location = Annotated[str, Field(min_length=1), AfterValidator(_resolve_location)]
"""A file, a glob or a URL. It is relative to the config, and absolute once that is loaded."""


class SettingsTable(BaseModel):
    """A TOML table, in which an unknown key is an error with a suggestion."""

    model_config = ConfigDict(
        frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True, hide_input_in_errors=True
    )

    SHORTHAND_KEY: ClassVar[str] = ""
    """The key that a string is assigned to, if the string is given in place of the table."""

    @model_validator(mode="before")
    @classmethod
    def _check_keys(cls, value: Any) -> Any:
        if cls.SHORTHAND_KEY and isinstance(value, str):
            return {cls.SHORTHAND_KEY: value}
        if isinstance(value, dict):
            for key in value:
                if key not in cls.model_fields:
                    suggestion = suggest_name(key, list(cls.model_fields))
                    raise ValueError(f"unknown key {key!r}. {suggestion}")
        return value


def format_validation_error(error: ValidationError) -> str:
    """Format the first error of a validation as `key: message`, with secrets redacted."""
    details = error.errors()[0]
    key = ".".join(map(str, details["loc"]))
    message = details["msg"].removeprefix("Value error, ")
    message = message.replace("Field required", "this is missing")
    return redact_secrets(f"{key}: {message}" if key else message)


def format_key(*parts: str) -> str:
    """Join `parts` into a dotted TOML key, quoting those that are not bare keys."""
    return ".".join(
        part if re.fullmatch("[A-Za-z0-9_-]+", part) else json.dumps(part, ensure_ascii=False)
        for part in parts
    )


def suggest_name(name: str, choices: list[str]) -> str:
    """Build the sentence of an error message that suggests a valid name.

    Args:
        name: The unknown name.
        choices: The valid names.

    Returns:
        A sentence with the closest choice, ignoring case, or else with the first 40 choices.
    """
    choices_by_casefold = {choice.casefold(): choice for choice in choices}
    if matches := difflib.get_close_matches(name.casefold(), choices_by_casefold, n=1):
        return f"Did you mean {choices_by_casefold[matches[0]]!r}?"
    return f"Choose from: {', '.join(choices[:40])}." if choices else "There are none."
