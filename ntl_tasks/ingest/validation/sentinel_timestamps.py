"""Sentinel values that systems write in a timestamp column in place of null."""

from datetime import date

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ntl_tasks.common.timestamps import HOUR_US

_DAY_US = 24 * HOUR_US  # more than any UTC offset
# The zero of Unix, of SQL Server's two types, and of spreadsheets. That of Go, .NET or Windows is before any of them.
_ZERO_DAYS = (date(1970, 1, 1), date(1900, 1, 1), date(1753, 1, 1), date(1899, 12, 30))
_ZERO_TIMESTAMPS = [(day - date(1970, 1, 1)).days * _DAY_US for day in _ZERO_DAYS]
_MIN_REAL_TIMESTAMP = (date(1699, 1, 1) - date(1970, 1, 1)).days * _DAY_US  # limits.earliest_day is always later
_ZERO_PATTERN = r"^(?:0+(?:\.0+)?$|-?000[01][-/.]\d|0[01]?[-/.]0[01]?[-/.]000[01]\b|00[-/.]00[-/.]00\b|-infinity$)"
_OPEN_ENDED_PATTERN = (
    r"^(?:false|f|no|n|never|none|null|nil|\+?inf|\+?infinity|-\d+)$"
    r"|^\D*(?:\d\d?\D+){0,2}[29]999(?:\D|$)|^\+\d{5,}-|^25340\d{7}(?:\d{3}){0,2}$"  # a year of 2999, 9999 or later
)


def find_zero_timestamps(column: pa.Array, timestamps: pa.Array) -> np.ndarray:
    """Mark the rows of `column` that hold a zero time in any zone. `timestamps` is null where it did not parse."""
    values = timestamps.to_numpy(zero_copy_only=False)
    is_zero = values < _MIN_REAL_TIMESTAMP
    if (values < _DAY_US).any():
        for zero_us in _ZERO_TIMESTAMPS:
            is_zero |= np.abs(values - zero_us) < _DAY_US
    if timestamps.null_count > column.null_count:
        is_zero |= _match_strings(column, _ZERO_PATTERN)
    return is_zero


def find_open_ended_timestamps(column: pa.Array, timestamps: pa.Array) -> np.ndarray:
    """Mark the rows of an end time, such as `withdrawn_at`, whose value means that there is no end."""
    is_open = find_zero_timestamps(column, timestamps) | (timestamps.to_numpy(zero_copy_only=False) < 0)
    is_open |= _match_strings(column, _OPEN_ENDED_PATTERN) & timestamps.is_null().to_numpy(zero_copy_only=False)
    return is_open & ~_match_strings(column, "^1$")  # a boolean flag, although it is also an epoch number


def _match_strings(column: pa.Array, pattern: str) -> np.ndarray:
    if not pa.types.is_string(column.type):
        return np.zeros(len(column), bool)
    return pc.match_substring_regex(column, pattern, ignore_case=True).fill_null(False).to_numpy(zero_copy_only=False)
