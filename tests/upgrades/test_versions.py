"""Migration of a populated database from each early schema version."""

from dataclasses import replace
from importlib.resources import files

import numpy as np
import pytest

from ntl_tasks.config import read_project_file
from ntl_tasks.pipeline.context import PipelineContext
from ntl_tasks.store.db import migrations
from ntl_tasks.store.db.engine import Database, Transaction
from ntl_tasks.store.db.migrations import migrate_schema, read_migrations
from tests.support.releases import SOURCES, build_daily_spec, execute_sql, fetch_recommendations, publish_test_release


def populate_version_1(project):
    execute_sql(
        project,
        "INSERT INTO ntl.evaluated_days VALUES ('2024-03-09', '2024-03-10Z', 1);"
        "INSERT INTO ntl.metrics VALUES ('2024-03-09', 'paper', 'cold', 'random', 'ndcg', 0.25, 7)",
    )
    return lambda: execute_sql(project, "SELECT value, users FROM ntl.metrics") == [(0.25, 7)]


def populate_version_2(project):
    execute_sql(
        project,
        "INSERT INTO ntl_data.names VALUES ('user', 0, 'ann'), ('article', 0, 'a1');"
        "INSERT INTO ntl_data.chunks (log, day, bucket, start, length, pairs, ats)"
        " VALUES ('reads', 19791, 0, 0, 1, int4send(0) || int4send(0), int8send(1709974800000000))",
    )
    return lambda: execute_sql(project, "SELECT user_id, article_id FROM ntl.reads") == [("ann", "a1")]


def populate_version_3(project):
    # An entry is a candidate index, a score and a reason code.
    entries = "".join(f"{candidate:024b}{0:032b}{1:032b}" for candidate in (1, 0))
    execute_sql(
        project,
        "INSERT INTO ntl_data.releases VALUES (1, '2024-03-10Z', 'daily', true, NULL, false, 15, 0.5,"
        " 'cold', 'warm', 'fallback', 'cold', '', '', '{}', 2, 2, 1, 0, 0, '{}', '{}', '', '', '[]', '{}', '', '');"
        "INSERT INTO ntl_data.candidates VALUES (1, 0, 0, 'b1', 'b'), (1, 1, 1, 'c1', 'c');"
        "INSERT INTO ntl_data.reasons VALUES (1, 1, 'trending');"
        "INSERT INTO ntl_data.lists VALUES (1, false, false, 'ann', %s::varbit);"
        "INSERT INTO ntl.blocks (article_id) VALUES ('c1')",
        entries,
    )
    return lambda: fetch_recommendations(project, "ann") == ["b1"]


def populate_version_4(project):
    """Adds functions and views, and no table."""
    return lambda: execute_sql(project, "SELECT user_id, article_id FROM ntl.recommendations") == [("ann", "b1")]


# One per released schema version. Each inserts what its version first could hold, in plain SQL because the current
# code needs the current schema, and returns a predicate that tests whether the data is still there.
POPULATORS = [populate_version_1, populate_version_2, populate_version_3, populate_version_4]


@pytest.fixture
def empty_project(create_database_url, tmp_path):
    (tmp_path / "ntl.toml").write_text(SOURCES)
    return PipelineContext(read_project_file(tmp_path / "ntl.toml"), Database(create_database_url()))


@pytest.mark.parametrize("version", range(1, len(POPULATORS) + 1))
def test_only_migrate_changes_the_schema_and_it_keeps_the_data(empty_project, ntl, version):
    migrate_schema(empty_project.database, target_version=version)
    predicates = [populate(empty_project) for populate in POPULATORS[:version]]

    process = ntl(empty_project, "status", check=False)
    assert (process.returncode, "Run `ntl migrate`" in process.stderr) == (1, True)
    assert f"from version {version} to {len(read_migrations())}" in ntl(empty_project, "migrate").stdout
    assert all(is_intact() for is_intact in predicates)


def test_newer_schema_is_rejected(empty_project, ntl):
    migrate_schema(empty_project.database)
    execute_sql(empty_project, "INSERT INTO ntl_data.migrations VALUES (999)")
    for command in ("status", "migrate"):
        assert "Upgrade ntl" in ntl(empty_project, command, check=False).stderr


def test_recommend_is_not_blocked_by_a_migration_that_replaces_functions(empty_project, monkeypatch):
    migrate_schema(empty_project.database)
    publish_test_release(empty_project, build_daily_spec(), ["b1"], {"ann": ["b1"]})
    (definition,) = execute_sql(empty_project, "SELECT pg_get_functiondef('ntl.recommend'::regproc)")[0]
    monkeypatch.setattr(migrations, "read_migrations", lambda: [*read_migrations(), definition])
    app = replace(empty_project, database=Database(empty_project.database.url, statement_timeout_seconds=20))
    lists, run_query = [], Transaction.run

    def read_before_commit(transaction, name, **parameters):
        if name == "schema.record":
            lists.append(fetch_recommendations(app, "ann"))
        return run_query(transaction, name, **parameters)

    monkeypatch.setattr(Transaction, "run", read_before_commit)
    migrate_schema(empty_project.database)
    assert lists == [["b1"]]
    assert fetch_recommendations(empty_project, "ann") == ["b1"]


def test_every_sql_function_has_one_definition_file(empty_project):
    migrate_schema(empty_project.database)
    rows = execute_sql(empty_project, "SELECT proname FROM pg_proc WHERE pronamespace::regnamespace::text ~ '^ntl'")
    file_names = [path.name for path in (files("ntl_sql") / "functions").iterdir()]
    assert sorted(f"{row.proname}.sql" for row in rows) == sorted(file_names)


def test_migration_converts_extreme_scores_exactly(empty_project):
    migrate_schema(empty_project.database, target_version=8)
    populate_version_3(empty_project)
    scores = np.array([np.finfo(np.float32).max, 1 / 3, 1.2e-38, 0, -2.5, np.inf, -np.inf], np.float32)
    entries = "".join(f"{0:024b}{bits:032b}{1:032b}" for bits in scores.view(np.uint32))
    execute_sql(empty_project, "UPDATE ntl_data.lists SET entries = %s::varbit", entries)
    migrate_schema(empty_project.database)
    assert [row.score for row in execute_sql(empty_project, "TABLE ntl.recommendations")] == scores.tolist()
