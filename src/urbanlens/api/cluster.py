"""Compile, submit and schedule the pipeline on a Kubeflow cluster."""

import subprocess
import tarfile
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from tempfile import TemporaryDirectory

from urbanlens import months
from urbanlens.api.outputs import replace_output, validate_output
from urbanlens.config import DEFAULT_CONFIG_NAME, Config, PhotoSource
from urbanlens.config.cluster import VOLUME_MOUNT_PATH
from urbanlens.config.secrets import has_credentials
from urbanlens.errors import InputError, UrbanlensError
from urbanlens.features.imagery import encoder_store
from urbanlens.io.files import open_local_files
from urbanlens.io.sidecars import add_sidecar_files
from urbanlens.pipelines import secrets
from urbanlens.pipelines.cluster import kubeflow
from urbanlens.pipelines.cluster.cron import convert_cron
from urbanlens.pipelines.cluster.doctor import Diagnosis, diagnose_cluster
from urbanlens.pipelines.cluster.kubectl import build_console_command
from urbanlens.workspace.runs import RetrainPolicy
from urbanlens.workspace.store import Workspace


def compile(config: str | Path = DEFAULT_CONFIG_NAME, *, output: str | Path) -> None:  # noqa: A001
    """Compile the pipeline to YAML. It embeds the config, with references in place of secrets.

    Args:
        config: The config file, or its directory.
        output: The .yaml or .yml file to create or replace.

    Raises:
        InputError: If `output` cannot be written, or the config has a path that pods cannot read.
    """
    validate_output(Path(output), [".yaml", ".yml"])
    with replace_output(Path(output)) as temporary_path:
        kubeflow.compile_pipeline(_load_cluster_config(config), temporary_path)


def submit(
    config: str | Path = DEFAULT_CONFIG_NAME,
    *,
    month: str | None = None,
    retrain: RetrainPolicy = "auto",
    allow_future: bool = False,
) -> str:
    """Start a run on the cluster, without waiting for it to finish.

    Args:
        config: The config file, or its directory.
        month: The run's month as YYYY-MM. By default, the current month in UTC.
        retrain: When to train: `auto`, `always` or `never`.
        allow_future: Whether `month` may be later than the current month.

    Returns:
        The id of the Kubeflow run.

    Raises:
        InputError: If `month` is invalid, or the config has a path that pods cannot read.
        UrbanlensError: If Kubeflow is unreachable or rejects the run.
    """
    parameters: dict[str, str | bool] = {"month": "", "retrain": retrain}
    if month:
        month = months.parse_month(month)
        months.check_not_future(month, allow_future)
        parameters["month"] = month
    if allow_future:
        parameters["allow_future"] = True
    return kubeflow.submit_run(_load_cluster_config(config), parameters)


def schedule(
    config: str | Path = DEFAULT_CONFIG_NAME, *, cron: str | None = None
) -> list[datetime]:
    """Create or replace the recurring run on the cluster.

    Args:
        config: The config file, or its directory.
        cron: A cron expression in UTC. By default, the setting `cluster.cron`.

    Returns:
        The start times of the next three runs, in UTC.

    Raises:
        InputError: If `cron` is invalid, or the config has a path that pods cannot read.
        UrbanlensError: If Kubeflow is unreachable or rejects the schedule.
    """
    settings = _load_cluster_config(config)
    expression, next_times = convert_cron(cron or settings.cluster.cron)
    kubeflow.schedule_runs(settings, expression)
    return next_times


def doctor(config: str | Path = DEFAULT_CONFIG_NAME) -> list[Diagnosis]:
    """Check that the cluster has the resources and permissions that the pipeline needs.

    Args:
        config: The config file, or its directory.

    Returns:
        The result of each check. A failed check does not raise an exception.
    """
    return diagnose_cluster(Config.load(config))


def list_secret_keys(config: str | Path = DEFAULT_CONFIG_NAME) -> list[secrets.SecretKey]:
    """List the keys of Kubernetes Secrets from which pods get the config's secrets.

    Args:
        config: The config file, or its directory.

    Returns:
        The Secret, the key and a description of each. The values are not included.
    """
    return secrets.list_secret_keys(Config.load(config))


def upload(config: str | Path = DEFAULT_CONFIG_NAME) -> int:
    """Copy the config's local files and its backbones' weights to the cluster's volume.

    Args:
        config: The config file, or its directory.

    Returns:
        The number of files that were copied.

    Raises:
        InputError: If a file is outside the config's directory.
        UrbanlensError: If `kubectl` fails.
    """
    settings = Config.load(config)
    config_path = Path(config).absolute()
    config_directory = config_path if config_path.is_dir() else config_path.parent
    archive_names = {
        file: file.relative_to(config_directory)
        for file in _list_files_to_upload(settings, config_directory)
    }
    with TemporaryDirectory() as staging_directory:
        workspace = Workspace.create(Path(staging_directory, "workspace"))
        for model in settings.models.get_configured().values():
            if not model.base:
                for backbone in model.backbones.values():
                    encoder_store.fetch_encoder(workspace, backbone)
        for file in workspace.root.glob("encoders/*/*"):
            archive_names[file] = file.relative_to(staging_directory)
        _copy_to_volume(settings, archive_names)
    return len(archive_names)


def _copy_to_volume(settings: Config, archive_names: dict[Path, Path]) -> None:
    """Stream a tar archive to the console pod. Each value is a path relative to the volume."""
    command = build_console_command(
        settings.cluster, "tar", "--extract", "--file=-", f"--directory={VOLUME_MOUNT_PATH}"
    )
    with (
        suppress(BrokenPipeError),
        subprocess.Popen(command, stdin=subprocess.PIPE) as process,
        tarfile.open(fileobj=process.stdin, mode="w|", dereference=True) as archive,
    ):
        for file, name in archive_names.items():
            archive.add(file, name)
    if process.returncode:
        raise UrbanlensError("The files could not be copied. See the output of kubectl above.")


def _load_cluster_config(config: str | Path) -> Config:
    """Load the config with its paths on the volume, and check that pods can use it."""
    settings = Config.load(config, on_cluster=True)
    settings.models.check_not_empty()
    if has_credentials(settings.cluster.redis):
        raise InputError(
            "cluster.redis must be host:port, without credentials. Store the password as the key "
            f"redis-password of the Secret {settings.cluster.secret}."
        )
    for path in _list_local_paths(settings):
        if not Path(path).is_relative_to(VOLUME_MOUNT_PATH):
            raise InputError(
                f"{path}: pods cannot see this. Use a URL, or a path within the config's "
                "directory, which `urbanlens upload` copies to the volume."
            )
    return settings


def _list_local_paths(settings: Config) -> list[str]:
    """List the paths of the sources and of the backbones' weights, excluding URLs."""
    paths: list[str] = []
    for region in settings.regions:
        for source in settings.get_sources(region).values():
            paths += source.paths
    for model in settings.models.get_configured().values():
        paths += [backbone.weights for backbone in model.backbones.values() if backbone.weights]
    return [path for path in paths if "://" not in path]


def _list_files_to_upload(settings: Config, config_directory: Path) -> list[Path]:
    """List the local files with their sidecars and photos, excluding paths on the volume."""
    from urbanlens.sources.photos import list_photos

    paths = [
        path
        for path in _list_local_paths(settings)
        if not Path(path).is_relative_to(VOLUME_MOUNT_PATH)
        or config_directory.is_relative_to(VOLUME_MOUNT_PATH)
    ]
    with open_local_files(*paths) as source_files:
        files = add_sidecar_files(source_files)
    for region in settings.regions.values():
        if isinstance(region.photos, PhotoSource) and region.photos.path in paths:
            with open_local_files(region.photos.path) as source_files:
                files += filter(Path.is_file, list_photos(source_files, region.photos)["path"])
    for file in files:
        is_inside = file.is_relative_to(config_directory)
        if not is_inside or ".." in file.relative_to(config_directory).parts:
            raise InputError(f"{file}: only files within the config's directory can be copied.")
    return files
