"""Configure a pipeline's tasks for the local runner or for pods on a cluster."""

from kfp import dsl

from urbanlens.config.alerts import WEBHOOK_VARIABLE
from urbanlens.config.cluster import DEPLOYMENT_VARIABLE, VOLUME_MOUNT_PATH, Cluster
from urbanlens.feature_repo.online import ADDRESS_VARIABLE, PASSWORD_VARIABLE
from urbanlens.pipelines.secrets import WEBHOOK_KEY

_POD_USER_ID = 10_001
_DEPLOYMENT_STEPS = ("plan", "release")  # These steps patch the service's Deployment.


class LocalPlacement:
    """Configures tasks for KFP's local runner."""

    def configure_task(
        self, task: dsl.PipelineTask, step: str = "", use_gpu: bool = False
    ) -> dsl.PipelineTask:
        """Disable KFP's cache, which does not notice when the content behind a path changes.

        The steps reuse earlier work by content key instead.

        Args:
            task: The task to change.
            step: The step whose resources the task needs, or "" for a nested pipeline.
            use_gpu: Whether the task can use a GPU.

        Returns:
            The same task.
        """
        return task.set_caching_options(False)


class ClusterPlacement(LocalPlacement):
    """Configures tasks as pods.

    Args:
        cluster: The `[cluster]` table of the config.
    """

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster

    def configure_task(
        self, task: dsl.PipelineTask, step: str = "", use_gpu: bool = False
    ) -> dsl.PipelineTask:
        """Set a pod's image, resources, volume and secrets, and disable KFP's cache.

        Args:
            task: The task to change.
            step: The step whose resources the pod gets, or "" for a nested pipeline.
            use_gpu: Whether the pod gets a GPU, if the cluster has any.

        Returns:
            The same task.
        """
        if step:
            use_gpu = use_gpu and self._cluster.gpu.count > 0
            task.set_container_image(self._cluster.get_image("gpu" if use_gpu else "cpu"))
            self._set_resources(task, step)
            if use_gpu:
                self._request_gpu(task)
            self._set_access(task, step)
        return super().configure_task(task)

    def _set_resources(self, task: dsl.PipelineTask, step: str) -> None:
        from kfp import kubernetes

        cpu, memory, timeout_hours = self._cluster.get_resource_request(step)
        task.set_cpu_request(cpu).set_memory_request(memory).set_memory_limit(memory)
        # The libraries would otherwise start a thread for each of the node's cores.
        thread_count = max(round(_parse_cpu_quantity(cpu)), 1)
        for variable in "OMP_NUM_THREADS", "NUMBA_NUM_THREADS":
            task.set_env_variable(variable, str(thread_count))
        task.set_retry(self._cluster.retries, backoff_duration="60s", backoff_factor=2)
        kubernetes.set_timeout(task, round(3600 * timeout_hours))

    def _request_gpu(self, task: dsl.PipelineTask) -> None:
        from kfp import kubernetes

        gpu = self._cluster.gpu
        task.set_accelerator_type(gpu.resource).set_accelerator_limit(gpu.count)
        kubernetes.add_toleration(task, gpu.toleration, "Exists", effect="NoSchedule")
        for label, value in gpu.node_selector.items():
            kubernetes.add_node_selector(task, label, value)

    def _set_access(self, task: dsl.PipelineTask, step: str) -> None:
        """Give the pod access to the volume, Redis, the secrets and the Deployment."""
        from kfp import kubernetes

        cluster = self._cluster
        kubernetes.set_security_context(task, _POD_USER_ID, _POD_USER_ID, run_as_non_root=True)
        kubernetes.mount_pvc(task, cluster.volume, VOLUME_MOUNT_PATH)
        kubernetes.add_pod_label(task, "urbanlens/redis-client", "true")
        if cluster.pull_secrets:
            kubernetes.set_image_pull_secrets(task, cluster.pull_secrets)
        task.set_env_variable(ADDRESS_VARIABLE, cluster.redis)

        variable_by_key = {"redis-password": PASSWORD_VARIABLE}
        if step == "report":
            variable_by_key[WEBHOOK_KEY] = WEBHOOK_VARIABLE
        variable_by_key |= {key: key for key in cluster.secrets.get(cluster.secret, ())}
        # Without an optional key a pod still starts, and its step reports the unset variable.
        kubernetes.use_secret_as_env(task, cluster.secret, variable_by_key, optional=True)
        for secret_name, keys in cluster.secrets.items():
            if secret_name != cluster.secret:
                kubernetes.use_secret_as_env(task, secret_name, {key: key for key in keys})
        if step in _DEPLOYMENT_STEPS:
            task.set_env_variable(DEPLOYMENT_VARIABLE, f"{cluster.namespace}/{cluster.deployment}")


def _parse_cpu_quantity(quantity: str) -> float:
    """Convert a Kubernetes quantity such as "2" or "500m" to cores."""
    if quantity.endswith("m"):
        return float(quantity.removesuffix("m")) / 1000
    return float(quantity)
