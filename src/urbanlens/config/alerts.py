"""The settings of notifications."""

from typing import Annotated

from pydantic import Field, StringConstraints

from urbanlens.config.tables import SettingsTable

WEBHOOK_VARIABLE = "URBANLENS_WEBHOOK_URL"


class Alerts(SettingsTable):
    """The table `[alerts]`."""

    webhook: Annotated[str, StringConstraints(pattern=r"^(https?://|\$\{)")] | None = Field(
        None, repr=False
    )
    """A URL, which may be or contain a `${VARIABLE}` reference. The entire URL is a secret."""
