"""Inter-process file locks (flock). The kernel releases a lock when its holder exits, so none becomes stale."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path


@contextmanager
def acquire_lock(path: Path, *, shared: bool = False, blocking: bool = True) -> Iterator[int]:
    """Lock a directory or a file, which is created if missing. A child that inherits the descriptor keeps the lock."""
    descriptor = os.open(path, os.O_RDONLY if path.is_dir() else os.O_RDWR | os.O_CREAT, 0o600)
    try:
        fcntl.flock(descriptor, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | (0 if blocking else fcntl.LOCK_NB))
        yield descriptor
    finally:
        os.close(descriptor)


def is_locked(path: Path) -> bool:
    with suppress(BlockingIOError), acquire_lock(path, blocking=False):
        return False
    return True
