"""Checking and upgrading the schema version, which is the highest row of ntl_data.migrations.

Every release of ntl reads that table, so an older one rejects a newer schema, and the check needs no Alembic import.
"""

import logging
import time
from importlib.resources import files
from pathlib import Path

from psycopg2 import errors

from ntl_tasks.errors import NtlError
from ntl_tasks.store.db.engine import Database, Transaction
from ntl_tasks.store.db.pg_statistics import purge_statistics

log = logging.getLogger(__name__)

_LOCK_TIMEOUT_SECONDS = 600
_MAX_RETRY_DELAY_SECONDS = 10


def read_migrations() -> list[str]:
    """Return the scripts of sql/migrations/ in order. Script n creates schema version n."""
    return _read_scripts("migrations")


def _read_scripts(directory: str) -> list[str]:
    return [path.read_text(encoding="utf-8") for path in sorted(Path(str(files("ntl_sql")), directory).glob("*.sql"))]


def fetch_schema_version(transaction: Transaction) -> int:
    """Return 0 for an empty database."""
    return transaction.fetch_value("schema.version") if transaction.fetch_value("schema.exists") else 0


def ensure_schema(database: Database, *, upgrade: bool = False) -> None:
    """Initialize an empty database. Migrate an outdated one if `upgrade`, else raise NtlError."""
    expected = len(read_migrations())
    with database.transaction() as transaction:
        version = _validate_schema(transaction, expected)
    if 0 < version < expected and not upgrade:
        raise NtlError(
            f"The schema of {database.label} is version {version}, and this ntl needs {expected}. Run `ntl migrate`."
        )
    if version < expected:
        migrate_schema(database)


def migrate_schema(database: Database, target_version: int | None = None) -> tuple[int, int]:
    """Apply the pending migrations up to `target_version` (default: all), and return the versions before and after."""
    target = target_version or len(read_migrations())
    with database.transaction() as transaction:
        initial_version = version = _validate_schema(transaction, target)
    while version < target:
        version = _apply_with_retries(database, target)
    if 0 < initial_version < target and target_version is None:
        purge_statistics(database)  # of the users who were erased before the upgrade
    return initial_version, target


def _apply_with_retries(database: Database, target_version: int) -> int:
    deadline, retry_delay = time.monotonic() + _LOCK_TIMEOUT_SECONDS, 0.25
    while True:
        try:
            return _apply_next_migration(database, target_version)
        except errors.LockNotAvailable, errors.DeadlockDetected:
            cause = f"Another session's open transaction, or a dump, holds a lock on a table of {database.label}"
            if time.monotonic() > deadline:
                raise NtlError(f"{cause}. End it, and run `ntl migrate` again to resume the upgrade.") from None
            log.info("%s. Retrying in %g s", cause, retry_delay)
            time.sleep(retry_delay)
            retry_delay = min(2 * retry_delay, _MAX_RETRY_DELAY_SECONDS)


def _apply_next_migration(database: Database, target_version: int) -> int:
    """Commit one migration, which releases its table locks, or all for an empty database. Return the new version."""
    from ntl_tasks.store.db.alembic_runner import begin_migration, run_revisions  # 0.3 s

    scripts = read_migrations()
    with begin_migration(database) as (connection, transaction):
        transaction.run("schema.lock")
        version = _validate_schema(transaction, target_version)  # a concurrent migrator may have advanced it
        next_version = min(version + 1, target_version) if version else target_version
        transaction.run("schema.limit_lock_waits")
        run_revisions(connection, transaction, scripts[:next_version], version)
        if version < next_version == len(scripts):
            transaction.run("schema.defer_function_checks")
            for definition in _read_scripts("functions"):
                transaction.cursor.execute(definition)
    return next_version


def _validate_schema(transaction: Transaction, max_version: int) -> int:
    """Return the schema version. Raise NtlError if it exceeds `max_version`, or if the encoding is unsupported."""
    label, version = transaction.database.label, fetch_schema_version(transaction)
    if version > max_version:
        raise NtlError(
            f"The schema of {label} is version {version}, newer than the {max_version} that this ntl knows. "
            "Upgrade ntl."
        )
    encoding = transaction.fetch_value("schema.encoding")
    # SQL_ASCII stores UTF-8 bytes unchanged, so a database that already has the schema is accepted.
    if encoding != "UTF8" and not (version and encoding == "SQL_ASCII"):
        raise NtlError(
            f"The encoding of {label} is {encoding}, and ntl needs UTF8 (UTF-8). "
            "Use a database made with: CREATE DATABASE name ENCODING 'UTF8' TEMPLATE template0."
            + (" Move the data there with pg_dump and pg_restore, as in docs/maintenance.md." if version else "")
        )
    return version
