"""A real PostgreSQL for the whole session, and a database and a directory for each test."""

import os
import subprocess
import sys
import uuid
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from ntl_tasks.config import read_project_file
from ntl_tasks.local.postgres import remove_embedded_postgres, run_embedded_postgres
from ntl_tasks.pipeline.context import PipelineContext
from ntl_tasks.store.db.engine import Database
from ntl_tasks.store.db.migrations import migrate_schema

settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=40, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


def execute_admin_sql(url, *statements):
    with Database(url).connect() as connection:
        connection.autocommit = True
        for statement in statements:
            connection.cursor().execute(statement)


@pytest.fixture(scope="session", autouse=True)
def _clear_project_variables():
    """Tests must never reach the database or the files of whoever runs them."""
    for name in ("NTL_DATABASE_URL", "NTL_CONFIG", "NTL_HOME"):
        os.environ.pop(name, None)


@pytest.fixture(scope="session")
def server_url(tmp_path_factory):
    home = tmp_path_factory.mktemp("server")
    with run_embedded_postgres(home) as url:
        # Syncing a database for each test takes minutes, and no test simulates a power failure.
        execute_admin_sql(url, "ALTER SYSTEM SET fsync = off", "SELECT pg_reload_conf()")
        yield url
    remove_embedded_postgres(home)


@pytest.fixture(scope="session")
def create_database_url(server_url):
    """A factory that creates an empty database and returns its URL."""

    def create_database():
        name = f"test_{uuid.uuid4().hex}"
        execute_admin_sql(server_url, f"CREATE DATABASE {name}")
        return f"{server_url}&dbname={name}"

    return create_database


@pytest.fixture(scope="session")
def create_project(create_database_url):
    """A factory that opens the ntl.toml in `directory`, after writing `toml` to it if given, on a new database."""

    def open_project(directory, toml=None):
        directory.mkdir(parents=True, exist_ok=True)
        if toml is not None:
            (directory / "ntl.toml").write_text(toml)
        database = Database(create_database_url())
        migrate_schema(database)
        return PipelineContext(read_project_file(directory / "ntl.toml"), database)

    return open_project


@pytest.fixture(scope="session")
def ntl():
    """Runs the real command on a project, and returns the finished process."""

    def run_command(project, *arguments, check=True):
        environment = {
            **os.environ,
            "NTL_CONFIG": str(project.file.path),
            "NTL_HOME": str(project.file.home),
            "NTL_DATABASE_URL": project.database.url,
            "COLUMNS": "200",
        }
        command = [Path(sys.executable).with_name("ntl"), *map(str, arguments)]
        result = subprocess.run(command, env=environment, capture_output=True, text=True)
        assert "Traceback" not in result.stderr, result.stderr
        assert not check or result.returncode == 0, result.stderr
        return result

    return run_command


@pytest.fixture(scope="session")
def real_data_directory():
    """The directory that holds globo/, globo-raw/, caixin/ and movielens/."""
    if not os.environ.get("NTL_TEST_DATA"):
        pytest.skip("NTL_TEST_DATA does not name a directory of real logs")
    return Path(os.environ["NTL_TEST_DATA"]).resolve()
