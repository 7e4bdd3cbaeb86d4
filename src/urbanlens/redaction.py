"""Remove secrets from the text of errors and logs."""

import json
import logging
import os
import re
import sys
import traceback
from collections.abc import Iterable
from types import TracebackType
from urllib.parse import quote, unquote

from urbanlens.urls import MASK, list_url_secrets, mask_url

# `pathlib` reduces a URL's two slashes to one.
_URL = re.compile(r"[a-z][a-z0-9+]{1,15}://?[^\s\"'<>]+", re.IGNORECASE)
_SECRET_VARIABLE = re.compile(
    r"(^|_)(SECRET|TOKEN|PASSWORD|KEYS?|COOKIES|WEBHOOK)(_|$)(?!.*(FILE|DIR)$)"
)
# Outside a URL, a shorter value cannot be distinguished from ordinary text.
_MIN_SECRET_LENGTH = 8

_registered_secrets: set[str] = set()


def register_secrets(values: Iterable[str]) -> None:
    """Make `redact_secrets` mask each of `values` until this process exits."""
    _registered_secrets.update(values)


def redact_secrets(text: str) -> str:
    """Replace each secret with `***`.

    The secrets are the credentials in any URL, the registered values, and the values of
    environment variables whose names mark them as secrets.

    Args:
        text: A message, a log line or a traceback.

    Returns:
        The redacted text.
    """
    secrets = _registered_secrets | _get_environment_secrets()
    encodings = {encoding for secret in secrets for encoding in _list_encodings(secret)}
    for encoding in sorted(encodings, key=len, reverse=True):
        if len(encoding) >= _MIN_SECRET_LENGTH:
            text = text.replace(encoding, MASK)
    return _URL.sub(lambda match: mask_url(match[0]), text)


def redact_log_record(record: logging.LogRecord) -> bool:
    """Redact the message and traceback of `record`. As a logging filter, it passes all records."""
    record.msg = redact_secrets(record.getMessage())
    record.args = ()
    if record.exc_info:
        record.exc_text = redact_secrets(logging.Formatter().formatException(record.exc_info))
    return True


def install_redaction() -> None:
    """Redact this process's uncaught exceptions, and the records of its root log handlers."""
    sys.excepthook = _print_exception
    for handler in filter(None, [*logging.getLogger().handlers, logging.lastResort]):
        handler.addFilter(redact_log_record)


def _print_exception(
    error_type: type[BaseException], error: BaseException, frames: TracebackType | None
) -> None:
    sys.stderr.write(redact_secrets("".join(traceback.format_exception(error_type, error, frames))))


def _get_environment_secrets() -> set[str]:
    secrets = set()
    for name, value in os.environ.items():
        if _SECRET_VARIABLE.search(name):
            secrets |= {value, *(part.strip() for part in value.split(","))}
        elif "@" in value and name.upper().endswith(("REDIS", "URL", "PROXY")):
            secrets.update(list_url_secrets(value if "://" in value else f"tcp://{value}"))
    return secrets


def _list_encodings(secret: str) -> list[str]:
    """Return the forms that a value has in URLs, in JSON and in a `repr`."""
    percent_encoded = quote(secret, safe="", errors="replace")
    return [secret, unquote(secret), percent_encoded, json.dumps(secret)[1:-1], repr(secret)[1:-1]]
