"""Titles that do not identify an article: a placeholder, the site's name, or the name of a recurring column."""

import numpy as np
import pyarrow.compute as pc

from ntl_tasks.common.arrays import BoolArray, IndexArray, StringArray, TimestampArray
from ntl_tasks.common.timestamps import HOUR_US, MAX_TIMESTAMP, MIN_TIMESTAMP

_PLACEHOLDER_PATTERN = r"^\W*(untitled|no title|null|none|undefined)\W*$"
# A title is a placeholder once it has this many copies and they are this share of the articles.
_PLACEHOLDER_LIMITS = ((3, 0.8), (6, 0.4), (21, 0))
_MIN_RECURRING_DAYS = 3
_MIN_RECURRING_SPAN_US = 44 * HOUR_US  # the duplicates of one article can span three dates within 26 hours


def encode_titles(titles: StringArray) -> IndexArray:
    """Return a code that equal titles share, or -1 for a missing title or a placeholder word."""
    encoded = pc.utf8_lower(titles).dictionary_encode()
    is_placeholder = pc.match_substring_regex(encoded.dictionary, _PLACEHOLDER_PATTERN).to_numpy(zero_copy_only=False)
    codes = np.append(np.where(is_placeholder, -1, np.arange(len(is_placeholder))), -1).astype(np.int32)
    return codes[encoded.indices.fill_null(-1).to_numpy()]


def find_placeholders(codes: IndexArray) -> BoolArray:
    """Mark the articles whose title is missing, is a placeholder word, or is on too many of the articles."""
    copy_count = np.bincount(codes + 1)[codes + 1]
    return (codes < 0) | (copy_count >= min(max(count, share * len(codes)) for count, share in _PLACEHOLDER_LIMITS))


def find_recurring(codes: IndexArray, published_at: TimestampArray) -> BoolArray:
    """Mark the articles whose title was published on several days, such as "Morning briefing"."""
    copy_count = np.bincount(codes + 1)[codes + 1]
    is_repeated = (copy_count >= _MIN_RECURRING_DAYS) & (codes >= 0) & (published_at > MIN_TIMESTAMP)
    repeated_codes, times = codes[is_repeated], published_at[is_repeated]
    title_count = codes.max(initial=0) + 2  # the last entry is for code -1
    first_at, last_at = np.full(title_count, MAX_TIMESTAMP), np.full(title_count, MIN_TIMESTAMP)
    np.minimum.at(first_at, repeated_codes, times)
    np.maximum.at(last_at, repeated_codes, times)

    title_days = np.sort(repeated_codes.astype(np.int64) << 32 | times // (24 * HOUR_US) % 2**32)
    title_days = title_days[np.diff(title_days, prepend=-1) > 0]  # several times faster than np.unique
    day_count = np.bincount(title_days >> 32, minlength=title_count)
    return ((day_count >= _MIN_RECURRING_DAYS) & (last_at >= first_at + _MIN_RECURRING_SPAN_US))[codes]
