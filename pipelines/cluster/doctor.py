"""Check that a cluster has the resources and permissions that the pipeline needs."""

import re
import subprocess
from collections.abc import Callable

from pydantic import BaseModel

from urbanlens.config import Cluster, Config
from urbanlens.errors import UrbanlensError
from urbanlens.pipelines.cluster.kubectl import build_kubectl_command, get_resource
from urbanlens.pipelines.cluster.kubeflow import get_health
from urbanlens.pipelines.secrets import list_secret_keys
from urbanlens.redaction import redact_secrets

_MIN_KFP_VERSION = (2, 17)  # The first version that passes a run its scheduled time.

_CheckResult = tuple[bool, str]  # Whether the check passed, and the detail.


class Diagnosis(BaseModel):
    """The result of one check.

    Attributes:
        check: What was checked.
        passed: Whether the cluster meets the requirement.
        detail: The observed state, or the error that prevented the check.
    """

    check: str
    passed: bool
    detail: str


def diagnose_cluster(config: Config) -> list[Diagnosis]:
    """Run every check. One that raises an `UrbanlensError` counts as failed.

    Args:
        config: Names the cluster, and the secrets that its URLs need.

    Returns:
        One diagnosis for each check.
    """
    checks: dict[str, Callable[[Cluster], _CheckResult]] = {
        "Kubeflow Pipelines": _check_kfp_version,
        "volume": _check_volume,
        "service account": _check_service_account,
        "secret": lambda _: _check_secret_keys(config),
        "Deployment": _check_deployment,
        "GPU nodes": _check_gpu_nodes,
    }
    diagnoses = []
    for name, check in checks.items():
        try:
            passed, detail = check(config.cluster)
        except UrbanlensError as error:
            passed = False
            detail = redact_secrets(str(error))
        diagnoses.append(Diagnosis(check=name, passed=passed, detail=detail))
    return diagnoses


def _check_kfp_version(cluster: Cluster) -> _CheckResult:
    tag = get_health(cluster).get("tag_name")
    if not tag:
        server = get_resource(cluster, "deployment", "ml-pipeline", "--namespace=kubeflow")
        image = server["spec"]["template"]["spec"]["containers"][0]["image"]
        tag = image.rpartition(":")[2]
    version = tuple(int(number) for number in re.findall(r"\d+", tag)[:2])
    return version >= _MIN_KFP_VERSION, f"version {tag}; 2.17 or later is needed"


def _check_volume(cluster: Cluster) -> _CheckResult:
    claim = get_resource(cluster, "pvc", cluster.volume)
    access_modes = claim["spec"]["accessModes"]
    phase = claim["status"].get("phase")
    passed = "ReadWriteMany" in access_modes and phase == "Bound"
    return passed, f"{phase}, {', '.join(access_modes)}; it must be Bound and ReadWriteMany"


def _check_service_account(cluster: Cluster) -> _CheckResult:
    get_resource(cluster, "serviceaccount", cluster.service_account)
    user = f"system:serviceaccount:{cluster.namespace}:{cluster.service_account}"
    command = build_kubectl_command(
        cluster, "auth", "can-i", "patch", f"deployment/{cluster.deployment}", f"--as={user}"
    )
    is_allowed = subprocess.run(command, capture_output=True, check=False).returncode == 0
    permission = "may" if is_allowed else "may not"
    return is_allowed, f"{cluster.service_account} {permission} patch the Deployment"


def _check_secret_keys(config: Config) -> _CheckResult:
    cluster = config.cluster
    # The note for the message, by Secret and key.
    expected = {(cluster.secret, "redis-password"): "", (cluster.secret, "api-keys"): ""}
    for name, keys in cluster.secrets.items():
        expected |= {(name, key): "" for key in keys}
    for secret_key in list_secret_keys(config):
        expected[secret_key.secret, secret_key.key] = f" ({secret_key.description})"
    names = sorted({name for name, _ in expected})
    actual = {name: get_resource(cluster, "secret", name).get("data", {}) for name in names}
    missing = [
        f"{name}/{key}{note}" for (name, key), note in expected.items() if key not in actual[name]
    ]
    return not missing, f"{', '.join(missing) or 'no key'} is missing"


def _check_deployment(cluster: Cluster) -> _CheckResult:
    deployment = get_resource(cluster, "deployment", cluster.deployment)
    ready_count = deployment["status"].get("availableReplicas", 0)
    return ready_count > 0, f"{ready_count} pods are ready"


def _check_gpu_nodes(cluster: Cluster) -> _CheckResult:
    gpu = cluster.gpu
    if not gpu.count:
        return True, "no GPU is requested"
    selector = ",".join(f"{label}={value}" for label, value in gpu.node_selector.items())
    nodes = get_resource(cluster, "nodes", f"--selector={selector}")["items"]
    allocatable = [node["status"].get("allocatable", {}) for node in nodes]
    gpu_count = sum(int(resources.get(gpu.resource, 0)) for resources in allocatable)
    detail = f"{gpu_count} {gpu.resource} on nodes with {selector}"
    if not gpu_count:
        detail += (
            ". Unless the pool has scaled to zero, label one, or set gpu = false under [cluster]"
        )
    return gpu_count > 0, detail
