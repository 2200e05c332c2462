"""Sending COPY streams from a thread, overlapping the server's work. Without it, a large load takes 20% longer."""

from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from io import BytesIO
from typing import Any

from ntl_tasks.store.db.engine import Transaction
from ntl_tasks.store.db.redaction import RedactingCursor

_MAX_PENDING_COPIES = 4  # each holds its rows in memory


@contextmanager
def buffer_copies(transaction: Transaction) -> Iterator[Transaction]:
    """Yield a view of `transaction` in which a COPY from memory is asynchronous. Use only the view within the block.

    Statements still run in order. The error of a COPY is raised by a later statement, or when the block ends.
    """
    with transaction.cursor.connection.cursor(cursor_factory=_BufferedCopyCursor) as cursor, cursor.executor:
        yield Transaction(cursor, transaction.database)
        cursor.wait()


class _BufferedCopyCursor(RedactingCursor):
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.executor = ThreadPoolExecutor(1)
        self._pending: deque[Future[None]] = deque()

    def wait(self, max_pending: int = 0) -> None:
        while len(self._pending) > max_pending:
            self._pending.popleft().result()

    def execute(self, query: Any, vars: Any = None) -> None:
        self.wait()
        super().execute(query, vars)

    def mogrify(self, query: Any, vars: Any = None) -> bytes:
        self.wait()  # quoting uses the connection too
        return super().mogrify(query, vars)

    def copy_expert(self, sql: Any, file: Any, size: int = 8192) -> None:
        if isinstance(file, BytesIO):
            self._pending.append(self.executor.submit(super().copy_expert, sql, file, size))
            self.wait(_MAX_PENDING_COPIES)
        else:
            self.wait()
            super().copy_expert(sql, file, size)
