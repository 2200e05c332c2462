"""Redacting row values, which include user ids, from PostgreSQL's error messages."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import psycopg2
from psycopg2.extras import NamedTupleCursor

from ntl_tasks.escaping import escape_control_characters

_QUOTED_VALUE = re.compile(r'["«»„“].*', re.DOTALL)  # the quotation marks depend on lc_messages


class RedactingCursor(NamedTupleCursor):
    """Its errors keep their class, primary message and hint, and lose DETAIL, CONTEXT and LINE, which quote data."""

    def execute(self, query: Any, vars: Any = None) -> None:
        with _redact_errors():
            super().execute(query, vars)

    def copy_expert(self, sql: Any, file: Any, size: int = 8192) -> None:
        with _redact_errors():
            super().copy_expert(sql, file, size)


@contextmanager
def _redact_errors() -> Iterator[None]:
    """Rewrite the error in place, so that no exception chained to it holds the original message."""
    try:
        yield
    except psycopg2.Error as error:
        # A lost connection has no diagnostics, only libpq's text, which can still include a CONTEXT line.
        message = error.diag.message_primary or str(error).partition("\n")[0]
        if isinstance(error, psycopg2.DataError):
            message = _QUOTED_VALUE.sub("(value omitted)", message)
        if hint := error.diag.message_hint:
            message = f"{message}. {hint}"
        error.args = (escape_control_characters(message),)
        raise
