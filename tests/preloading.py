"""The process of the test session's fork server; see tests/forking.py."""

import os
import sys
import warnings
from importlib.util import find_spec
from pathlib import Path

import psutil

from tests.forking import CLIENT_PID_VARIABLE
from urbanlens.pipelines.local.fork_server import serve_forks

LIBRARIES = [
    "aiohttp",
    "bentoml",
    "circus.arbiter",
    "fastapi",
    "feast.infra.offline_stores.duckdb",
    "feast.infra.online_stores.sqlite",
    "great_expectations",
    "ibis.backends.duckdb",
    "kfp.dsl.executor",
    "kfp.local",
    "matplotlib.backends.backend_agg",
    "matplotlib.backends.backend_svg",
    "pyogrio",
    "uvicorn",
    "xgboost",
]
PACKAGES = ["urbanlens", "urbanlens.components", "urbanlens.feature_repo", "urbanlens.pipelines"]
# The service's modules read the environment when they are imported, so it is not in PACKAGES.
SERVING_MODULES = ["urbanlens.serving.smoke", "urbanlens.serving.inference"]


def list_modules(package):
    """Return the names of all modules under a package's directory, except for `__main__`."""
    directory = Path(find_spec(package).origin).parent
    paths = sorted(path for path in directory.rglob("*.py") if not path.stem.startswith("__"))
    return [
        ".".join([package, *path.relative_to(directory).with_suffix("").parts]) for path in paths
    ]


def get_client_parent_pid():
    """Return the pid of the process that asked for this fork, which the service watches."""
    return psutil.Process(int(os.environ[CLIENT_PID_VARIABLE])).ppid()


def main(script_path, socket_path):
    sys.executable = script_path
    os.getppid = get_client_parent_pid
    warnings.filterwarnings("ignore", ".* found in sys.modules after import", RuntimeWarning)
    modules = [module for package in PACKAGES for module in list_modules(package)]
    serve_forks(socket_path, [*LIBRARIES, *modules, *SERVING_MODULES])


if __name__ == "__main__":
    main(*sys.argv[1:])
