"""The `ntl sql` command: runs user-supplied SQL, read-only by default."""

import logging
import re
from collections.abc import Iterator, Sequence

import psycopg2
from psycopg2 import errors, extensions

from ntl_tasks.errors import NtlError
from ntl_tasks.store.db.engine import Database, load_query

log = logging.getLogger(__name__)

type TextRows = Iterator[Sequence[str | None]]

_RAW_TEXT_TYPE = extensions.new_type(tuple(extensions.string_types), "TEXT", lambda text, _: text)


def run_user_sql(database: Database, text: str, *, write: bool) -> TextRows:
    """Yield the column names and then each row, as text. Yield nothing for a statement without a result set."""
    with database.connect() as connection, database.begin(connection, snapshot=not write):
        # Errors are not redacted: they go to the query's author and not to a log.
        cursor = connection.cursor(cursor_factory=extensions.cursor)
        extensions.register_type(_RAW_TEXT_TYPE, cursor)
        yield from (_run_statements if write else _stream_query)(cursor, text)


def _run_statements(cursor: extensions.cursor, text: str) -> TextRows:
    cursor.execute(text)
    for notice in cursor.connection.notices:
        log.warning("%s", " ".join(notice.split()))
    if cursor.description is not None:
        yield [column.name for column in cursor.description]
        yield from cursor


def _stream_query(cursor: extensions.cursor, text: str) -> TextRows:
    """Run one query through a server-side cursor, which keeps a large result out of memory, and roll back."""
    try:
        cursor.execute(load_query("ad_hoc.open_cursor"), {"text": text})
        cursor.execute(load_query("ad_hoc.fetch"))
        yield [column.name for column in cursor.description or ()]
        while cursor.rowcount:
            yield from cursor
            cursor.execute(load_query("ad_hoc.fetch"))
    except errors.ReadOnlySqlTransaction:
        raise NtlError("That statement would change the database. If you mean it to, add --write.") from None
    except errors.InvalidCursorDefinition:
        raise NtlError(
            "Without --write, `ntl sql` runs a single query that returns rows, such as SELECT, SHOW or EXPLAIN. "
            "To run several statements, or any other kind, add --write."
        ) from None
    except psycopg2.Error as error:
        error.args = (re.split(r"\n(?:QUERY|CONTEXT):  ", str(error))[0],)  # these lines describe the DO block
        raise
    cursor.connection.rollback()  # some functions, such as lo_create, write even in a read-only transaction
