"""Point the service's Deployment at a release, and wait until its pods serve it."""

import os
import time
from typing import Any, NamedTuple

from kubernetes import client, config
from urllib3.exceptions import HTTPError

from urbanlens.errors import UrbanlensError

ANNOTATION = "urbanlens/release"
"""The annotation of the pod template that names the release. The manifests do not set it, so
applying them again preserves it."""
_CONTAINER_NAME = "service"


class Pin(NamedTuple):
    """The release id and the container image in the Deployment's pod template."""

    release: str | None
    image: str


class Rollout:
    """A client that updates the service's Deployment.

    Args:
        deployment: The Deployment, as `namespace/name`.
        timeout_seconds: The maximum time to wait for new pods to become ready.
    """

    def __init__(self, deployment: str, timeout_seconds: float) -> None:
        self._namespace, _, self._name = deployment.partition("/")
        self._timeout_seconds = timeout_seconds
        client_configuration = client.Configuration()
        if "KUBERNETES_SERVICE_HOST" in os.environ:
            config.load_incluster_config(client_configuration)
        else:
            config.load_kube_config(
                os.getenv("KUBECONFIG"), client_configuration=client_configuration
            )
        self._api = client.AppsV1Api(client.ApiClient(client_configuration))

    def get_pin(self) -> Pin:
        """Read the release and the image from the pod template."""
        template = self._call_api(self._api.read_namespaced_deployment).spec.template
        images = {container.name: container.image for container in template.spec.containers}
        return Pin((template.metadata.annotations or {}).get(ANNOTATION), images[_CONTAINER_NAME])

    def move_to(self, pin: Pin) -> None:
        """Set `pin` and wait until all pods are ready. On failure, restore the previous template.

        Raises:
            UrbanlensError: The pods were not ready within the timeout, or an API request failed.
        """
        previous = self.get_pin()
        self.set_pin(pin)
        try:
            self._wait_until_ready(pin)
        except BaseException:
            self.set_pin(previous)
            raise

    def set_pin(self, pin: Pin) -> None:
        """Patch the pod template with `pin`, without waiting for the pods."""
        template = {
            "metadata": {"annotations": {ANNOTATION: pin.release}},
            "spec": {"containers": [{"name": _CONTAINER_NAME, "image": pin.image}]},
        }
        self._call_api(self._api.patch_namespaced_deployment, {"spec": {"template": template}})

    def _wait_until_ready(self, pin: Pin) -> None:
        deadline = time.monotonic() + self._timeout_seconds
        while True:
            deployment = self._call_api(self._api.read_namespaced_deployment)
            status = deployment.status
            counts = status.replicas, status.updated_replicas, status.available_replicas
            is_observed = (status.observed_generation or 0) >= deployment.metadata.generation
            if is_observed and {count or 0 for count in counts} == {deployment.spec.replicas}:
                return
            if time.monotonic() > deadline:
                raise UrbanlensError(
                    f"Release {pin.release} was not put in service: the pods of {self._name} were "
                    f"not ready after {self._timeout_seconds:g} s, so the previous ones are back. "
                    f"Check that {pin.image} can be pulled, and see the Deployment's events."
                )
            time.sleep(min(2, self._timeout_seconds / 20))

    def _call_api(self, method: Any, *body: object) -> Any:
        description = f"the Deployment {self._namespace}/{self._name}"
        try:
            return method(self._name, self._namespace, *body, _request_timeout=30)
        except client.ApiException as error:
            remedy = (
                "Its service account needs the Role in k8s/base."
                if error.status == 403
                else "Apply the manifests in k8s, and run `urbanlens doctor`."
            )
            raise UrbanlensError(
                f"This pod cannot update {description}: {error.reason}. {remedy}"
            ) from error
        except HTTPError as error:
            raise UrbanlensError(
                f"The API server did not respond to a request for {description}."
            ) from error
