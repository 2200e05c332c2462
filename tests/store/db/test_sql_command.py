"""Without --write, `ntl sql` changes nothing."""

from contextlib import suppress

import psycopg2
import pytest

from ntl_tasks.errors import NtlError
from ntl_tasks.store.db.sql_command import run_user_sql
from tests.support.releases import execute_sql

DELETE = "DELETE FROM ntl.blocks"
STATE = """
    SELECT (SELECT count(*) AS blocks FROM ntl.blocks), (SELECT count(*) FROM pg_largeobject_metadata),
           to_regclass('ntl.copied')
"""


@pytest.fixture(scope="module")
def project(create_project, tmp_path_factory):
    project = create_project(tmp_path_factory.mktemp("queries"), "")
    execute_sql(project, f"CREATE FUNCTION delete_blocks() RETURNS void LANGUAGE plpgsql AS 'BEGIN {DELETE}; END'")
    return project


def read_rows(project, text):
    return [tuple(row) for row in run_user_sql(project.database, text, write=False)]


@pytest.mark.parametrize(
    "text",
    [
        f"COMMIT; {DELETE}",
        f"SELECT 1; ROLLBACK; BEGIN READ WRITE; {DELETE}; COMMIT; SELECT 1",
        f"SET TRANSACTION READ WRITE; {DELETE}",
        f"RESET transaction_read_only; {DELETE}",
        f"END; DO $$ BEGIN {DELETE}; END $$",
        f"WITH deleted AS ({DELETE} RETURNING 1) TABLE deleted",
        f"EXPLAIN ANALYZE {DELETE}",
        "EXPLAIN ANALYZE CREATE TABLE ntl.copied AS SELECT 1",
        "SELECT set_config('transaction_read_only', NULL, true), delete_blocks()",
        "SELECT lo_create(0)",
    ],
)
def test_statement_without_write_leaves_the_database_unchanged(project, text):
    execute_sql(project, "INSERT INTO ntl.blocks (article_id) VALUES ('a1') ON CONFLICT DO NOTHING")
    before = execute_sql(project, STATE)
    with suppress(NtlError, psycopg2.Error):
        read_rows(project, text)
    assert execute_sql(project, STATE) == before


@pytest.mark.parametrize("text", ["SELECT 1; SELECT 2", "COPY (SELECT 1) TO PROGRAM 'cat'", "DO 'BEGIN END'", DELETE])
def test_anything_but_a_single_query_is_rejected_with_advice(project, text):
    with pytest.raises(NtlError, match="add --write"):
        read_rows(project, text)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("/* ; */ SELECT ';%s' AS a; -- ;", [("a",), (";%s",)]),
        ("SHOW timezone", [("TimeZone",), ("UTC",)]),
        ("EXPLAIN (COSTS OFF) SELECT 1", [("QUERY PLAN",), ("Result",)]),
        ("SELECT 1 AS a WHERE false", [("a",)]),
        ("SELECT generate_series(1, 20001) AS a", [("a",), *((str(n),) for n in range(1, 20002))]),
    ],
)
def test_single_query_returns_all_its_rows(project, text, expected):
    assert read_rows(project, text) == expected
