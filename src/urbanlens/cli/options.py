"""The root command group, and the parameters that several commands share."""

import click

config_argument = click.argument("config", default="urbanlens.toml")
month_option = click.option(
    "--month", metavar="YYYY-MM", help="The run's month.  [default: this one]"
)
retrain_option = click.option(
    "--retrain",
    type=click.Choice(["auto", "always", "never"], case_sensitive=False),
    default="auto",
    show_default=True,
    help="auto trains when there is no model, or it has fallen behind its labels or settings.",
)
allow_future_option = click.option(
    "--allow-future", is_flag=True, help="Confirm a --month after the current one."
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


@click.group(context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="urbanlens")
def urbanlens() -> None:
    """Measure a city from the outside, and keep the measurements fresh.

    Exit status: 0 done; 2 bad usage, configuration or data; 3 the gate left a model with no
    version in service; 1 anything else.
    """
