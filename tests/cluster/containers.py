"""Build the images, run each task of the compiled demo in a container, and query the service.

This is the program of `make test-containers`.
"""

import os
import shlex
import subprocess
import tempfile
import time
from pathlib import Path

import httpx
import yaml

from tests import daemons
from tests.changes import edit_config
from tests.cluster.driver import SECRETS, Driver, build_podman_command
from tests.cluster.namespace import Namespace
from tests.cluster.spec import Spec
from urbanlens import api
from urbanlens.config import Config
from urbanlens.features.imagery import encoder_store
from urbanlens.serving.launch import find_free_port
from urbanlens.serving.smoke import wait_until_ready
from urbanlens.workspace.store import Workspace

ROOT = Path(__file__).parents[2]


def build_images():
    """Build the CPU and serving images, with any options in `BUILD_OPTIONS`."""
    for target in "cpu", "serving":
        options = shlex.split(os.getenv("BUILD_OPTIONS", ""))
        options += [f"--target={target}", f"--tag=localhost/urbanlens-{target}:test"]
        subprocess.run(["podman", "build", *options, ROOT], check=True)


def prepare_volume(volume, redis_address):
    """Write the files that `urbanlens upload` would copy, and return the compiled pipeline."""
    cluster = f'registry = "localhost"\ntag = "test"\ngpu = false\nredis = "{redis_address}"'
    config = api.demo(volume)
    edit_config(volume, "[models.height]", f"[cluster]\n{cluster}\n[models.height]")
    for settings in Config.load(config).models.get_configured().values():
        for backbone in settings.backbones.values():
            encoder_store.fetch_encoder(Workspace.create(volume / "workspace"), backbone)
    api.compile(config, output=volume / "pipeline.yaml")
    subprocess.run(["chmod", "-R", "a+rwX", volume], check=True)
    return Spec((volume / "pipeline.yaml").read_text())


def run_pipeline(spec, volume, namespace):
    """Run the pipeline with its default parameters, as the pipeline's service account."""
    server = namespace.server
    artifact_root = server.directory / "artifacts"
    artifact_root.mkdir()
    account_directory = server.directory / "account"
    account_directory.mkdir()
    (account_directory / "token").write_text(namespace.create_token("urbanlens-pipeline"))
    certificate = (server.directory / "certs/apiserver.crt").read_text()
    (account_directory / "ca.crt").write_text(certificate)
    root = spec.pipeline["root"]
    parameters = root["inputDefinitions"]["parameters"]
    inputs = {name: definition["defaultValue"] for name, definition in parameters.items()}
    with namespace.simulate_ready_pods():
        Driver(spec, volume, artifact_root, account_directory, server.port).run_dag(root, inputs)


def assert_image_serves_release(volume, release, image, redis_variables):
    """Start the serving image with the Deployment's variables, and compare it with the export."""
    deployment = next(yaml.safe_load_all((ROOT / "k8s/base/service.yaml").read_text()))
    (container,) = deployment["spec"]["template"]["spec"]["containers"]
    api_key = SECRETS["api-keys"]
    values = redis_variables | {"URBANLENS_RELEASE": release, "URBANLENS_API_KEYS": api_key}
    variables = {variable["name"]: values[variable["name"]] for variable in container["env"]}
    port = find_free_port()
    command = build_podman_command(
        image, 10_001, [f"{volume}:/data:ro"], variables | {"PORT": port}
    )
    expected = api.predictions("height", volume)[:100]
    body = {"building_ids": list(expected["building_id"])}
    headers = {"Authorization": f"Bearer {api_key}"}
    with (
        subprocess.Popen(command) as server,
        httpx.Client(base_url=f"http://127.0.0.1:{port}", headers=headers, timeout=60) as client,
    ):
        try:
            wait_until_ready(client, server)
            for route in "/v1/height", "/v1/live/height":
                content = client.post(route, json=body).json()
                assert content["release"] == release
                assert [row["height_m"] for row in content["results"]] == list(expected["height_m"])
        finally:
            server.terminate()


def main():
    start_time = time.monotonic()
    build_images()
    build_seconds = time.monotonic() - start_time
    with (
        tempfile.TemporaryDirectory() as directory,
        daemons.start_redis(Path(directory), SECRETS["redis-password"]) as (_, redis_variables),
        daemons.ApiServer(Path(directory)).start() as server,
    ):
        namespace = Namespace(server, "kubeflow")
        volume = Path(directory, "volume")
        run_pipeline(prepare_volume(volume, redis_variables["URBANLENS_REDIS"]), volume, namespace)
        status = api.status(volume)
        release, image = namespace.get_pin()
        assert (status.last_run.status, status.month) == ("succeeded", "2026-05")
        assert status.release == release
        assert_image_serves_release(volume, release, image, redis_variables)
    run_seconds = time.monotonic() - start_time - build_seconds
    print(f"Passed: {build_seconds:.0f} s to build, and {run_seconds:.0f} s to run.")


if __name__ == "__main__":
    main()
