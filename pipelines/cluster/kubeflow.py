"""Compile the pipeline for a cluster, and submit it to the Kubeflow Pipelines API."""

import json
import os
import warnings
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, redirect_stdout
from io import StringIO
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import kfp
from kfp_server_api import ApiException
from urllib3.exceptions import HTTPError

from urbanlens.config import Cluster, Config
from urbanlens.config.secrets import expand_references
from urbanlens.errors import UrbanlensError
from urbanlens.pipelines.monthly import build_cluster_pipeline
from urbanlens.pipelines.secrets import declare_secret_keys
from urbanlens.redaction import redact_secrets

TOKEN_VARIABLE = "URBANLENS_KFP_TOKEN"
COOKIES_VARIABLE = "URBANLENS_KFP_COOKIES"

_HEALTH_TIMEOUT_SECONDS = 30
_PAGE_SIZE = 100


class _Client(kfp.Client):  # type: ignore[misc]
    """KFP's client, with a health check that fails at once and no stored default namespace.

    `healthzs` is the client's attribute for the generated `kfp_server_api.HealthzServiceApi`. The
    keyword arguments with a leading underscore are that API's documented request options.
    """

    user_namespace: str | None = None

    def get_kfp_healthz(self) -> Any:
        """Request the health once. The base class retries for 25 s, and then hides the cause."""
        return self.healthzs.healthz_service_get_healthz(_request_timeout=_HEALTH_TIMEOUT_SECONDS)

    def get_raw_health(self) -> dict[str, Any]:
        """Return the health response as JSON, because the generated model drops the version."""
        response = self.healthzs.healthz_service_get_healthz(
            _preload_content=False, _request_timeout=_HEALTH_TIMEOUT_SECONDS
        )
        return dict(json.loads(response.data))

    def get_user_namespace(self) -> str | None:
        """Return the namespace to send with requests, ignoring KFP's context file."""
        return self.user_namespace


def compile_pipeline(config: Config, path: Path) -> None:
    """Compile the cluster pipeline.

    Args:
        config: The config, with paths on the cluster's volume.
        path: The YAML file to write.
    """
    # KFP calls `inspect.stack` for each setting of each pod. Under `python -m`, that searches all
    # loaded modules for runpy's frames, which takes seconds. A new thread has no such frames.
    with ThreadPoolExecutor(1) as executor:
        pipeline = executor.submit(build_cluster_pipeline, declare_secret_keys(config)).result()
    kfp.compiler.Compiler().compile(pipeline, str(path))


def submit_run(config: Config, parameters: dict[str, str | bool]) -> str:
    """Start one run on the cluster.

    Args:
        config: The config, with paths on the cluster's volume.
        parameters: Values for the pipeline's parameters.

    Returns:
        The id of the run.

    Raises:
        UrbanlensError: If the API is unreachable or rejects a request.
    """
    with _prepare_job(config) as (client, job):
        return str(client.run_pipeline(**job, params=parameters).run_id)


def schedule_runs(config: Config, cron: str) -> str:
    """Create the recurring run, and delete earlier ones of the same name.

    The API cannot update a recurring run, and names are not unique. The new one is created first,
    so that a failure never leaves the pipeline unscheduled.

    Args:
        config: The config, with paths on the cluster's volume.
        cron: A six-field expression from `convert_cron`.

    Returns:
        The id of the recurring run.

    Raises:
        UrbanlensError: If the API is unreachable or rejects a request.
    """
    with _prepare_job(config) as (client, job):
        previous_ids = [
            recurring_run.recurring_run_id
            for recurring_run in _iterate_recurring_runs(client, job["experiment_id"])
            if recurring_run.display_name == job["job_name"]
        ]
        created = client.create_recurring_run(
            **job, cron_expression=cron, max_concurrency="1", no_catchup=True
        )
        for previous_id in previous_ids:
            client.delete_recurring_run(previous_id)
        return str(created.recurring_run_id)


def get_health(cluster: Cluster) -> dict[str, Any]:
    """Request the API server's health.

    Args:
        cluster: Says how to reach the server.

    Returns:
        The response's JSON, which may have `multi_user` and the version as `tag_name`.

    Raises:
        UrbanlensError: If the API is unreachable or rejects the request.
    """
    with _open_client(cluster) as client:
        return client.get_raw_health()


@contextmanager
def _open_client(cluster: Cluster) -> Iterator[_Client]:
    """Yield a client that prints nothing, and convert its errors to `UrbanlensError`."""
    try:
        with warnings.catch_warnings(action="ignore"), redirect_stdout(StringIO()):
            yield _Client(
                host=cluster.host and expand_references(cluster.host),
                namespace=cluster.namespace,
                kube_context=cluster.context,
                existing_token=os.getenv(TOKEN_VARIABLE),
                cookies=os.getenv(COOKIES_VARIABLE),
            )
    except ApiException as error:
        body = redact_secrets(str(error.body))[:300]
        message = f"Kubeflow answered {error.status} {error.reason}: {body}"
        if error.status in (401, 403):
            message += f" Set {TOKEN_VARIABLE} or {COOKIES_VARIABLE}."
        # The client's error contains the response's headers, with any cookie, so it is not chained.
        raise UrbanlensError(message) from None
    except HTTPError:
        raise UrbanlensError(
            "Kubeflow Pipelines cannot be reached. Set host under [cluster], or use a kubeconfig."
        ) from None


@contextmanager
def _prepare_job(config: Config) -> Iterator[tuple[_Client, dict[str, Any]]]:
    """Yield a client, and the arguments that a single run and a recurring run share."""
    cluster = config.cluster
    with TemporaryDirectory() as directory, _open_client(cluster) as client:
        # A multi-user installation requires a namespace, and a single-user one rejects it.
        if client.get_raw_health().get("multi_user"):
            client.user_namespace = cluster.namespace
        package_path = Path(directory, "pipeline.yaml")
        compile_pipeline(config, package_path)
        job = {
            "experiment_id": client.create_experiment(cluster.deployment).experiment_id,
            "job_name": cluster.deployment,
            "pipeline_package_path": str(package_path),
            "service_account": cluster.service_account,
        }
        yield client, job


def _iterate_recurring_runs(client: _Client, experiment_id: str) -> Iterator[Any]:
    page_token = ""
    while True:
        page = client.list_recurring_runs(page_token, _PAGE_SIZE, experiment_id=experiment_id)
        yield from page.recurring_runs or []
        page_token = page.next_page_token
        if not page_token:
            return
