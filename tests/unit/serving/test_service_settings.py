from urbanlens.serving.settings import ServiceSettings


def test_service_settings_comma_separated_keys_are_split_and_stripped(monkeypatch):
    monkeypatch.setenv("URBANLENS_API_KEYS", " first, 123,,")
    assert ServiceSettings().api_keys == ["first", "123"]


def test_service_settings_origin_with_trailing_slash_is_normalised(monkeypatch):
    monkeypatch.setenv("URBANLENS_ORIGINS", "https://app.example/")
    assert ServiceSettings().allowed_origins == ["https://app.example"]
