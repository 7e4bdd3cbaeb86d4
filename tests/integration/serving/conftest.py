import pytest

from tests.commands import serve_workspace


@pytest.fixture(scope="package")
def service(demo):
    """The demo's, with keys, and one origin allowed."""
    variables = {"URBANLENS_API_KEYS": "first, second", "URBANLENS_ORIGINS": "https://app.example"}
    with serve_workspace(demo[0], forked=False, **variables) as client:
        client.headers["Authorization"] = "Bearer second"
        yield client
