"""User ids stay out of PostgreSQL's statistics and out of error messages."""

import io
import traceback
import uuid

import psycopg2
import pytest

from ntl_tasks.admin.erasure import erase_users
from ntl_tasks.admin.explain import explain_user
from ntl_tasks.local.postgres import remove_embedded_postgres, run_embedded_postgres
from ntl_tasks.pipeline.load import load_sources
from ntl_tasks.store.db.buffered_copy import buffer_copies
from ntl_tasks.store.db.engine import Database
from ntl_tasks.store.db.migrations import migrate_schema
from ntl_tasks.store.db.sql_command import run_user_sql
from tests.support.log_files import ALL_SOURCES, READS_HEADER, write_log_file
from tests.support.releases import build_daily_spec, execute_sql, publish_test_release
from tests.support.roles import create_project_at_url, create_schema_owner, run_statements

USER = "erased-user-41"
STATISTICS_QUERY = (
    f"SELECT tablename FROM pg_stats WHERE concat(most_common_vals, histogram_bounds) ~ '{USER}' ORDER BY 1"
)


@pytest.fixture(scope="module")
def tracking_server_url(tmp_path_factory):
    home = tmp_path_factory.mktemp("tracking")
    with run_embedded_postgres(home) as url:
        is_available = run_statements(url, "SELECT 1 FROM pg_available_extensions WHERE name = 'pg_stat_statements'")
        run_statements(url, "ALTER SYSTEM SET fsync = off")
        run_statements(url, "ALTER SYSTEM SET shared_preload_libraries = 'pg_stat_statements'")
    if not is_available:
        pytest.skip("This PostgreSQL has no pg_stat_statements")
    with run_embedded_postgres(home) as url:
        run_statements(url, "ALTER SYSTEM SET pg_stat_statements.track = 'all'", "SELECT pg_reload_conf()")
        yield url
    remove_embedded_postgres(home)


@pytest.fixture
def admin_url(tracking_server_url):
    name = f"test_{uuid.uuid4().hex}"
    run_statements(tracking_server_url, f"CREATE DATABASE {name}")
    url = f"{tracking_server_url}&dbname={name}"
    run_statements(url, "CREATE EXTENSION pg_stat_statements", "SELECT pg_stat_statements_reset()")
    return url


def find_statements(admin_url):
    return [row.query for row in run_statements(admin_url, "SELECT query FROM pg_stat_statements") if USER in row.query]


def load_user(project, other_users):
    for day in (8, 9):  # the second load looks the ids up
        write_log_file(
            project, f"reads/{day}", READS_HEADER, *(f"{user},a1,2024-03-0{day}" for user in (USER, *other_users))
        )
        load_sources(project)
    for day in (0, 1):
        publish_test_release(
            project, build_daily_spec(day), ["b1"], {user: ["b1"] for user in (USER, *other_users)}, force=True
        )


@pytest.mark.slow
def test_no_step_puts_user_id_in_pg_stat_statements(admin_url, tmp_path):
    project = create_project_at_url(create_schema_owner(admin_url), tmp_path)
    load_user(project, ["ann"])
    explain_user(project, USER)
    assert (
        len(list(run_user_sql(project.database, f"SELECT * FROM ntl.reads WHERE user_id = '{USER}'", write=False))) == 3
    )
    erase_users(project, [USER])
    assert find_statements(admin_url) == []


@pytest.mark.slow
def test_erasure_resets_earlier_statements_or_logs_reset_command(admin_url, tmp_path, caplog):
    project = create_project_at_url(create_schema_owner(admin_url), tmp_path)
    earlier_statement = f"DO $$ BEGIN PERFORM ntl.recommend('{USER}'); END $$"

    execute_sql(project, earlier_statement)
    erase_users(project, [USER])
    assert len(find_statements(admin_url)) == 1
    assert USER not in caplog.text
    run_statements(admin_url, caplog.messages[-1].partition("administrator run: ")[2])
    assert find_statements(admin_url) == []

    execute_sql(project, earlier_statement)
    run_statements(admin_url, "GRANT EXECUTE ON FUNCTION pg_stat_statements_reset TO PUBLIC")
    erase_users(project, [USER])
    assert find_statements(admin_url) == []


@pytest.mark.slow
def test_migration_removes_ids_that_schema_4_left_in_statistics(admin_url):
    url = create_schema_owner(admin_url)
    migrate_schema(Database(url), target_version=4)
    run_statements(admin_url, "GRANT EXECUTE ON FUNCTION pg_stat_statements_reset TO PUBLIC")
    run_statements(url, f"INSERT INTO ntl_data.names VALUES ('user', 0, 'ann'), ('user', 1, '{USER}')")
    with Database(url).transaction() as transaction:
        id_rows = f"unnest(ARRAY['{USER}']) AS wanted"
        lookup = f"SELECT key FROM ntl_data.names, {id_rows} WHERE kind = 'user' AND name = wanted"
        transaction.cursor.copy_expert(f"COPY ({lookup}) TO STDOUT", io.BytesIO())
    run_statements(url, "ANALYZE ntl_data.names", "DELETE FROM ntl_data.names WHERE key = 1")
    assert run_statements(admin_url, STATISTICS_QUERY) == [("names",), ("user_names",)]
    assert find_statements(admin_url)

    migrate_schema(Database(url))

    assert (run_statements(admin_url, STATISTICS_QUERY), find_statements(admin_url)) == ([], [])


@pytest.mark.parametrize("other_users", [["ann", "zoe"], []], ids=["others remain", "tables become empty"])
def test_erasure_removes_user_id_from_pg_stats(create_database_url, tmp_path, other_users):
    admin_url = create_database_url()
    project = create_project_at_url(create_schema_owner(admin_url), tmp_path)
    load_user(project, other_users)
    execute_sql(project, "INSERT INTO ntl_data.pin_readers VALUES (%s, 'a1'), (%s, 'a2')", USER, USER)
    assert {("user_recommendations",), ("pin_readers",)} <= set(run_statements(admin_url, "ANALYZE", STATISTICS_QUERY))

    erase_users(project, [USER])

    assert run_statements(admin_url, STATISTICS_QUERY) == []
    assert execute_sql(project, "SELECT external_id FROM ntl_data.user_ids ORDER BY 1") == [
        (user,) for user in other_users
    ]


@pytest.mark.parametrize(
    ("trigger_body", "row", "cause"),
    [
        ("NULL", f"user,2,{USER}", "duplicate key"),
        ("NULL", f"user,{USER},x", "invalid input syntax"),
        ("PERFORM pg_cancel_backend(pg_backend_pid()), pg_sleep(9)", "", "canceling statement"),
        ("PERFORM pg_terminate_backend(pg_backend_pid()), pg_sleep(9)", "", "terminating connection|server closed"),
    ],
)
def test_failed_copy_reports_cause_without_user_id(create_project, tmp_path, trigger_body, row, cause):
    project = create_project(tmp_path, ALL_SOURCES)
    execute_sql(
        project,
        f"CREATE FUNCTION interrupt() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN {trigger_body}; RETURN NEW; END';"
        "CREATE TRIGGER interrupt BEFORE INSERT ON ntl_data.user_ids FOR EACH ROW EXECUTE FUNCTION interrupt()",
    )
    content = io.BytesIO(f"user,1,{USER}\n{row}".encode())
    with (
        pytest.raises(psycopg2.Error, match=cause) as raised,
        project.database.transaction() as transaction,
        buffer_copies(transaction) as buffered,
    ):
        buffered.cursor.copy_expert("COPY ntl_data.id_dictionary FROM STDIN (FORMAT csv)", content)
    assert USER not in "".join(traceback.format_exception(raised.value))
