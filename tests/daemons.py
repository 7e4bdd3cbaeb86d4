"""Start real Redis, S3 and Kubernetes API servers on the loopback address."""

import json
import socket
import subprocess
import time
from contextlib import contextmanager

from tests.programs import find_program
from urbanlens.serving.launch import find_free_port


def wait_until(condition, timeout_seconds=90):
    """Poll `condition()` until it is true, and fail the test after the timeout."""
    deadline = time.monotonic() + timeout_seconds
    while not condition():
        assert time.monotonic() < deadline, f"The condition was false for {timeout_seconds} s."
        time.sleep(0.05)


def is_listening(port):
    """Return whether a server accepts connections on a loopback port."""
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def start_daemon(directory, port, program, *arguments):
    """Run a program in `directory`, and yield its process once it listens on `port`."""
    command = [find_program(program), *arguments]
    with (
        (directory / f"{program}.log").open("w") as log,
        subprocess.Popen(command, cwd=directory, stdout=log, stderr=log) as process,
    ):
        try:
            wait_until(lambda: is_listening(port))
            yield process
        finally:
            process.kill()


@contextmanager
def start_redis(directory, password='with, "odd" = characters'):
    """Yield a Redis process, and the environment variables that select it."""
    port = find_free_port()
    options = ["--bind", "127.0.0.1", "--port", str(port), "--requirepass", password]
    variables = {"URBANLENS_REDIS": f"127.0.0.1:{port}", "URBANLENS_REDIS_PASSWORD": password}
    with start_daemon(directory, port, "redis-server", *options) as process:
        yield process, variables


@contextmanager
def start_s3(directory):
    """Run SeaweedFS, and yield the environment variables that select its S3 endpoint."""
    ports = {service: find_free_port() for service in ("master", "volume", "filer", "s3")}
    options = ["-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-dir=.", "-s3", "-s3.config=s3.json"]
    options += ["-master.volumeSizeLimitMB=16", "-master.telemetry=false"]
    for service, port in ports.items():
        options += [f"-{service}.port={port}", f"-{service}.port.grpc={find_free_port()}"]
    credentials = {"accessKey": "test", "secretKey": "secret"}
    identity = {"name": "test", "credentials": [credentials], "actions": ["Admin"]}
    (directory / "s3.json").write_text(json.dumps({"identities": [identity]}))
    with start_daemon(directory, ports["s3"], "weed", "server", *options):
        yield {
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{ports['s3']}",
            "AWS_ACCESS_KEY_ID": "test",
            "AWS_SECRET_ACCESS_KEY": "secret",
        }


class ApiServer:
    """Kubernetes without nodes or controllers. It validates and stores objects, and runs no pod.

    Attributes:
        directory: Holds the server's data, certificates and logs.
        port: The HTTPS port.
        admin_kubeconfig: The path of a kubeconfig with every permission.
    """

    def __init__(self, directory):
        self.directory = directory
        self.port = find_free_port()
        self.admin_kubeconfig = self.write_kubeconfig("admin", "admin")

    def write_kubeconfig(self, user, token):
        """Write a kubeconfig that authenticates with `token`, and return its path."""
        cluster = {
            "server": f"https://127.0.0.1:{self.port}",
            "certificate-authority": str(self.directory / "certs/apiserver.crt"),
        }
        config = {
            "current-context": "test",
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": user}}],
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": user, "user": {"token": token}}],
        }
        path = self.directory / f"{user}.kubeconfig"
        path.write_text(json.dumps(config))
        return str(path)

    def run_kubectl(self, *arguments, check=True, **options):
        """Run kubectl as the administrator, and return the completed process."""
        command = [find_program("kubectl"), f"--kubeconfig={self.admin_kubeconfig}", *arguments]
        result = subprocess.run(command, capture_output=True, text=True, check=False, **options)
        if check:
            assert result.returncode == 0, result.stderr
        return result

    @contextmanager
    def start(self):
        """Run etcd and kube-apiserver, and yield this object once they are ready."""
        etcd_port = find_free_port()
        etcd_url = f"http://127.0.0.1:{etcd_port}"
        (self.directory / "tokens.csv").write_text("admin,admin,1,system:masters\n")
        key_path = self.directory / "sa.key"
        subprocess.run([find_program("openssl"), "genrsa", "-out", key_path], check=True)
        etcd_options = [
            f"--listen-client-urls={etcd_url}",
            f"--advertise-client-urls={etcd_url}",
            f"--listen-peer-urls=http://127.0.0.1:{find_free_port()}",
            "--unsafe-no-fsync",
        ]
        server_options = [
            f"--etcd-servers={etcd_url}",
            f"--secure-port={self.port}",
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            "--cert-dir=certs",
            "--token-auth-file=tokens.csv",
            "--authorization-mode=RBAC",
            "--service-cluster-ip-range=10.96.0.0/24",
            "--service-account-key-file=sa.key",
            "--service-account-signing-key-file=sa.key",
            "--service-account-issuer=https://127.0.0.1",
        ]
        with (
            start_daemon(self.directory, etcd_port, "etcd", *etcd_options),
            start_daemon(self.directory, self.port, "kube-apiserver", *server_options),
        ):
            wait_until(self._is_ready)
            yield self

    def _is_ready(self):
        return self.run_kubectl("get", "--raw=/readyz", check=False).returncode == 0
