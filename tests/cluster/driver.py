"""Execute a compiled pipeline in podman containers, as KFP's driver and launcher would.

KFP's DockerRunner treats a failed podman container as a success, so it is not used. A task gets
only what the compiled spec declares.
"""

import json
import re
import subprocess
import sys
import time

SECRETS = {"redis-password": "password", "api-keys": "key"}

_PODMAN_RUN = "podman run --rm --pull=never --network=host --cap-drop=all --http-proxy=false"
_PLACEHOLDERS = {
    "{{$.pipeline_job_uuid}}": "0b9c5a1e-containers",
    "{{$.pipeline_job_schedule_time_utc}}": "2026-05-01T03:00:00Z",
}


def build_podman_command(image, user_id, mounts, variables):
    """Return the command line that runs an image without privileges on the host's network."""
    options = [f"--volume={mount}" for mount in mounts]
    options += [f"--env={name}={value}" for name, value in variables.items()]
    return [*_PODMAN_RUN.split(), f"--user={user_id}", *options, image]


class Driver:
    """Runs the tasks of a compiled pipeline, one at a time.

    Args:
        spec: The compiled pipeline.
        volume: The directory that replaces the persistent volume.
        artifact_root: The directory for the tasks' outputs.
        account_directory: Holds the service account's token and CA certificate.
        api_port: The loopback port of the Kubernetes API server.
    """

    def __init__(self, spec, volume, artifact_root, account_directory, api_port):
        self._spec = spec
        self._volume = volume
        self._artifact_root = artifact_root
        self._account_directory = account_directory
        self._api_port = api_port
        self._container_count = 0

    def run_dag(self, component, inputs):
        """Run a component's tasks in dependency order, and return its outputs by name."""
        pending = {task.path[-1]: task for task in self._spec.list_children(component)}
        outputs_by_task = {}
        while pending:
            name = next(name for name, task in pending.items() if _is_ready(task, outputs_by_task))
            outputs_by_task[name] = self._run_task(pending.pop(name), inputs, outputs_by_task)
        return _collect_dag_outputs(component, outputs_by_task)

    def _run_task(self, task, parent_inputs, outputs_by_task):
        parameters = task.component.get("inputDefinitions", {}).get("parameters", {})
        inputs = {name: definition.get("defaultValue") for name, definition in parameters.items()}
        for sources in task.spec.get("inputs", {}).values():
            for name, source in sources.items():
                inputs[name] = _resolve_input(source, parent_inputs, outputs_by_task)
        if condition := task.spec.get("triggerPolicy", {}).get("condition"):
            negation, name = re.fullmatch(r"(!\()?.*\['(.*)'\] == true\)?", condition).groups()
            if inputs[name] == bool(negation):
                return {}
        if loop := task.spec.get("parameterIterator"):
            iterations = [
                self.run_dag(task.component, inputs | {loop["itemInput"]: item})
                for item in inputs[loop["items"]["inputParameter"]]
            ]
            return {name: [outputs[name] for outputs in iterations] for name in iterations[0]}
        if task.container:
            return self._run_container(task, inputs)
        return self.run_dag(task.component, inputs)

    def _run_container(self, task, inputs):
        self._container_count += 1
        directory = self._artifact_root / str(self._container_count)
        directory.mkdir()
        directory.chmod(0o777)
        definitions = task.component.get("outputDefinitions", {})
        artifacts = {
            name: {"name": name, "uri": str(directory / name), "type": definition["artifactType"]}
            for name, definition in definitions.get("artifacts", {}).items()
        }
        parameter_paths = {name: directory / name for name in definitions.get("parameters", {})}
        output_path = directory / "output.json"
        executor_input = {
            "inputs": _format_inputs(task, inputs),
            "outputs": {
                "parameters": {
                    name: {"outputFile": str(path)} for name, path in parameter_paths.items()
                },
                "artifacts": {name: {"artifacts": [value]} for name, value in artifacts.items()},
                "outputFile": str(output_path),
            },
        }
        command = self._build_container_command(task)
        for argument in task.container["command"] + task.container["args"]:
            command.append(json.dumps(executor_input) if argument == "{{$}}" else argument)
        start_time = time.monotonic()
        result = subprocess.run(command, capture_output=True, check=False)
        print(f"{task.name:<16} {time.monotonic() - start_time:5.1f} s", flush=True)
        if result.returncode:
            sys.exit((result.stdout + result.stderr).decode())
        values = json.loads(output_path.read_text()).get("parameterValues", {})
        for name in parameter_paths.keys() - values.keys():
            values[name] = json.loads(parameter_paths[name].read_text())
        return values | artifacts

    def _build_container_command(self, task):
        variables = {variable["name"]: variable["value"] for variable in task.container["env"]}
        for secret in task.kubernetes["secretAsEnv"]:
            for mapping in secret["keyToEnv"]:
                if mapping["secretKey"] in SECRETS:
                    variables[mapping["envVar"]] = SECRETS[mapping["secretKey"]]
        mounts = [f"{self._volume}:{mount['mountPath']}" for mount in task.kubernetes["pvcMount"]]
        # KFP's launcher would provide the artifacts, and the kubelet the service account.
        mounts.append(f"{self._artifact_root}:{self._artifact_root}")
        if "URBANLENS_DEPLOYMENT" in variables:
            mounts.append(f"{self._account_directory}:/run/secrets/kubernetes.io/serviceaccount")
            variables["KUBERNETES_SERVICE_HOST"] = "127.0.0.1"
            variables["KUBERNETES_SERVICE_PORT"] = self._api_port
        user_id = task.kubernetes["securityContext"]["runAsUser"]
        return build_podman_command(task.container["image"], user_id, mounts, variables)


def _is_ready(task, outputs_by_task):
    return outputs_by_task.keys() >= set(task.spec.get("dependentTasks", []))


def _get_output_key(selector):
    return selector.get("outputArtifactKey") or selector["outputParameterKey"]


def _resolve_input(source, parent_inputs, outputs_by_task):
    ((kind, reference),) = source.items()
    if kind.startswith("componentInput"):
        return parent_inputs[reference]
    if kind == "runtimeValue":
        return _PLACEHOLDERS.get(str(reference["constant"]), reference["constant"])
    if kind == "taskFinalStatus":
        return {"state": "SUCCEEDED", "error": {}}
    return outputs_by_task[reference["producerTask"]][_get_output_key(reference)]


def _format_inputs(task, inputs):
    """Return the `inputs` field of KFP's `ExecutorInput` message."""
    definitions = task.component["inputDefinitions"]
    artifacts = {
        name: {"artifacts": inputs[name] if "isArtifactList" in definition else [inputs[name]]}
        for name, definition in definitions.get("artifacts", {}).items()
    }
    parameters = {name: inputs[name] for name in definitions["parameters"]}
    return {"parameterValues": parameters, "artifacts": artifacts}


def _collect_dag_outputs(component, outputs_by_task):
    """Return a DAG's parameters and artifacts. A branch that was skipped contributes none."""
    dag_outputs = {}
    for sources in component["dag"].get("outputs", {}).values():
        for name, source in sources.items():
            selectors = source.get("artifactSelectors") or [source.get("valueFromParameter")]
            for selector in source.get("valueFromOneof", {}).get("parameterSelectors", selectors):
                task_outputs = outputs_by_task[selector["producerSubtask"]]
                key = _get_output_key(selector)
                if key in task_outputs:
                    dag_outputs[name] = task_outputs[key]
    return dag_outputs
