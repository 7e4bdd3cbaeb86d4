"""Replace a config's secrets by references to environment variables, and resolve the references."""

import os
import re
import zlib
from dataclasses import dataclass, field
from typing import Any

from urbanlens.config.alerts import WEBHOOK_VARIABLE
from urbanlens.errors import InputError
from urbanlens.redaction import register_secrets
from urbanlens.urls import MASK, REFERENCE, list_url_secrets, replace_url_secrets

_VARIABLE_PREFIX = "URBANLENS_SECRET"
_Location = tuple[str, ...]


@dataclass(frozen=True)
class SecretReference:
    """An environment variable that the steps need in order to use a URL of the config."""

    description: str
    """The setting and the part of it that the variable holds. It never contains the value."""
    value: str | None = field(default=None, repr=False)
    """The text in the config; None if the config has a `${VARIABLE}` reference."""


def extract_secrets(settings: dict[str, Any]) -> tuple[dict[str, Any], dict[str, SecretReference]]:
    """Separate a dumped config from its secrets.

    A variable is named after its setting and never after its value, so rotating a secret does not
    change the result's settings. Extracting from those settings again leaves them unchanged.

    Args:
        settings: A config as nested dicts and lists.

    Returns:
        The settings with a reference in place of each secret, and the references by variable.
    """
    references: dict[str, SecretReference] = {}
    return _replace_secrets(settings, (), references), references


def expand_references(url: str) -> str:
    """Return `url` with the value of each `${VARIABLE}`, and register its secrets for redaction.

    Raises:
        InputError: A variable is unset or empty.
    """

    def get_value(match: re.Match[str]) -> str:
        # A Secret that was created from a file usually ends in a newline.
        value = os.getenv(match[1], "").strip()
        if not value:
            raise InputError(
                f"A URL in the config needs the environment variable {match[1]}, which is not set. "
                "Set it, or on a cluster add the keys that `urbanlens doctor` lists to the Secret."
            )
        register_secrets([value])
        return value

    register_secrets(list_url_secrets(url))
    return REFERENCE.sub(get_value, url)


def has_credentials(address: str) -> bool:
    """Return whether a server's `address` has a user or options, which may contain a password."""
    return "@" in address or "=" in address


def _replace_secrets(
    value: Any, location: _Location, references: dict[str, SecretReference]
) -> Any:
    if isinstance(value, dict):
        return {
            key: _replace_secrets(item, (*location, key), references) for key, item in value.items()
        }
    if isinstance(value, list):
        return [
            _replace_secrets(item, (*location, str(index)), references)
            for index, item in enumerate(value)
        ]
    if not isinstance(value, str):
        return value
    if location == ("alerts", "webhook"):
        references[WEBHOOK_VARIABLE] = SecretReference("the whole URL of alerts.webhook", value)
        return f"${{{WEBHOOK_VARIABLE}}}"
    if location in (("cluster", "host"), ("cluster", "redis")):
        # No step reads these addresses from the config, so they need no reference.
        return MASK if has_credentials(value) else value
    return _replace_in_url(value, location, references) if "://" in value else value


def _replace_in_url(url: str, location: _Location, references: dict[str, SecretReference]) -> str:
    setting = ".".join(location).removesuffix(".path")
    for variable in REFERENCE.findall(url):
        references.setdefault(variable, SecretReference(f"${{{variable}}} in {setting}"))

    def create_reference(name: str, value: str) -> str:
        variable = base_name = _format_variable_name(setting, name)
        repeat_count = 1
        while variable in references:
            repeat_count += 1
            variable = f"{base_name}_{repeat_count}"
        references[variable] = SecretReference(f"{name} in the URL of {setting}", value)
        return f"${{{variable}}}"

    return replace_url_secrets(url, create_reference)


def _format_variable_name(setting: str, part_name: str) -> str:
    words = [_VARIABLE_PREFIX, setting.removeprefix("regions."), part_name]
    if not re.fullmatch("[a-z0-9_.]+", setting):
        # Names that differ only in case, punctuation or non-ASCII letters need distinct variables.
        words.append(f"{zlib.crc32(setting.encode()):08x}")
    return re.sub("[^A-Z0-9]+", "_", "_".join(words).upper())
