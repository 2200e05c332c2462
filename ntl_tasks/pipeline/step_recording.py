"""The duration and error of each step, in ntl.steps."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime

from ntl_tasks.errors import NtlError
from ntl_tasks.pipeline.context import PipelineContext
from ntl_tasks.store.db.server_marker import record_external_database
from ntl_tasks.store.monitoring.checks import StepRecord, upsert_step

log = logging.getLogger(__name__)


@contextmanager
def record_step(context: PipelineContext, name: str) -> Iterator[None]:
    """Record the start of the block, then its duration and any exception. The caller of a task wraps it in this."""
    started_at, start = datetime.now(UTC), time.monotonic()

    def write_record(seconds: float | None = None, error: str | None = None) -> None:
        step = StepRecord(context.run.dag_id, context.run.run_id, name, started_at, seconds, error)
        with context.database.transaction() as transaction:
            upsert_step(transaction, step)

    write_record()
    record_external_database(context.file, context.database)
    try:
        yield
    except Exception as error:
        # Only the message of an NtlError is known to contain no user id.
        with suppress(Exception):  # the database may be what failed
            write_record(time.monotonic() - start, str(error) if isinstance(error, NtlError) else type(error).__name__)
        raise
    write_record(seconds := time.monotonic() - start)
    log.info("%s took %.1f s", name, seconds)
