"""The HTTP routes. `urbanlens.serving.app` lists the state that they share."""

from fastapi import Request

from urbanlens.serving.release_watcher import LoadedRelease


def get_loaded_release(request: Request) -> LoadedRelease:
    """Return the release that serves `request`, or raise `UnavailableError` if there is none."""
    loaded: LoadedRelease = request.app.state.releases.require_release()
    return loaded
