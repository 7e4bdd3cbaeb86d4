"""Run `python -m MODULE` in a fork of a process that has already imported the heavy libraries.

Imports take most of the CPU time of a small run, because KFP starts an interpreter for each task.
A client stands in for that interpreter. The forked process takes the client's arguments,
environment, working directory, file descriptors and process group, receives its SIGINT and SIGTERM,
and is killed if the client dies. It does not run `atexit` handlers.

This file is also executed as the client, without `site`, so it imports only the standard library.
"""

import gc
import importlib
import marshal
import os
import runpy
import select
import signal
import socket
import sys

EXECUTOR_MODULE = "kfp.dsl.executor_main"

_DESCRIPTOR_LIMIT = 64  # A client passes on its inherited file descriptors below this number.

_INTERPRETER_SCRIPT = """#!/bin/sh
if [ -S {socket_path} ] && [ "$2" = {module} ]; then
    shift
    exec {python} -I -S {client} connect {socket_path} "$@"
fi
exec {python} -P "$@"
"""


def redirect_task_interpreter(directory: str, preloaded_modules: list[str]) -> None:
    """Make KFP's subprocess runner start its tasks through a fork server.

    The runner has no setting for the interpreter: it substitutes `sys.executable`, unquoted, for
    every "python3" in a task's command and arguments. So `sys.executable` is set to "python3",
    which leaves users' paths unchanged, and a script of that name is put first on `PATH`.

    A task that starts before the server has finished its imports runs in a new interpreter. So does
    every task on a platform other than Linux, where system libraries do not survive a fork. The
    server exits when this process does.

    Args:
        directory: A private directory for the script and the socket.
        preloaded_modules: The modules that the server imports before it accepts a task.
    """
    import shlex
    import subprocess
    from pathlib import Path

    script_path = Path(directory, "python3")
    socket_path = str(Path(directory, "forks"))
    script = _INTERPRETER_SCRIPT.format(
        python=shlex.quote(sys.executable),
        client=shlex.quote(__file__),
        socket_path=shlex.quote(socket_path),
        module=EXECUTOR_MODULE,
    )
    script_path.write_text(script)
    script_path.chmod(0o700)
    os.environ["PATH"] = os.pathsep.join([directory, os.environ.get("PATH", os.defpath)])
    if sys.platform == "linux":
        command = [sys.executable, "-P", "-u", "-m", __name__, "serve", socket_path]
        read_descriptor, _ = os.pipe()  # The write end stays open until this process exits.
        subprocess.Popen(
            [*command, "kfp.dsl.executor", *preloaded_modules],
            stdin=read_descriptor,
            env=os.environ | {"_KFP_RUNTIME": "true"},  # As in the command that KFP compiles.
        )
        os.close(read_descriptor)
    sys.executable = script_path.name


def serve_forks(socket_path: str, preloaded_modules: list[str]) -> None:
    """Import the modules, then fork a process for each client until stdin is closed.

    Args:
        socket_path: The Unix socket to listen on. It exists only once clients can connect.
        preloaded_modules: The names of the modules to import.
    """
    # Occupy the low descriptors, so that those of a client never replace one that is in use.
    placeholders = [os.open(os.devnull, os.O_RDONLY) for _ in range(_DESCRIPTOR_LIMIT)]
    gc.disable()
    for module in preloaded_modules:
        importlib.import_module(module)
    gc.freeze()  # A collection in a fork would otherwise copy every page of the server.
    gc.enable()

    signal.signal(signal.SIGCHLD, _reap_children)
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(f"{socket_path}~")
        listener.listen()
        os.rename(f"{socket_path}~", socket_path)  # noqa: PTH104
        while sys.stdin not in select.select([listener, sys.stdin], [], [])[0]:
            with listener.accept()[0] as connection:
                if os.fork() == 0:
                    try:
                        listener.close()
                        _handle_client(connection, placeholders)
                    finally:
                        os._exit(0)


def run_in_fork(socket_path: str, arguments: list[str]) -> int:
    """Run a module in a process that the server forks, and wait for it to exit.

    Args:
        socket_path: The server's Unix socket.
        arguments: The module's name, followed by its command-line arguments.

    Returns:
        The exit status of the module, or 1 if a signal killed it.
    """
    descriptors = [number for number in range(_DESCRIPTOR_LIMIT) if _is_inherited(number)]
    request = (arguments, dict(os.environ), os.getcwd(), os.getpgrp(), descriptors)  # noqa: PTH109
    with socket.socket(socket.AF_UNIX) as connection, connection.makefile("rb") as replies:
        connection.connect(socket_path)
        socket.send_fds(connection, [b"\0"], descriptors)
        connection.sendall(marshal.dumps(request))
        pid = int(replies.readline())
        for signal_number in signal.SIGINT, signal.SIGTERM:
            signal.signal(signal_number, lambda number, _: os.kill(pid, number))
        return int(replies.read() or 1)


def _is_inherited(descriptor: int) -> bool:
    try:
        return os.get_inheritable(descriptor)
    except OSError:
        return False


def _reap_children(*_: object) -> None:
    from contextlib import suppress

    with suppress(ChildProcessError):
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass


def _handle_client(connection: socket.socket, placeholders: list[int]) -> None:
    """In the forked process, take over the client's state and run the module that it names."""
    import tempfile
    from threading import Thread

    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    _, received_descriptors, _, _ = socket.recv_fds(connection, 1, _DESCRIPTOR_LIMIT)
    with connection.makefile("rb") as stream:
        arguments, environment, directory, process_group, descriptors = marshal.load(stream)
    for placeholder in placeholders:
        os.close(placeholder)
    for received, descriptor in zip(received_descriptors, descriptors, strict=True):
        os.dup2(received, descriptor)
        os.close(received)
    try:
        os.setpgid(0, process_group)
    except PermissionError:  # The client is in another session.
        os.setsid()
    os.chdir(directory)
    os.environ.clear()
    os.environ.update(environment)
    tempfile.tempdir = None  # It caches TMPDIR.

    connection.sendall(b"%d\n" % os.getpid())
    Thread(target=_exit_with_client, args=[connection], daemon=True).start()
    exit_status = _run_module(arguments)
    sys.stdout.flush()
    sys.stderr.flush()
    connection.sendall(b"%d" % exit_status)


def _exit_with_client(connection: socket.socket) -> None:
    try:
        connection.recv(1)
    finally:
        os._exit(1)


def _run_module(arguments: list[str]) -> int:
    """Run a module as `python -m` does, and return its exit status."""
    sys.argv[:] = arguments
    try:
        runpy.run_module(arguments[0], run_name="__main__", alter_sys=True)
    except SystemExit as error:
        if error.code is None or isinstance(error.code, int):
            return error.code or 0
        print(error.code, file=sys.stderr)
        return 1
    except BaseException as error:
        sys.excepthook(type(error), error, error.__traceback__)
        return 1
    return 0


if __name__ == "__main__":
    if sys.argv[1] == "serve":
        serve_forks(sys.argv[2], sys.argv[3:])
    else:
        sys.exit(run_in_fork(sys.argv[2], sys.argv[3:]))
