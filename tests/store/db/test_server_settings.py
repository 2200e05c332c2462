"""ntl on a server that someone else has configured: publications, timeouts, encodings and limited roles."""

import os
import re
import subprocess
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psycopg2
import pytest

from ntl_tasks.admin.erasure import erase_users
from ntl_tasks.admin.unload import unload_files
from ntl_tasks.errors import NtlError
from ntl_tasks.local.binaries import find_postgres_binaries
from ntl_tasks.pipeline.load import load_sources
from ntl_tasks.store.db.engine import Database
from ntl_tasks.store.db.grants import grant_privileges
from ntl_tasks.store.db.migrations import ensure_schema, migrate_schema
from ntl_tasks.store.db.pool import dispose_engines
from ntl_tasks.store.events.versions import lock_event_store
from tests.support.log_files import ALL_SOURCES, READS_HEADER, fetch_read_pairs, write_log_file
from tests.support.releases import build_daily_spec, execute_sql, fetch_recommendations, publish_test_release
from tests.support.roles import create_project_at_url, create_role, create_schema_owner, run_statements, switch_database


def test_every_table_has_a_replica_identity(create_project, tmp_path):
    tables_without_identity = """
        SELECT relname FROM pg_class
        WHERE relnamespace::regnamespace::text IN ('ntl', 'ntl_data') AND relkind = 'r' AND relreplident <> 'f'
          AND pg_get_replica_identity_index(oid) IS NULL
    """
    assert execute_sql(create_project(tmp_path, ""), tables_without_identity) == []


def test_load_publish_unload_and_forget_work_under_a_publication_for_all_tables(create_database_url, tmp_path):
    url = create_database_url()
    run_statements(url, "CREATE PUBLICATION everything FOR ALL TABLES")
    project = create_project_at_url(create_schema_owner(url), tmp_path)
    for title in ("First", "Second"):
        write_log_file(project, "articles/1", "article_id,category,title", f"a1,world,{title}")
        write_log_file(
            project, f"reads/{title}", READS_HEADER, f"{title},a1,2024-03-09", "ann,a1,2024-03-09", "ann,a1,never"
        )
        load_sources(project)
    publish_test_release(project, build_daily_spec(), ["b1"], {"ann": ["b1"]})
    unload_files(project, ["reads/First"])
    erase_users(project, ["ann"])
    assert fetch_read_pairs(project) == [("Second", "a1")]


@pytest.mark.parametrize("setting", ["idle_in_transaction_session_timeout", "lock_timeout", "transaction_timeout"])
def test_transactions_compute_and_wait_for_locks_despite_the_servers_timeouts(create_project, tmp_path, setting):
    project = create_project(tmp_path, ALL_SOURCES)
    if not execute_sql(project, "SELECT 1 FROM pg_settings WHERE name = %s", setting):
        pytest.skip(f"This PostgreSQL has no {setting}")
    execute_sql(project, f"ALTER DATABASE {project.database.parameters['dbname']} SET {setting} = '250ms'")
    dispose_engines()  # the setting applies to new sessions
    write_log_file(project, "reads/1", READS_HEADER, "ann,a1,2024-03-09")
    with ThreadPoolExecutor(1) as pool:
        with project.database.transaction() as transaction:
            lock_event_store(transaction)
            waiting_load = pool.submit(load_sources, project)
            time.sleep(0.6)
        waiting_load.result()
    assert fetch_read_pairs(project) == [("ann", "a1")]


@pytest.mark.parametrize("encoding", ["LATIN1", "SQL_ASCII"])
@pytest.mark.parametrize("first_use", [ensure_schema, migrate_schema])
def test_non_utf8_database_is_rejected_at_first_use(server_url, encoding, first_use):
    name = f"test_{uuid.uuid4().hex}"
    run_statements(server_url, f"CREATE DATABASE {name} ENCODING '{encoding}' TEMPLATE template0")
    url = f"{server_url}&dbname={name}"
    with pytest.raises(NtlError, match=f"is {encoding}, and ntl needs UTF8"):
        first_use(Database(url))
    assert run_statements(url, "SELECT to_regnamespace('ntl_data')") == [(None,)]


@pytest.mark.parametrize("owns_database", [False, True])
def test_documented_backup_and_restore_keep_the_data_and_the_grants(create_database_url, tmp_path, owns_database):
    source_url, target_url = create_database_url(), create_database_url()
    project, app_role = create_project_at_url(create_schema_owner(source_url), tmp_path), create_role(source_url)
    write_log_file(project, "reads/1", READS_HEADER, "ann,a1,2024-03-09")
    load_sources(project)
    publish_test_release(project, build_daily_spec(), ["b1"], {"ann": ["b1"]})
    grant_privileges(project.database, app_role)
    run_statements(source_url, f"ALTER DEFAULT PRIVILEGES IN SCHEMA ntl GRANT SELECT ON TABLES TO {app_role}")
    run_statements(source_url, "CREATE PUBLICATION rules FOR TABLE ntl.blocks")
    if owns_database:
        role = create_role(target_url)
        run_statements(target_url, f"ALTER DATABASE {Database(target_url).parameters['dbname']} OWNER TO {role}")
        owner_url = f"{target_url}&user={role}"
    else:
        owner_url = create_schema_owner(target_url)

    page = (Path(__file__).parents[3] / "docs/maintenance.md").read_text()
    commands = re.search(r"## Backup and restore.*?```\n(.*?)```", page, re.DOTALL)[1]
    environment = {
        "PATH": f"{find_postgres_binaries()}:{os.environ['PATH']}",
        "NTL_DATABASE_URL": project.database.url,
        "NEW_DATABASE_URL": owner_url,
    }
    subprocess.run(["sh", "-ec", commands], cwd=tmp_path, env=environment, check=True)

    app = switch_database(project, f"{target_url}&user={app_role}")
    assert fetch_recommendations(app, "ann") == ["b1"]
    with pytest.raises(psycopg2.errors.InsufficientPrivilege):
        fetch_read_pairs(app)
    restored = switch_database(project, owner_url)
    write_log_file(restored, "reads/2", READS_HEADER, "bob,a1,2024-03-09")
    load_sources(restored)
    assert fetch_read_pairs(restored) == [("ann", "a1"), ("bob", "a1")]
