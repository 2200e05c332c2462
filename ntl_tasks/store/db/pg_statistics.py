"""Removing erased users' ids from PostgreSQL's own statistics: pg_stats and pg_stat_statements."""

import logging
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from psycopg2 import errors
from psycopg2.sql import SQL, Identifier

from ntl_tasks.store.db.engine import Database, load_query

log = logging.getLogger(__name__)


def purge_statistics(database: Database, user_ids: Sequence[str] = ()) -> None:
    """Resample the columns that hold user ids, and reset the recorded statements that quote `user_ids`."""
    with database.transaction() as transaction:
        transaction.run("pg_statistics.analyze_user_ids")
        schema = transaction.fetch_value("pg_statistics.extension_schema")
    if schema:
        # The extension may be installed but not preloaded, or this role may lack privileges on it.
        with suppress(errors.ObjectNotInPrerequisiteState, errors.InsufficientPrivilege):
            _reset_statements(database, Identifier(schema), user_ids)


def _reset_statements(database: Database, schema: Identifier, user_ids: Sequence[str]) -> None:
    find_query = SQL(load_query("pg_statistics.find_statements")).format(schema=schema)
    reset_query = SQL(load_query("pg_statistics.reset_statement")).format(schema=schema)
    with database.transaction() as transaction:
        transaction.cursor.execute(find_query, {"user_ids": list(user_ids)})
        statements: list[Any] = transaction.cursor.fetchall()
        try:
            for statement in statements:
                transaction.cursor.execute(reset_query, statement._asdict())
        except errors.InsufficientPrivilege:
            log.warning(
                "pg_stat_statements holds %d earlier statements that quote user ids, and this role may not reset them. "
                "Have an administrator run: SELECT %s.pg_stat_statements_reset(0, %d, 0);",
                len(statements),
                schema.as_string(transaction.cursor),
                statements[0].dbid,
            )
