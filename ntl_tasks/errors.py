"""The base class of errors that are reported as a message instead of a traceback."""

import errno
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches

from ntl_tasks.escaping import escape_lines


class NtlError(Exception):
    """A non-retryable error that the user can fix. The message says how."""

    def __str__(self) -> str:
        """Escape control characters, since messages quote untrusted names and reach terminals and task logs."""
        return escape_lines(super().__str__())


@contextmanager
def report_full_disk(directory: object, advice: str = "Free some space there.") -> Iterator[None]:
    """Convert an out-of-space OSError, which names no path, to an NtlError that names `directory`."""
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        raise NtlError(f"Cannot write to {directory}: {os.strerror(error.errno)}. {advice}") from None


def suggest_choice(value: str, choices: Iterable[str]) -> str:
    """Return a sentence that suggests the choice closest to `value`, or lists all `choices`."""
    names = sorted(choices)
    matches = get_close_matches(value, names, n=1)
    return f"Did you mean {matches[0]}?" if matches else f"Choose from: {', '.join(names)}."
