"""The migration runner. tests/upgrades covers what the migrations do to the data."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import psycopg2
import pytest

from ntl_tasks.store.db import migrations
from ntl_tasks.store.db.engine import Database
from ntl_tasks.store.db.migrations import migrate_schema, read_migrations
from tests.support.roles import run_statements

LATEST_VERSION = len(read_migrations())


@pytest.fixture
def database(create_database_url):
    return Database(create_database_url())


def assert_version(database, expected):
    versions = run_statements(database.url, "SELECT version FROM ntl_data.migrations ORDER BY 1")
    assert versions == [(version,) for version in range(1, expected + 1)]
    assert run_statements(database.url, "TABLE ntl_data.alembic_version") == [(f"{expected:04}",)]


@pytest.mark.parametrize("version", range(1, min(9, LATEST_VERSION)))
def test_database_from_before_alembic_is_stamped_and_upgraded(database, version):
    for number, script in enumerate(read_migrations()[:version], start=1):
        run_statements(database.url, script, f"INSERT INTO ntl_data.migrations VALUES ({number})")
    assert migrate_schema(database) == (version, LATEST_VERSION)
    assert_version(database, LATEST_VERSION)


def test_stale_alembic_version_is_restamped(database):
    migrate_schema(database, 4)
    run_statements(database.url, read_migrations()[4], "INSERT INTO ntl_data.migrations VALUES (5)")  # an older ntl
    migrate_schema(database)
    assert_version(database, LATEST_VERSION)


def test_migration_leaves_airflows_version_table_unchanged(database):
    run_statements(database.url, "CREATE TABLE public.alembic_version AS SELECT 'airflow' AS version_num")
    migrate_schema(database)
    assert_version(database, LATEST_VERSION)
    assert run_statements(database.url, "TABLE public.alembic_version") == [("airflow",)]


@pytest.mark.parametrize("initial_version", [0, 4])
def test_concurrent_migrators_apply_each_migration_once(database, initial_version):
    if initial_version:
        migrate_schema(database, initial_version)
    with ThreadPoolExecutor(4) as executor:
        results = list(executor.map(migrate_schema, [database] * 4))
    assert {version for _, version in results} == {LATEST_VERSION}
    assert_version(database, LATEST_VERSION)


def test_failed_migration_rolls_back_and_earlier_ones_stay_committed(database, monkeypatch):
    migrate_schema(database)
    scripts = [*read_migrations(), "CREATE TABLE ntl.first ()", "CREATE TABLE ntl.second (); SELECT 1 / 0"]
    monkeypatch.setattr(migrations, "read_migrations", lambda: scripts)
    with pytest.raises(psycopg2.errors.DivisionByZero):
        migrate_schema(database)
    assert_version(database, LATEST_VERSION + 1)
    assert run_statements(database.url, "SELECT to_regclass('ntl.second')") == [(None,)]


def test_current_schema_is_checked_without_importing_alembic(database):
    migrate_schema(database)
    script = f"""
import sys
from ntl_tasks.store.db.engine import Database
from ntl_tasks.store.db.migrations import ensure_schema, migrate_schema
ensure_schema(Database({database.url!r}))
migrate_schema(Database({database.url!r}))
assert "alembic" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)
