"""On a cluster, a config's secrets come from Kubernetes Secrets."""

import pytest

from tests.cluster.spec import Spec
from tests.commands import run_command
from urbanlens import api

SECRET = "s3cr3tV4lue"
CONFIG = f"""
[regions.lyon]
buildings = "https://a.example/b.gpkg?layer=houses&token={SECRET}"
streets = "https://a.example/${{SHARE}}/s.gpkg?key=${{STREETS_KEY}}"
[models.height]
[alerts]
webhook = "https://hooks.example/{SECRET}"
[cluster]
host = "https://alice:{SECRET}@kfp.example"
secrets = {{ streets = ["STREETS_KEY"] }}
"""


def test_compile_config_with_secrets_reads_them_from_listed_keys(tmp_path):
    (tmp_path / "urbanlens.toml").write_text(CONFIG)
    result = run_command("compile", cwd=tmp_path)
    text = (tmp_path / "pipeline.yaml").read_text()
    assert SECRET not in text + result.stdout + result.stderr
    assert "b.gpkg?layer=houses&token=${URBANLENS_SECRET_LYON_BUILDINGS_TOKEN}" in text

    expected_keys = {
        ("urbanlens", "URBANLENS_SECRET_LYON_BUILDINGS_TOKEN"),
        ("urbanlens", "SHARE"),
        ("streets", "STREETS_KEY"),
    }
    for name, key in [*expected_keys, ("urbanlens", "webhook-url")]:
        assert f"Secret {name}, key {key}: " in result.stderr
    for pod in Spec(text).list_pods():
        keys = {
            (secret["secretName"], entry["secretKey"])
            for secret in pod.kubernetes["secretAsEnv"]
            for entry in secret["keyToEnv"]
        }
        assert expected_keys <= keys
        assert (("urbanlens", "webhook-url") in keys) == (pod.name == "report")


def test_compile_password_in_redis_address_is_refused(tmp_path):
    (tmp_path / "urbanlens.toml").write_text(f'{CONFIG}redis = "redis://:{SECRET}@redis:6379"')
    with pytest.raises(api.InputError, match="key redis-password") as error:
        api.compile(tmp_path, output=tmp_path / "pipeline.yaml")
    assert SECRET not in str(error.value)
