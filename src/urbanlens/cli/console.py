"""The `--cluster` option, which runs a command in the cluster's console pod."""

import subprocess
from collections.abc import Callable
from functools import wraps
from typing import Any

import click

from urbanlens.cli.outputs import write_page


def add_cluster_option(get_text: Callable[..., str]) -> Callable[..., None]:
    """Turn a function that returns text into a command callback with a `--cluster` option.

    Args:
        get_text: Takes the command's parameters other than `cluster` and `output`.

    Returns:
        A callback that gets the text locally or from the cluster. It writes the text to `--output`
        if the command has that option, and otherwise prints it.
    """

    @click.option("--cluster", is_flag=True, help="Use the cluster's workspace, through kubectl.")
    @wraps(get_text)
    def run_command(cluster: bool, output: str = "-", **parameters: Any) -> None:
        text = _run_in_console(parameters) if cluster else get_text(**parameters)
        if output == "-":
            click.echo(text.rstrip("\n"))
        else:
            write_page(output, text)
            click.echo(output)

    return run_command


def _run_in_console(parameters: dict[str, Any]) -> str:
    """Run the current command in the pod, with the config on stdin. No shell is involved."""
    from urbanlens.config import Config
    from urbanlens.pipelines.cluster.kubectl import build_console_command

    config = Config.load(parameters["config"], on_cluster=True)
    command = click.get_current_context().command
    arguments = _format_arguments(command, parameters | {"config": "-", "output": "-"})
    process = subprocess.run(
        build_console_command(config.cluster, "urbanlens", *arguments),
        input=config.model_dump_json(),
        stdout=subprocess.PIPE,
        encoding="utf-8",
        check=False,
    )
    if process.returncode:
        raise click.exceptions.Exit(process.returncode)
    return process.stdout


def _format_arguments(command: click.Command, values: dict[str, Any]) -> list[str]:
    """Convert parsed parameter values back to the command's name, options and arguments."""
    options = []
    arguments = []
    for parameter in command.params:
        value = values.get(str(parameter.name))
        if isinstance(parameter, click.Argument):
            arguments.append(str(value))
        elif value is True:
            options.append(parameter.opts[-1])
        elif value:
            options.append(f"{parameter.opts[-1]}={value}")
    return [str(command.name), *options, "--", *arguments]
