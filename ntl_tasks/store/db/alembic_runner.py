"""Running SQL scripts as Alembic revisions, built in memory: `alembic.command` needs a Python file for each."""

from collections.abc import Iterator
from contextlib import contextmanager
from types import SimpleNamespace
from typing import Any

from alembic.runtime.migration import MigrationContext, RevisionStep, StampStep
from alembic.script.revision import Revision, RevisionMap
from sqlalchemy import Connection, StaticPool, create_engine
from sqlalchemy.exc import DBAPIError

from ntl_tasks.store.db.engine import Database, Transaction


@contextmanager
def begin_migration(database: Database) -> Iterator[tuple[Connection, Transaction]]:
    """Begin a transaction outside the pool, and yield it as a SQLAlchemy connection and as a Transaction."""
    with database.connect() as driver_connection:
        engine = create_engine("postgresql+psycopg2://", creator=lambda: driver_connection, poolclass=StaticPool)
        try:
            with engine.begin() as connection, database.begin(driver_connection) as transaction:
                yield connection, transaction
        except DBAPIError as error:
            raise error.orig or error from None  # callers catch psycopg2's classes


def run_revisions(connection: Connection, transaction: Transaction, scripts: list[str], current_version: int) -> None:
    """Upgrade from `current_version` to version `len(scripts)`, within `transaction`. Script n is revision "000n"."""

    def build_revision(version: int, script: str) -> Any:
        def upgrade() -> None:
            transaction.cursor.execute(script)
            transaction.run("schema.record", version=version)

        revision: Any = Revision(f"{version:04}", f"{version - 1:04}" if version > 1 else None)
        revision.module, revision.doc = SimpleNamespace(upgrade=upgrade), None
        return revision

    revision_map: Any = RevisionMap(lambda: [build_revision(*item) for item in enumerate(scripts, start=1)])
    # Releases up to schema 8 migrate without Alembic, so its version table is stamped from ntl_data.migrations.
    steps: list[Any] = [StampStep(None, f"{current_version:04}", True, True)] if current_version else []
    for version in range(current_version + 1, len(scripts) + 1):
        steps.append(RevisionStep(revision_map, revision_map.get_revision(f"{version:04}"), is_upgrade=True))
    transaction.run("schema.create_data_schema")
    # In ntl_data, the version table cannot collide with Airflow's alembic_version in a shared database.
    options = {"fn": lambda *_: steps, "purge": True, "version_table_schema": "ntl_data"}
    MigrationContext.configure(connection, opts=options).run_migrations()
