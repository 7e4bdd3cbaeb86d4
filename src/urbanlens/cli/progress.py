"""Show the progress of long-running commands."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from urbanlens.workspace.runs import StepRecord

_CLEAR_LINE = "\r\x1b[K"


class ProgressPrinter:
    """A progress callback that prints each finished step, and on a terminal the running ones."""

    def __init__(self) -> None:
        self._running_steps: dict[str, str] = {}

    def __call__(self, step: StepRecord) -> None:
        name = f"{step.step} {step.subject}".strip()
        self._running_steps.pop(name, None)
        show_transient_line("")
        if step.seconds is None:
            self._running_steps[name] = f"{name} {step.summary}".strip()
        else:
            mark = click.style("failed", fg="red") if step.error else click.style("ok", fg="green")
            click.echo(f"{name:<24} {step.seconds:5.1f} s  {mark}  {step.summary}".rstrip())
        show_transient_line(", ".join(self._running_steps.values()))


def print_json_line(step: StepRecord) -> None:
    """Print the record `step` as one line of JSON."""
    click.echo(step.format_log_line())


@contextmanager
def show_spinner(message: str) -> Iterator[None]:
    """Show `message` as a transient line for the duration of the context."""
    show_transient_line(message)
    try:
        yield
    finally:
        show_transient_line("")


def show_transient_line(message: str) -> None:
    """Replace the last line of stderr with `message`, if stderr is a terminal."""
    if sys.stderr.isatty():
        line = f"{message[:70]} ..." if message else ""
        click.echo(_CLEAR_LINE + line, nl=False, err=True)
