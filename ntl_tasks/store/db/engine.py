"""Connections, transactions and the named queries of sql/queries/.

Statements run on psycopg2's cursor, which COPY needs, so errors have psycopg2's classes with or without the pool.
"""

import re
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from dataclasses import dataclass, field
from functools import cache
from importlib.resources import files
from typing import Any

import psycopg2
from psycopg2.extensions import connection as Connection
from psycopg2.extensions import cursor as Cursor
from psycopg2.extensions import make_dsn, parse_dsn

from ntl_tasks.errors import NtlError
from ntl_tasks.store.db.pool import acquire_connection
from ntl_tasks.store.db.redaction import RedactingCursor


@cache
def load_query(name: str) -> str:
    """Return the SQL of `name`, "file.block": the text after `-- name: block` in sql/queries/file.sql."""
    file, block = name.split(".")
    text = (files("ntl_sql") / "queries" / f"{file}.sql").read_text(encoding="utf-8")
    parts = re.split(r"^-- name: (\w+)\n", text, flags=re.MULTILINE)
    return dict(zip(parts[1::2], parts[2::2], strict=True))[block].strip()


@dataclass(frozen=True)
class Transaction:
    """Runs named queries with bound parameters. Rows are named tuples."""

    cursor: Cursor
    database: Database

    @contextmanager
    def open_shared_snapshot(self) -> Iterator[Transaction]:
        """Open a read-only transaction on this one's snapshot and on another connection, for another thread."""
        with self.database.transaction(snapshot=True) as reader:
            reader.run("session.import_snapshot", snapshot_id=self.fetch_value("session.export_snapshot"))
            yield reader

    def run(self, name: str, /, **parameters: object) -> int:
        self.cursor.execute(load_query(name), parameters)
        return self.cursor.rowcount

    def fetch_all(self, name: str, /, **parameters: object) -> list[Any]:
        self.run(name, **parameters)
        return self.cursor.fetchall()

    def fetch_one(self, name: str, /, **parameters: object) -> Any:
        """Return the first row, or None."""
        self.run(name, **parameters)
        return self.cursor.fetchone()

    def fetch_value(self, name: str, /, **parameters: object) -> Any:
        """Return the first column of the first row, or None."""
        return row[0] if (row := self.fetch_one(name, **parameters)) else None


@dataclass(frozen=True)
class Database:
    url: str = field(repr=False)  # a libpq URL or DSN; a SQLAlchemy "+driver" suffix is ignored
    statement_timeout_seconds: float = 0
    pooled: bool = True  # False for short commands, which importing SQLAlchemy would slow by over 25%

    @property
    def parameters(self) -> dict[str, Any]:
        try:
            return parse_dsn(re.sub(r"^postgresql\+\w+:", "postgresql:", self.url))
        except psycopg2.ProgrammingError:  # its message quotes the URL with the password
            raise NtlError(
                "The database URL is not valid. Write it as postgresql://user:password@host:5432/name, "
                "with special characters percent-encoded."
            ) from None

    @property
    def label(self) -> str:
        """The database and server names, without the password."""
        parameters = self.parameters
        # After an unescaped @ in a password, libpq parses the rest of the password as part of the host.
        server = ":".join(parameters[key] for key in ("host", "port") if key in parameters).rpartition("@")[2]
        return f"{parameters.get('dbname', 'the default database')} on {server or 'the local server'}"

    def connect(self) -> AbstractContextManager[Connection]:
        """Open a connection outside the pool, whose session settings the caller may change."""
        return closing(psycopg2.connect(self._build_dsn(), cursor_factory=RedactingCursor))

    @contextmanager
    def transaction(self, *, snapshot: bool = False) -> Iterator[Transaction]:
        """Run the block in a transaction, as `begin` does, on a pooled connection if `pooled`."""
        lease = acquire_connection(self._build_dsn()) if self.pooled else self.connect()
        with lease as connection, self.begin(connection, snapshot=snapshot) as transaction:
            yield transaction

    @contextmanager
    def begin(self, connection: Connection, *, snapshot: bool = False) -> Iterator[Transaction]:
        """Commit unless the block raises. With `snapshot`, the transaction is read-only and REPEATABLE READ."""
        try:
            with connection.cursor(cursor_factory=RedactingCursor) as cursor:
                # READ COMMITTED overrides the server's default: after a lock wait, the holder's writes must be visible.
                mode = "REPEATABLE READ, READ ONLY" if snapshot else "READ COMMITTED"
                sql = f"SET TRANSACTION ISOLATION LEVEL {mode}; {load_query('session.configure_transaction')}"
                if connection.server_version >= 17_00_00:
                    sql += "SET LOCAL transaction_timeout = 0"
                cursor.execute(sql, {"timeout_ms": round(self.statement_timeout_seconds * 1000)})
                yield Transaction(cursor, self)
            connection.commit()
        except BaseException:
            with suppress(psycopg2.Error):  # on a lost connection, "already closed" would hide the cause
                connection.rollback()
            raise

    def _build_dsn(self) -> str:
        parameters = {"application_name": "ntl", "connect_timeout": 10, **self.parameters, "client_encoding": "UTF8"}
        if "@" in parameters.get("host", "").rpartition("/")[2]:
            raise NtlError("The database URL holds more than one @. Write the one in the password as %40.")
        return make_dsn(**parameters)
