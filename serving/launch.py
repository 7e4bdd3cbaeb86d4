"""Start the service as a child process."""

import ipaddress
import os
import socket
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from urbanlens.errors import InputError
from urbanlens.feature_repo.settings import OnlineStoreSettings
from urbanlens.serving import supervisor
from urbanlens.serving.settings import API_KEYS_VARIABLE, WORKSPACE_VARIABLE, ServiceSettings

_SERVICE_REFERENCE = "urbanlens.serving.service:Urbanlens"

# By default glibc keeps the large blocks that each thread has freed, which adds up to 0.5 GB.
_MALLOC_VARIABLES = {
    "MALLOC_ARENA_MAX": "2",
    "MALLOC_MMAP_THRESHOLD_": str(12 << 20),
    "MALLOC_TRIM_THRESHOLD_": str(32 << 20),
}


@contextmanager
def start_service(
    workspace: Path, host: str, port: int, **variables: str
) -> Iterator["subprocess.Popen[bytes]"]:
    """Run `bentoml serve` until the context exits or this process ends.

    Args:
        workspace: The directory of the workspace to serve.
        host: The name or address to listen on.
        port: The TCP port to listen on.
        **variables: Environment variables that override this process's in the service.

    Yields:
        The service's process, which may not be ready for requests yet.

    Raises:
        InputError: If the address cannot be bound, if it is not a loopback address and no API key
            is set, or if the online store's address is malformed.
    """
    address = _resolve_listen_address(host, port)
    OnlineStoreSettings()  # A malformed address must fail now, not at the first live request.
    command = [sys.executable, "-m", supervisor.__name__, "serve", _SERVICE_REFERENCE]
    command += [f"--host={address}", f"--port={port}"]
    with TemporaryDirectory() as bentoml_home:
        environment = {
            **_MALLOC_VARIABLES,
            **os.environ,
            **variables,
            WORKSPACE_VARIABLE: str(workspace.resolve()),
            "BENTOML_HOME": bentoml_home,
            supervisor.LAUNCHER_PID_VARIABLE: str(os.getpid()),
        }
        with subprocess.Popen(command, cwd=bentoml_home, env=environment) as server:
            try:
                yield server
            finally:
                server.terminate()
                server.wait()  # `Popen.__exit__` does not wait after a KeyboardInterrupt.


def find_free_port() -> int:
    """Return a TCP port that is currently unused on the loopback interface."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


def _resolve_listen_address(host: str, port: int) -> str:
    """Return the IP address of `host`, after checking that binding it is possible and safe."""
    try:
        family, *_, socket_address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        address = str(socket_address[0])
        if not ipaddress.ip_address(address).is_loopback and not ServiceSettings().api_keys:
            raise InputError(
                f"{host} would open the service to other machines, with no API key. Set "
                f"{API_KEYS_VARIABLE}, or serve on 127.0.0.1."
            )
        socket.create_server((address, port), family=family).close()
    except OSError as error:
        raise InputError(
            f"Cannot listen on {host}:{port}: {error.strerror}. Choose another --host or --port."
        ) from error
    return address
