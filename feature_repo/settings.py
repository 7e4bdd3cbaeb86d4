"""The environment variables that select the online store."""

import re
from typing import Self

from pydantic import Field, model_validator
from pydantic_settings import BaseSettings, SettingsConfigDict

from urbanlens.errors import InputError
from urbanlens.feature_repo.online import ADDRESS_VARIABLE, PASSWORD_VARIABLE

_DEFAULT_PORT = 6379
_ADDRESS_PATTERN = re.compile(r"[A-Za-z0-9_.-]+(:[0-9]{1,5})?")


class OnlineStoreSettings(BaseSettings):
    """The online store's configuration, read from the environment at each instantiation.

    Attributes:
        redis_address: The Redis server as `host[:port]`. If empty, SQLite is used.
        redis_password: The Redis server's password.

    Raises:
        InputError: If `redis_address` has any other form.
    """

    model_config = SettingsConfigDict(case_sensitive=True)

    redis_address: str = Field(default="", validation_alias=ADDRESS_VARIABLE, repr=False)
    redis_password: str | None = Field(default=None, validation_alias=PASSWORD_VARIABLE, repr=False)

    @property
    def redis_host(self) -> str:
        """The host in `redis_address`."""
        return self.redis_address.partition(":")[0]

    @property
    def redis_port(self) -> int:
        """The port in `redis_address`, or Redis's default."""
        return int(self.redis_address.partition(":")[2] or _DEFAULT_PORT)

    @model_validator(mode="after")
    def _validate_address(self) -> Self:
        if not self.redis_address:
            return self
        if not _ADDRESS_PATTERN.fullmatch(self.redis_address) or not 0 < self.redis_port < 65_536:
            # The value may contain a password, and pydantic would quote it for a ValueError.
            raise InputError(
                f"{ADDRESS_VARIABLE} must be host or host:port, without a scheme, credentials or "
                f"options. Set the password in {PASSWORD_VARIABLE}."
            )
        return self
