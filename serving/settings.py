"""The environment variables that configure the service."""

from typing import Annotated

from pydantic import Field, field_validator
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from urbanlens.workspace.store import Workspace

WORKSPACE_VARIABLE = "URBANLENS_WORKSPACE"
RELEASE_VARIABLE = "URBANLENS_RELEASE"
API_KEYS_VARIABLE = "URBANLENS_API_KEYS"
ORIGINS_VARIABLE = "URBANLENS_ORIGINS"


class ServiceSettings(BaseSettings):
    """The service's configuration, read from the environment at each instantiation.

    Attributes:
        workspace_path: The directory of the workspace to serve.
        pinned_release_id: The release to serve. If empty, the release pointer is followed.
        api_keys: The accepted bearer tokens. If empty, only loopback clients are served.
        allowed_origins: The origins that may make cross-origin requests.
        port: The port of the serving image. It is not parsed here, because `urbanlens serve`
            ignores `PORT` and must start whatever its value.
    """

    model_config = SettingsConfigDict(case_sensitive=True)

    workspace_path: str = Field(default="workspace", validation_alias=WORKSPACE_VARIABLE)
    pinned_release_id: str | None = Field(default=None, validation_alias=RELEASE_VARIABLE)
    api_keys: Annotated[list[str], NoDecode] = Field(
        default=[], validation_alias=API_KEYS_VARIABLE, repr=False
    )
    allowed_origins: Annotated[list[str], NoDecode] = Field(
        default=[], validation_alias=ORIGINS_VARIABLE
    )
    port: str = Field(default="3000", validation_alias="PORT")

    @field_validator("api_keys", "allowed_origins", mode="before")
    @classmethod
    def _split_at_commas(cls, value: str | list[str]) -> list[str]:
        items = value.split(",") if isinstance(value, str) else value
        return [item.strip() for item in items if item.strip()]

    @field_validator("allowed_origins")
    @classmethod
    def _strip_trailing_slashes(cls, origins: list[str]) -> list[str]:
        return [origin.rstrip("/") for origin in origins]

    def open_workspace(self) -> Workspace:
        """Open the workspace at `workspace_path`."""
        return Workspace(self.workspace_path)
