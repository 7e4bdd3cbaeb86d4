"""Protect users' files from commands whose `--output` has a default."""

from pathlib import Path

import click
from click.core import ParameterSource

from urbanlens.errors import InputError

# These occur in the first `_HEADER_BYTES` of every compiled pipeline, and of every page.
PIPELINE_MARKER = b"# PIPELINE DEFINITION\n# Name: urbanlens\n"
PAGE_MARKER = b"\"default-src 'none'; img-src data:; style-src 'unsafe-inline'\">\n<title>"
_HEADER_BYTES = 4096


def validate_default_output(output: str, marker: bytes) -> None:
    """Check that the default output would replace only a file that urbanlens wrote.

    Args:
        output: The value of `--output`. It is not checked if the user passed it explicitly.
        marker: The bytes that identify a file that urbanlens wrote.

    Raises:
        InputError: If the file exists, is not empty, and lacks `marker`.
    """
    source = click.get_current_context().get_parameter_source("output")
    if source is not ParameterSource.DEFAULT or not Path(output).is_file():
        return
    with Path(output).open("rb") as stream:
        header = stream.read(_HEADER_BYTES)
    if header and marker not in header:
        raise InputError(
            f"{output}: this file was not written by urbanlens. Name another output with -o, or "
            f"pass -o {output} to replace it."
        )


def write_page(output: str, html: str) -> None:
    """Write an HTML page atomically.

    Args:
        output: The value of `--output`.
        html: The page.

    Raises:
        InputError: If `output` must not or cannot be written.
    """
    from urbanlens.api.outputs import replace_output, validate_output

    validate_output(Path(output), [".html"])
    validate_default_output(output, PAGE_MARKER)
    with replace_output(Path(output)) as temporary_path:
        temporary_path.write_text(html, encoding="utf-8")
