"""Opening the project and the database of a command, and the options that commands share."""

import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from datetime import date, datetime
from typing import TYPE_CHECKING, Annotated, Any
from zoneinfo import ZoneInfo

import typer

from ntl_tasks.common.dag_ids import DAILY_DAG_ID
from ntl_tasks.errors import NtlError
from ntl_tasks.escaping import escape_control_characters

if TYPE_CHECKING:
    from ntl_tasks.config import ProjectFile
    from ntl_tasks.pipeline.context import PipelineContext
    from ntl_tasks.store.db.engine import Database

_VALID_YEARS = range(1900, 3000)
_FULL_DISK_FREE_BYTES = 32 << 20  # two WAL segments

Force = Annotated[bool, typer.Option("--force", help="Accept failed checks and continue.")]
Raw = Annotated[bool, typer.Option("--raw", help="Do not prefix spreadsheet formulas with '.")]


def get_database_url() -> str | None:
    return os.environ.get("NTL_DATABASE_URL") or None


@contextmanager
def open_database(file: ProjectFile, url: str | None, *, pooled: bool = False) -> Iterator[Database]:
    """Yield the database at `url`. With None, run the embedded server, unless the project has used an external one.

    `pooled` imports SQLAlchemy, which takes longer than all the connections of a short command.
    """
    from psycopg2.errors import DiskFull, OperationalError

    from ntl_tasks.store.db.engine import Database
    from ntl_tasks.store.db.server_marker import require_no_external_artifacts, require_no_marker

    with ExitStack() as stack:
        if url:
            database = Database(url, pooled=pooled)
        else:
            from ntl_tasks.local.postgres import run_embedded_postgres

            require_no_marker(file)
            database = Database(stack.enter_context(run_embedded_postgres(file.home)), pooled=pooled)
            require_no_external_artifacts(file, database)
        try:
            yield database
        except OperationalError as error:
            # A server that cannot extend its write-ahead log shuts down, and the client sees only a lost connection.
            if isinstance(error, DiskFull) or (not url and shutil.disk_usage(file.home).free < _FULL_DISK_FREE_BYTES):
                location = f"the data directory of {database.label}" if url else file.home / "postgres"
                raise NtlError(f"PostgreSQL is out of disk space in {location}: {error}") from None
            raise


def open_project(context: typer.Context, **options: Any) -> AbstractContextManager[PipelineContext]:
    """Call `connect_project` with the settings file of --config, which is `context.obj`, and NTL_DATABASE_URL."""
    from ntl_tasks.config import read_project_file

    return connect_project(read_project_file(context.obj), get_database_url(), **options)


@contextmanager
def connect_project(
    file: ProjectFile, url: str | None, *, dag_id: str = DAILY_DAG_ID, read_only: bool = False, pooled: bool = False
) -> Iterator[PipelineContext]:
    """Open the database and check its schema. Unless `read_only`, name it on stderr before it is changed."""
    from ntl_tasks.pipeline.context import PipelineContext, RunIdentity
    from ntl_tasks.store.db.migrations import ensure_schema
    from ntl_tasks.store.db.server_marker import record_external_database

    with open_database(file, url, pooled=pooled) as database:
        ensure_schema(database, upgrade=not url)
        record_external_database(file, database)
        if not read_only:
            print(escape_control_characters(describe_database(database)), file=sys.stderr)
        yield PipelineContext(file, database, RunIdentity(dag_id))


def describe_database(database: Database) -> str:
    """Name `database`, and flag the embedded one, which is the default in a shell without NTL_DATABASE_URL."""
    suffix = "" if database.url == get_database_url() else " (embedded, as NTL_DATABASE_URL is not set)"
    return f"Database: {database.label}{suffix}"


def build_day_option(name: str, help: str) -> Any:
    return typer.Option(name, parser=_parse_day, metavar="YYYY-MM-DD", help=help)


def _parse_day(text: str) -> date:
    try:
        day = date.fromisoformat(text)
    except ValueError:
        raise typer.BadParameter(f"{escape_control_characters(text)} is not a day such as 2024-03-31.") from None
    if day.year not in _VALID_YEARS:
        raise typer.BadParameter(f"{text} is too far from today.")
    return day


def parse_time(text: str, zone: ZoneInfo) -> datetime:
    """Parse ISO 8601. A time without an offset is in `zone`."""
    try:
        timestamp = datetime.fromisoformat(text)
    except ValueError:
        raise NtlError(f"{text} is not a time such as 2024-03-31T09:00.") from None
    if timestamp.year not in _VALID_YEARS:
        raise NtlError(f"{text} is too far from today.")
    return timestamp if timestamp.tzinfo else timestamp.replace(tzinfo=zone)
