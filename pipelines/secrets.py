"""Supply a config's secrets to the tasks: from the environment, or from Kubernetes Secrets."""

import os
from dataclasses import dataclass

from urbanlens.config import Config
from urbanlens.config.alerts import WEBHOOK_VARIABLE
from urbanlens.redaction import register_secrets

WEBHOOK_KEY = "webhook-url"


@dataclass(frozen=True)
class SecretKey:
    """A key of a Kubernetes Secret that a config's URLs need.

    Attributes:
        secret: The name of the Secret.
        key: The key within the Secret.
        description: What the value must be, for messages.
    """

    secret: str
    key: str
    description: str


def create_task_environment(config: Config) -> dict[str, str]:
    """Return this process's environment with the secrets of `config`, for local tasks.

    The secrets are also registered for redaction.

    Args:
        config: The config whose URLs contain or refer to secrets.

    Returns:
        The environment variables, by name.
    """
    references = config.get_secret_references()
    environment = dict(os.environ)
    for variable, reference in references.items():
        is_overridden = variable == WEBHOOK_VARIABLE and environment.get(variable)
        if reference.value and not is_overridden:
            environment[variable] = reference.value
    register_secrets(environment.get(variable, "") for variable in references)
    return environment


def list_secret_keys(config: Config) -> list[SecretKey]:
    """Return the keys from which pods get the secrets of `config`.

    A variable comes from the Secret that lists it in `cluster.secrets`, or else from
    `cluster.secret`.

    Args:
        config: The config whose URLs contain or refer to secrets.

    Returns:
        One key for each environment variable that the URLs refer to.
    """
    cluster = config.cluster
    secret_by_key = {key: name for name, keys in cluster.secrets.items() for key in keys}
    secret_keys = []
    for variable, reference in config.get_secret_references().items():
        is_default_webhook = variable == WEBHOOK_VARIABLE and variable not in secret_by_key
        key = WEBHOOK_KEY if is_default_webhook else variable
        secret = secret_by_key.get(variable, cluster.secret)
        secret_keys.append(SecretKey(secret, key, reference.description))
    return secret_keys


def declare_secret_keys(config: Config) -> Config:
    """Return `config` with each variable that its URLs need listed in `cluster.secrets`."""
    secrets = {name: list(keys) for name, keys in config.cluster.secrets.items()}
    for secret_key in list_secret_keys(config):
        if secret_key.key not in (WEBHOOK_KEY, *secrets.get(secret_key.secret, ())):
            secrets.setdefault(secret_key.secret, []).append(secret_key.key)
    cluster = config.cluster.model_copy(update={"secrets": secrets})
    return config.model_copy(update={"cluster": cluster})
