import base64
import json
import os
import secrets
import shutil
import subprocess
from pathlib import Path

import pytest

SECRETS = (
    "AIRFLOW_ADMIN_PASSWORD",
    "AIRFLOW_DATABASE_PASSWORD",
    "AIRFLOW_FERNET_KEY",
    "AIRFLOW_JWT_SECRET",
    "AIRFLOW_SECRET_KEY",
    "NTL_PASSWORD",
    "POSTGRES_PASSWORD",
    "REDIS_PASSWORD",
)


@pytest.fixture(scope="session")
def checkout():
    return Path(__file__).parents[2]


@pytest.fixture(scope="session")
def variables():
    """A user's .env."""
    random_secrets = {name: base64.urlsafe_b64encode(secrets.token_bytes(32)).decode() for name in SECRETS}
    return {**random_secrets, "NTL_PROJECT": "/srv/news"}


@pytest.fixture(scope="session")
def resolve_compose(checkout):
    """Compose's own validation and reading of the file, which need no Docker engine."""
    if not shutil.which("docker-compose"):
        pytest.skip("docker-compose is not on PATH")

    def run_compose_config(variables):
        command = ["docker-compose", "--env-file", os.devnull, "--profile", "*", "config", "--format", "json"]
        environment = {"PATH": os.environ["PATH"], **variables}
        return subprocess.run(command, cwd=checkout, env=environment, capture_output=True, text=True)

    return run_compose_config


@pytest.fixture(scope="session")
def compose(resolve_compose, variables):
    result = resolve_compose(variables)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout.replace("$$", "$"))
