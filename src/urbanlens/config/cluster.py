"""The settings of a Kubeflow cluster."""

from importlib.metadata import version
from typing import Annotated, Any, Literal

from pydantic import Field, StringConstraints, field_validator

from urbanlens.config.tables import SettingsTable

VOLUME_MOUNT_PATH = "/data"
"""The mount path of the volume in pods. It corresponds to the config's directory."""
DEPLOYMENT_VARIABLE = "URBANLENS_DEPLOYMENT"
"""Holds `namespace/name`. It is set only in pods that may update the service's Deployment."""

_KubernetesName = Annotated[
    str, StringConstraints(pattern=r"^[a-z0-9]([-.a-z0-9]{0,251}[a-z0-9])?$")
]
_StepName = Literal[
    "plan",
    "ingest",
    "features",
    "embed",
    "publish",
    "decide",
    "train",
    "evaluate",
    "predict",
    "release",
    "report",
]


class ResourceRequest(SettingsTable):
    """The CPU and memory of a step as Kubernetes quantities, and its timeout in hours."""

    cpu: Annotated[str, StringConstraints(pattern=r"^(\d+(\.\d+)?|\d+m)$")] | None = None
    memory: Annotated[str, StringConstraints(pattern=r"^\d+[MGT]i?$")] | None = None
    hours: float | None = Field(None, gt=0, le=24)


_DEFAULT_RESOURCES = ("2", "8Gi", 4)
_DEFAULT_RESOURCES_BY_STEP: dict[str, tuple[str, str, float]] = {
    "plan": ("500m", "1Gi", 1),
    "decide": ("1", "4Gi", 1),
    "embed": ("3", "12Gi", 12),
    "train": ("3", "12Gi", 12),
    "release": ("1", "4Gi", 1),
    "report": ("1", "4Gi", 1),
}


class Gpu(SettingsTable):
    """The table `[cluster.gpu]`, which schedules steps on GPU nodes."""

    count: int = Field(1, ge=0, le=1)
    resource: str = "nvidia.com/gpu"
    node_selector: dict[str, str] = {"urbanlens/pool": "gpu"}
    toleration: str = "nvidia.com/gpu"
    """The key of the pool's taint."""


class Cluster(SettingsTable):
    """The table `[cluster]`."""

    host: str | None = None
    """The URL of the KFP API. If unset, `kfp.Client` discovers it."""
    context: str | None = None
    """The name of the kubeconfig context."""
    namespace: _KubernetesName = "kubeflow"
    service_account: _KubernetesName = "urbanlens-pipeline"
    volume: _KubernetesName = "urbanlens"
    deployment: _KubernetesName = "urbanlens"
    secret: _KubernetesName = "urbanlens"
    redis: str = "urbanlens-redis:6379"
    registry: str = ""
    tag: str = Field(default_factory=lambda: version("urbanlens"))
    pull_secrets: list[_KubernetesName] = []
    secrets: dict[_KubernetesName, list[str]] = {}
    """Additional Secrets, each with the keys that become environment variables of the steps."""
    gpu: Gpu = Gpu()
    steps: dict[_StepName, ResourceRequest] = {}
    retries: int = Field(2, ge=0, le=10)
    rollout_seconds: int = Field(600, ge=1)
    cron: str = "0 3 1 * *"

    @field_validator("gpu", mode="before")
    @classmethod
    def _expand_gpu_shorthand(cls, value: Any) -> Any:
        """Accept a boolean or a count in place of the table."""
        return {"count": int(value)} if isinstance(value, int) else value

    def get_image(self, kind: Literal["cpu", "gpu", "serving"]) -> str:
        """Return the reference of the container image of the given `kind`."""
        return f"{self.registry.rstrip('/')}/urbanlens-{kind}:{self.tag}".lstrip("/")

    def get_resource_request(self, step: Any) -> tuple[str, str, float]:
        """Return the CPU, the memory and the timeout in hours of the step called `step`."""
        override = self.steps.get(step, ResourceRequest())
        cpu, memory, hours = _DEFAULT_RESOURCES_BY_STEP.get(step, _DEFAULT_RESOURCES)
        return override.cpu or cpu, override.memory or memory, override.hours or hours
