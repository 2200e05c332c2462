"""A database that commit 02925a3 wrote, at schema version 4, is migrated whole, from there and from version 8."""

import hashlib
import logging
import threading
import time
import uuid
from concurrent.futures import ThreadPoolExecutor, wait
from datetime import date
from pathlib import Path

import pytest

from ntl_tasks.admin.rollback import resume_publishing, roll_back_release
from ntl_tasks.config import read_project_file
from ntl_tasks.errors import NtlError
from ntl_tasks.pipeline.context import PipelineContext
from ntl_tasks.pipeline.load import load_sources
from ntl_tasks.pipeline.runner import run_day
from ntl_tasks.store.db.engine import Database, Transaction
from ntl_tasks.store.db.migrations import ensure_schema, migrate_schema, read_migrations
from tests.support.log_files import READS_HEADER, fetch_read_pairs, fetch_rows, write_log_file
from tests.support.releases import build_daily_spec, execute_sql, fetch_current_version, fetch_recommendations
from tests.support.roles import create_role, run_statements, switch_database
from tests.upgrades.inputs import APP_ROLE, EDITOR_ROLE, ERASED_USER, write_inputs

RELEASED_MIGRATION_DIGESTS = [
    "3b7fc8ffbf3bc0f87550c6fff11577cff60b597b10fc706204aa309fca003a1c",
    "d293b9c5522008f291161d40ccc858ea6656df30ac450147d64cdf977a22c918",
    "f5aa963994d65f89395a26c9b1f21808856e0f9a378efa8ee9957fc68103c5d9",
    "b1dfa982ffca76024363236b2fdfe59b7bc9f46a013df3f089baf3fe7589af73",
    "0761f5b0436ece9b3917c426610a3b364ad0f41761a684975deccb84d1e2b8b1",
    "307f0bdaa9fd0e3ebcc542b72da1c2bbd58a83999a11ac92386af9c372c82f7c",
    "5f74c31e163dacc70bcb23d62ab1f56b4c5e9703ed2edbf30e5f71816868bb12",
    "348505479725503091847ff945eba299abe87c75a3e4daf95afae77273ca90ef",
]
LOG_VIEWS = ["reads", "installs", "articles", "crawlers"]
# Left out of the comparison: the status and ages of ntl.health follow the clock, and reasons are compared separately.
COLUMNS = """
    SELECT table_name::text, string_agg(quote_ident(column_name), ', ' ORDER BY ordinal_position)
    FROM information_schema.columns
    WHERE table_schema = 'ntl' AND (table_name, column_name) <> ('recommendations', 'reason')
      AND (table_name <> 'health' OR column_name IN ('release_id', 'as_of', 'held_since', 'newest_event_at'))
    GROUP BY 1
"""
LISTS = """
    SELECT user_id, k, list.rank, list.article_id, list.score, list.model, list.release_id, list.as_of, list.reason
    FROM (SELECT 'u' || generate_series(0, 19) UNION SELECT unnest(ARRAY['crawler', %s, NULL])) AS users (user_id),
         unnest(ARRAY[4, 10]) AS k, ntl.recommend(user_id, k) AS list
    ORDER BY 1, 2, 3
"""
FUNCTION_QUERY = "SELECT rank, article_id, score, model FROM ntl.recommend('u1', 4)"
VIEW_QUERY = "SELECT rank, article_id, score, model FROM ntl.recommendations WHERE user_id = 'u1'"
WAITING_LOCKS = """
    SELECT pid FROM pg_locks JOIN pg_database ON oid = database WHERE NOT granted AND datname = current_database()
"""


@pytest.fixture(scope="module")
def restore_project(server_url, tmp_path_factory):
    """Restores the dump as a role without superuser rights, into a database that publishes all its tables."""
    run_statements(server_url, f"CREATE ROLE {APP_ROLE} LOGIN", f"CREATE ROLE {EDITOR_ROLE} LOGIN")
    owner = create_role(server_url)

    def restore_dump(encoding="UTF8", version=4):
        name, directory = f"test_{uuid.uuid4().hex}", tmp_path_factory.mktemp("site")
        run_statements(server_url, f"CREATE DATABASE {name} OWNER {owner} ENCODING '{encoding}' TEMPLATE template0")
        run_statements(f"{server_url}&dbname={name}", "CREATE PUBLICATION everything FOR ALL TABLES")
        url, dump = f"{server_url}&dbname={name}&user={owner}", Path(__file__).with_name("schema_4.sql").read_text()
        run_statements(url, dump.encode("latin-1", "replace").decode("latin-1") if encoding == "LATIN1" else dump)
        if version > 4:
            migrate_schema(Database(url), target_version=version)
        write_inputs(directory)
        return PipelineContext(read_project_file(directory / "ntl.toml"), Database(url))

    return restore_dump


def read_views(project, columns):
    return {name: fetch_rows(project, f"ntl.{name}", names) for name, names in columns.items()}


def read_lists(project):
    """Return the rows of ntl.recommend for every user, from each retained release in turn."""
    rows = []
    for (release_id,) in execute_sql(project, "SELECT release_id FROM ntl.releases ORDER BY is_live, 1"):
        execute_sql(project, "UPDATE ntl_data.releases SET is_live = false")
        execute_sql(project, "UPDATE ntl_data.releases SET is_live = true WHERE release_id = %s", release_id)
        rows += execute_sql(project, LISTS, ERASED_USER)
    return rows


def test_released_migrations_are_unchanged():
    assert [hashlib.sha256(text.encode()).hexdigest() for text in read_migrations()[:8]] == RELEASED_MIGRATION_DIGESTS


@pytest.mark.parametrize(("encoding", "version"), [("UTF8", 4), ("SQL_ASCII", 4), ("UTF8", 8)])
def test_migrate_keeps_every_view_every_list_and_the_grants(restore_project, encoding, version):
    project = restore_project(encoding, version)
    execute_sql(
        project,
        "CREATE VIEW ntl.user_defined AS SELECT user_id, r.article_id, title, (SELECT count(*) FROM ntl.reads)"
        ' FROM ntl.recommendations AS r JOIN ntl.articles AS a ON a.article_id = r.article_id COLLATE "C"'
        " WHERE r.article_id IN (SELECT article_id FROM ntl.recommend(NULL, 4))",
    )
    columns = dict(execute_sql(project, COLUMNS))
    views, lists = read_views(project, columns), read_lists(project)
    assert all(views.values())
    assert len({row.release_id for row in lists}) == 4

    assert migrate_schema(project.database) == (version, len(read_migrations()))

    ensure_schema(project.database)
    assert read_views(project, columns) == views
    migrated_lists = read_lists(project)
    assert version == 4 or migrated_lists == lists
    assert [row[:3] for row in migrated_lists] == [row[:3] for row in lists]
    for before, after in zip(lists, migrated_lists, strict=True):
        if before.k > 4:  # above serving.k, version 4 could order a list differently for each k
            continue
        assert after[:-1] == before[:-1]
        assert after.reason == before.reason or (before.reason.startswith("because you read") and after.reason)
    app, editor = (switch_database(project, f"{project.database.url}&user={role}") for role in (APP_ROLE, EDITOR_ROLE))
    assert all(fetch_rows(app, f"ntl.{view}") for view in ("recommendations", "releases", "health"))
    first_article = fetch_recommendations(app, "u1")[0]
    execute_sql(editor, "INSERT INTO ntl.blocks (article_id) VALUES (%s)", first_article)
    assert first_article not in fetch_recommendations(app, "u1")


@pytest.mark.parametrize("schema_version", [4, 8])
def test_migrated_database_reloads_no_file_and_can_roll_back_and_run(restore_project, schema_version):
    project = restore_project(version=schema_version)
    migrate_schema(project.database)
    columns = dict.fromkeys(LOG_VIEWS, "*") | {"files": "file, state, accepted, filtered, rejected"}
    views, version = read_views(project, columns), fetch_current_version(project, build_daily_spec(1))
    load_sources(project)
    assert (read_views(project, columns), fetch_current_version(project, build_daily_spec(1))) == (views, version)

    assert roll_back_release(project).release_id == 3
    assert fetch_recommendations(project, ERASED_USER) == fetch_recommendations(project, None) != []
    assert resume_publishing(project).release_id == 4

    write_log_file(
        project,
        "articles/next.csv",
        "article_id,category,published_at",
        *(f"n{n},c{n},2024-03-10T08:00" for n in range(6)),
    )
    reads = [f"{user},n{n},2024-03-10T23:00" for user in (ERASED_USER, "u1", "u2", "u3", "u18") for n in range(3)]
    write_log_file(project, "reads/next.csv", READS_HEADER, *reads)
    (project.file.path.parent / "reads/unreadable.csv").unlink()
    run_day(project, date(2024, 3, 10))
    assert execute_sql(project, "SELECT release_id FROM ntl.releases WHERE is_live") == [(5,)]
    assert fetch_recommendations(project, "u4", 4)[1] == "a8-3"
    assert {ERASED_USER, "test-account"}.isdisjoint(user for user, _ in fetch_read_pairs(project))


def test_migrate_retries_behind_an_open_transaction_while_recommend_serves(restore_project, caplog):
    caplog.set_level(logging.INFO)
    project = restore_project()
    expected = fetch_recommendations(project, "u1")
    with ThreadPoolExecutor(1) as executor:
        with project.database.transaction() as open_transaction:
            open_transaction.cursor.execute("SELECT FROM ntl.recommend('u1')")
            migration = executor.submit(migrate_schema, project.database)
            deadline = time.monotonic() + 30
            while "Retrying" not in caplog.text:
                assert time.monotonic() < deadline
                assert fetch_recommendations(project, "u1") == expected
        assert migration.result() == (4, len(read_migrations()))


@pytest.mark.parametrize("version", [4, 8])
def test_concurrent_calls_get_the_same_list_promptly_throughout_the_migration(restore_project, version):
    project = restore_project(version=version)
    app_url, is_done = f"{project.database.url}&user={APP_ROLE}", threading.Event()

    def call_repeatedly(query):
        results, max_seconds = set(), 0
        with Database(app_url).connect() as connection:
            connection.autocommit = True
            cursor = connection.cursor()
            while not is_done.is_set():
                start = time.monotonic()
                cursor.execute(query)
                results.add(tuple(cursor.fetchall()))
                max_seconds = max(max_seconds, time.monotonic() - start)
        return results, max_seconds

    expected = run_statements(app_url, FUNCTION_QUERY)
    with ThreadPoolExecutor(2) as executor:
        futures = [executor.submit(call_repeatedly, query) for query in (FUNCTION_QUERY, VIEW_QUERY)]
        try:
            assert migrate_schema(project.database) == (version, len(read_migrations()))
        finally:
            is_done.set()
    for results, max_seconds in (future.result() for future in futures):
        assert results == {tuple(expected)}
        assert max_seconds < 3


@pytest.mark.parametrize("query", [FUNCTION_QUERY, VIEW_QUERY], ids=["function", "view"])
def test_call_that_starts_before_a_migration_commits_gets_the_same_list(restore_project, monkeypatch, query):
    project = restore_project()
    execute_sql(project, "DELETE FROM ntl.pins")
    app_url, run_query = f"{project.database.url}&user={APP_ROLE}", Transaction.run
    expected, calls, blocking_versions = run_statements(app_url, query), [], set()

    def call_before_commit(transaction, name, **parameters):
        if name == "schema.record":
            calls.append(executor.submit(run_statements, app_url, query))
            while not wait(calls[-1:], timeout=0.05).done:
                if run_statements(app_url, WAITING_LOCKS):
                    blocking_versions.add(parameters["version"])
                    break
        return run_query(transaction, name, **parameters)

    monkeypatch.setattr(Transaction, "run", call_before_commit)
    with ThreadPoolExecutor() as executor:
        migrate_schema(project.database)
    assert [call.result() for call in calls] == [expected] * (len(read_migrations()) - 4)
    assert blocking_versions == {9, 11}  # not 10, which converts the lists


def test_latin1_database_is_rejected_unchanged_with_conversion_steps(restore_project):
    project = restore_project("LATIN1")
    with pytest.raises(NtlError, match=r"is LATIN1.*pg_dump and pg_restore"):
        migrate_schema(project.database)
    assert len(fetch_recommendations(project, "u1", 4)) == 4
