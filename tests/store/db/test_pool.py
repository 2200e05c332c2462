"""The connection pool, against a real server."""

import gc
import os
import subprocess
import sys
import traceback
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from datetime import date

import psycopg2
import pytest
from psycopg2.extensions import make_dsn

from ntl_tasks.local.postgres import remove_embedded_postgres, run_embedded_postgres
from ntl_tasks.store.db.engine import Database
from ntl_tasks.store.db.pool import MAX_ENGINES
from tests.support.airflow_runs import fetch_tuples, wait_until
from tests.support.roles import create_role, run_statements


@pytest.fixture
def database(create_database_url):
    return Database(create_database_url())


def fetch_backend_pid(database):
    return fetch_tuples(database, "SELECT pg_backend_pid()")[0][0]


def test_databases_with_one_url_share_a_connection_but_not_a_timeout(database):
    with_timeout = Database(database.url, statement_timeout_seconds=5)
    assert fetch_backend_pid(database) == fetch_backend_pid(with_timeout)
    assert fetch_tuples(with_timeout, "SHOW statement_timeout") == [("5s",)]
    assert fetch_tuples(database, "SHOW statement_timeout") == [("0",)]


def test_unpooled_database_does_not_import_sqlalchemy(database):
    script = f"""
import sys
from ntl_tasks.store.db.engine import Database
with Database({database.url!r}, pooled=False).transaction():
    assert "sqlalchemy" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_session_state_does_not_reach_the_next_transaction(database):
    state_query = """
        SELECT pg_backend_pid(), current_user, current_setting('work_mem') AS memory,
               current_setting('application_name'),
               to_regclass('pg_temp.scratch'), (SELECT count(*) AS cursors FROM pg_cursors),
               (SELECT count(*) AS locks FROM pg_locks WHERE locktype = 'advisory' AND pid = pg_backend_pid()),
               (SELECT count(*) AS prepared FROM pg_prepared_statements)
    """
    expected = fetch_tuples(database, state_query)
    with database.transaction() as transaction:
        transaction.cursor.execute(f"""
            CREATE TEMPORARY TABLE scratch (); SELECT pg_advisory_lock(1); PREPARE one AS SELECT 1;
            DECLARE held CURSOR WITH HOLD FOR SELECT 1; DO 'BEGIN RAISE NOTICE ''stale''; END';
            SET work_mem = '77MB'; SET application_name = 'other'; SET ROLE {create_role(database.url)}
        """)
    assert fetch_tuples(database, state_query) == expected
    with database.transaction() as transaction:
        assert transaction.cursor.connection.notices == []


def test_failed_transaction_rolls_back_and_releases_session_locks(database):
    with pytest.raises(KeyboardInterrupt), database.transaction() as transaction:
        transaction.cursor.execute("CREATE TABLE uncommitted (); SELECT pg_advisory_lock(1)")
        raise KeyboardInterrupt
    assert fetch_tuples(database, "SELECT to_regclass('uncommitted')") == [(None,)]
    wait_until(lambda: run_statements(database.url, "SELECT pg_try_advisory_lock(1)")[0][0], 10, 0.01)


def test_snapshot_mode_does_not_reach_the_next_transaction(database):
    mode_query = "SELECT current_setting('transaction_isolation') AS level, current_setting('transaction_read_only')"
    with database.transaction(snapshot=True) as transaction:
        transaction.cursor.execute(mode_query)
        assert transaction.cursor.fetchone() == ("repeatable read", "on")
    assert fetch_tuples(database, mode_query) == [("read committed", "off")]


def test_reused_connection_parses_dates_despite_the_servers_date_style(database):
    run_statements(database.url, f"ALTER DATABASE {database.parameters['dbname']} SET DateStyle = 'German'")
    assert [fetch_tuples(database, "SELECT date '2024-03-01'") for _ in range(2)] == [[(date(2024, 3, 1),)]] * 2


def test_transaction_reconnects_after_a_server_restart(tmp_path):
    for _ in range(2):
        with run_embedded_postgres(tmp_path) as url:
            assert fetch_tuples(Database(url), "SELECT 1") == [(1,)]
    remove_embedded_postgres(tmp_path)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_forked_child_opens_its_own_connection_and_leaves_the_parents_open(database):
    parent_backend_pid = fetch_backend_pid(database)
    if not (child_pid := os.fork()):
        exit_code = 1
        try:
            gc.collect()
            exit_code = int(fetch_backend_pid(database) == parent_backend_pid)
        finally:
            os._exit(exit_code)
    assert os.waitpid(child_pid, 0)[1] == 0
    assert fetch_backend_pid(database) == parent_backend_pid


def test_checkout_beyond_the_pool_size_does_not_block(database):
    with ExitStack() as stack:
        transactions = [stack.enter_context(database.transaction()) for _ in range(20)]
        assert len({transaction.cursor.connection.info.backend_pid for transaction in transactions}) == 20


def test_concurrent_threads_get_their_own_results(database):
    with ThreadPoolExecutor(8) as executor:
        results = list(executor.map(lambda number: fetch_tuples(database, f"SELECT {number}"), range(200)))
    assert results == [[(number,)] for number in range(200)]


def test_oldest_engine_is_disposed_beyond_the_limit(database):
    backend_pid = fetch_backend_pid(database)
    for index in range(MAX_ENGINES):
        fetch_backend_pid(Database(f"{database.url}&application_name=other{index}"))
    wait_until(lambda: not run_statements(database.url, f"SELECT FROM pg_stat_get_activity({backend_pid})"), 10, 0.01)


def test_keyword_dsn_and_sqlalchemy_url_connect(database):
    for url in (make_dsn(database.url), database.url.replace("postgresql:", "postgresql+psycopg2:")):
        assert fetch_tuples(Database(url), "SELECT current_database()") == [(database.parameters["dbname"],)]


def test_errors_contain_neither_the_password_nor_row_values(database):
    secret = "made-up-secret"
    with pytest.raises(psycopg2.OperationalError) as connect_error:
        fetch_backend_pid(Database(f"{database.url}&dbname=missing&password={secret}"))
    with pytest.raises(psycopg2.DataError) as statement_error:
        fetch_tuples(database, f"SELECT '{secret}'::integer")
    for raised in (connect_error, statement_error):
        assert secret not in "".join(traceback.format_exception(raised.value))
