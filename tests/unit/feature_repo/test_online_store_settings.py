import traceback

import pytest

from urbanlens.errors import InputError
from urbanlens.feature_repo.settings import OnlineStoreSettings


@pytest.mark.parametrize(
    ("address", "expected"),
    [("cache.example", ("cache.example", 6379)), ("127.0.0.1:7000", ("127.0.0.1", 7000))],
)
def test_online_store_settings_valid_address_is_parsed(monkeypatch, address, expected):
    monkeypatch.setenv("URBANLENS_REDIS", address)
    settings = OnlineStoreSettings()
    assert (settings.redis_host, settings.redis_port) == expected


@pytest.mark.parametrize(
    "address",
    [
        "redis://:hunter2@cache.example:6379",
        "hunter2@cache.example",
        "cache.example:6379,password=hunter2",
        "cache.example:hunter2",
        "hunter2:0",
        "hunter2:65536",
    ],
)
def test_online_store_settings_malformed_address_is_rejected_without_its_value(
    monkeypatch, address
):
    monkeypatch.setenv("URBANLENS_REDIS", address)
    with pytest.raises(InputError, match="URBANLENS_REDIS must be") as raised:
        OnlineStoreSettings()
    assert "hunter2" not in "".join(traceback.format_exception(raised.value))
