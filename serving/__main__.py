"""Entry point of the serving image. It is configured through `ServiceSettings`."""

import signal
import sys

from urbanlens.errors import UrbanlensError
from urbanlens.serving.launch import start_service
from urbanlens.serving.settings import ServiceSettings


def main() -> None:
    """Serve on all interfaces until the service exits or the process receives SIGTERM."""
    # SystemExit unwinds `start_service`, which shuts the service down gracefully.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    settings = ServiceSettings()
    try:
        with start_service(settings.open_workspace().root, "0.0.0.0", int(settings.port)) as server:
            sys.exit(server.wait())
    except UrbanlensError as error:
        sys.exit(f"Error: {error}")


if __name__ == "__main__":
    main()
