"""Candidate selection: the articles that may be recommended at a timestamp. Articles are rows of the event index."""

import numpy as np

from ntl_tasks.common.arrays import BoolArray, IntArray, TimestampArray, find_indices
from ntl_tasks.common.timestamps import HOUR_US, MIN_TIMESTAMP
from ntl_tasks.config import Settings
from ntl_tasks.data.event_index import EventIndex

FRESH_SPAN_US = 24 * HOUR_US
_MIN_DATED_SHARE = 0.1  # of the articles, for a catalog to count as dated
_MIN_PUBLIC_READERS = 50  # in a day: more than a newsroom's previews


def find_drafts(is_inferred: BoolArray, is_current: BoolArray, reader_counts: IntArray) -> BoolArray:
    """In a catalog that supplies `published_at`, mark the articles without one that have few readers.

    `is_current` marks the articles, published or read in the window, that show whether the catalog supplies it.
    """
    dated_count = np.count_nonzero(is_current & ~is_inferred)
    is_dated = dated_count >= max(1, _MIN_DATED_SHARE * np.count_nonzero(is_current))
    return is_dated & is_inferred & (reader_counts < _MIN_PUBLIC_READERS)


def select_candidates(
    event_index: EventIndex,
    as_of: int,
    is_eligible: BoolArray,
    published_at: TimestampArray,
    reader_counts: IntArray,
    is_crawler: BoolArray,
    settings: Settings,
) -> BoolArray:
    """Mark the eligible articles that are fresh or still read, and the newest others if lists would be short."""
    is_candidate = is_eligible & ((published_at >= as_of - FRESH_SPAN_US) | (reader_counts > 0))
    serving, candidate_count = settings.serving, int(is_candidate.sum())
    # Only a user with about as many reads as there are candidates can get a short list.
    users = find_indices((np.diff(event_index.reads.indptr) > candidate_count - serving.k) & ~is_crawler)
    missing_count = max(0, serving.k + serving.spare - candidate_count)
    if not (len(users) or missing_count):
        return is_candidate

    # Take as many of the newest inactive articles as give a full stored list, and each of `users` k unread candidates.
    inactive = find_indices(is_eligible & ~is_candidate)
    newest_inactive = inactive[np.argsort(-published_at[inactive], kind="stable")]
    reads = event_index.get_interactions(users, MIN_TIMESTAMP, event_index.until)
    order = np.where(is_candidate, 0, len(newest_inactive) + 1)
    order[newest_inactive] = 1 + np.arange(len(newest_inactive))
    while missing_count < len(newest_inactive):
        max_read_count = np.bincount(reads.row_indices[order[reads.article] <= missing_count]).max(initial=0)
        if (required_count := serving.k + int(max_read_count) - candidate_count) <= missing_count:
            break
        missing_count = required_count
    is_candidate[newest_inactive[:missing_count]] = True
    return is_candidate
