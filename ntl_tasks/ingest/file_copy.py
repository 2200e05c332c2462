"""A private copy of one version of a file, so that what is read is what was hashed, even during a concurrent write."""

import hashlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import IO

from ntl_tasks.ingest.discovery import SourceFile
from ntl_tasks.ingest.source_schema import FileRejectedError

_CHUNK_BYTES = 1 << 18  # so that a chunk is hashed and written while it is in the processor's cache
_MAX_ATTEMPTS = 4


def copy_file(file: SourceFile, copy: IO[bytes], prefix_sizes: Iterable[int]) -> dict[int, str]:
    """Copy `file`, and return the SHA-256 digests of its content and of its prefixes of `prefix_sizes`, by size.

    Raises FileNotFoundError if it was deleted, FileRejectedError if it is unreadable, and OSError for a failed write.
    """
    sizes = set(prefix_sizes)
    previous: dict[int, str] = {}
    get_version = reject_on_read_error()(file.get_version)
    version = get_version()
    for _ in range(_MAX_ATTEMPTS):
        previous_size = max(previous, default=0)
        try:
            digests = _copy_and_hash(file, copy, sizes | previous.keys())
        except FileRejectedError:  # a ranged request also fails if a shorter object has replaced this one
            if version == (version := get_version()):
                raise
            continue
        if version == (version := get_version()):
            return digests
        is_local = "://" not in file.path
        if is_local and previous and digests.get(previous_size) == previous[previous_size]:  # it is being appended to
            copy.truncate(previous_size)
            return previous
        previous = digests
    raise FileRejectedError(f"it was overwritten during each of {_MAX_ATTEMPTS} reads. The next load tries again.")


@contextmanager
def reject_on_read_error() -> Iterator[None]:
    """Convert an OSError, other than FileNotFoundError, to a FileRejectedError. Also usable as a decorator."""
    try:
        yield
    except FileNotFoundError:
        raise
    except PermissionError:
        raise FileRejectedError("there is no permission to read it.") from None
    except OSError as error:
        raise FileRejectedError(f"it cannot be read: {(error.strerror or str(error)).rstrip('.')}.") from None


def _copy_and_hash(file: SourceFile, copy: IO[bytes], prefix_sizes: Iterable[int]) -> dict[int, str]:
    digest, digests, size = hashlib.sha256(), {}, 0
    copy.seek(0)
    copy.truncate()
    with reject_on_read_error()(file.open)() as original:
        read_bytes = reject_on_read_error()(original.read)  # a failed write must not reject the file
        for stop in [*sorted(prefix_sizes), float("inf")]:
            while size < stop and (chunk := read_bytes(int(min(stop - size, _CHUNK_BYTES)))):
                digest.update(chunk)
                size += copy.write(chunk)
            digests[size] = digest.hexdigest()
    copy.seek(0)
    return digests
