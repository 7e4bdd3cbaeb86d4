"""The `urbanlens` command. Nothing heavy is imported until a command needs it."""

import errno
import gc
import signal
import sys

import click

from urbanlens.cli import admin, cluster, commands  # noqa: F401  (they register their commands)
from urbanlens.cli.options import urbanlens
from urbanlens.errors import InputError, UrbanlensError
from urbanlens.redaction import install_redaction, redact_secrets


def main() -> None:
    """Run the command line, and convert expected errors to a message and an exit status."""
    gc.set_threshold(200_000)  # Imports and large tables allocate much, but free little.
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # Unwinding stops child processes.
    install_redaction()
    try:
        urbanlens()
    except (UrbanlensError, OSError) as error:
        is_disk_full = isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT)
        remedy = " `urbanlens prune` frees space in the workspace." if is_disk_full else ""
        click.echo(redact_secrets(f"Error: {error}{remedy}"), err=True)
        sys.exit(2 if isinstance(error, InputError) else 1)
    finally:
        gc.freeze()  # The interpreter then exits without a final collection.
