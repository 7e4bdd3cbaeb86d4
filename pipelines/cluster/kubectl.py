"""Access the cluster through the operator's kubectl and kubeconfig."""

import json
import shutil
import subprocess
from typing import Any

from urbanlens.config import Cluster
from urbanlens.errors import InputError, UrbanlensError


def build_kubectl_command(cluster: Cluster, *arguments: str) -> list[str]:
    """Build a kubectl command line.

    Args:
        cluster: Supplies the context and the namespace.
        *arguments: The subcommand and its arguments.

    Returns:
        The argument list for `subprocess`.

    Raises:
        InputError: If kubectl is not on `PATH`.
    """
    if not shutil.which("kubectl"):
        raise InputError("kubectl is not installed. urbanlens needs it to access the cluster.")
    context_options = [f"--context={cluster.context}"] if cluster.context else []
    return ["kubectl", *context_options, f"--namespace={cluster.namespace}", *arguments]


def build_console_command(cluster: Cluster, *command: str) -> list[str]:
    """Build a command line that runs a program in the console pod, which mounts the volume.

    Args:
        cluster: Supplies the context, the namespace and the name of the Deployment.
        *command: The program and its arguments.

    Returns:
        The argument list for `subprocess`.
    """
    console = f"deployment/{cluster.deployment}-console"
    return build_kubectl_command(cluster, "exec", "-i", console, "--", *command)


def get_resource(cluster: Cluster, *arguments: str) -> dict[str, Any]:
    """Read a Kubernetes object, or a list of objects.

    Args:
        cluster: Supplies the context and the namespace.
        *arguments: The arguments of `kubectl get`, such as a kind and a name.

    Returns:
        The parsed JSON.

    Raises:
        UrbanlensError: If kubectl fails. The message is the last line of its stderr.
    """
    options = ["--output=json", "--request-timeout=20s"]
    command = build_kubectl_command(cluster, "get", *arguments, *options)
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode:
        raise UrbanlensError(result.stderr.strip().rpartition("\n")[2])
    return dict(json.loads(result.stdout))
