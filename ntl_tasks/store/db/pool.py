"""The connection pool: one SQLAlchemy engine per DSN and process."""

import os
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from typing import TYPE_CHECKING, Any

import psycopg2

if TYPE_CHECKING:
    from sqlalchemy import Engine

MAX_ENGINES = 4
# DISCARD ALL, except that query plans stay cached and the settings that the driver made at connect time are restored.
_RESET_SESSION = """
    CLOSE ALL; RESET SESSION AUTHORIZATION; RESET ROLE; RESET ALL; UNLISTEN *; DEALLOCATE ALL; DISCARD TEMP;
    SELECT pg_advisory_unlock_all(); SET client_encoding = 'UTF8'; SET DateStyle = 'ISO'; SET application_name = %s
"""
_engines: dict[str, Engine] = {}
os.register_at_fork(after_in_child=_engines.clear)  # psycopg2 does not close a connection that a child inherited


@contextmanager
def acquire_connection(dsn: str) -> Iterator[Any]:
    """Check out a psycopg2 connection. Afterwards reset its session, or discard it if the block or the reset failed."""
    with closing(_get_engine(dsn).raw_connection()) as proxy:
        connection: Any = proxy.dbapi_connection
        is_reusable = False
        try:
            yield connection
            with suppress(psycopg2.Error), connection.cursor() as cursor:  # the caller's work is already committed
                connection.autocommit = True
                cursor.execute(_RESET_SESSION, [connection.info.dsn_parameters.get("application_name", "")])
                connection.autocommit, connection.notices, is_reusable = False, [], True
        finally:
            if not is_reusable:
                proxy.invalidate()


def dispose_engines(keep_count: int = 0) -> None:
    """Close the idle connections of all engines but the newest `keep_count`."""
    for dsn in list(_engines)[::-1][keep_count:]:
        if engine := _engines.pop(dsn, None):
            engine.dispose()


def _get_engine(dsn: str) -> Engine:
    from sqlalchemy import create_engine  # 0.2 s, which unpooled commands avoid

    if engine := _engines.get(dsn):
        return engine
    dispose_engines(keep_count=MAX_ENGINES - 1)
    engine = create_engine(
        "postgresql+psycopg2://",
        creator=lambda: psycopg2.connect(dsn),  # SQLAlchemy's URL parser lacks some of libpq's forms
        max_overflow=-1,  # a checkout never waits, so nested transactions cannot deadlock
        pool_pre_ping=True,  # replaces connections after a server restart
        pool_recycle=240,  # seconds: before a firewall silently drops an idle connection
        use_native_hstore=False,
    )
    return _engines.setdefault(dsn, engine)
