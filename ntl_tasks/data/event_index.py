"""The in-memory index of reads, installs and articles, in a canonical order that is independent of load order.

Users and articles are sorted by the hash of their id, and names alphabetically. So any subset of rows has the same
order, and every floating-point sum over it the same value, whatever else the index holds.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import pyarrow.compute as pc

from ntl_tasks.common.arrays import (
    BoolArray,
    FloatArray,
    HashArray,
    IndexArray,
    IntArray,
    StringArray,
    TimestampArray,
    broadcast_scalar,
    find_indices,
)
from ntl_tasks.common.hashing import hash_strings
from ntl_tasks.common.jit import jit_compile
from ntl_tasks.common.sparse import get_entry_range, get_row_indices
from ntl_tasks.common.timestamps import HOUR_US, MAX_TIMESTAMP, MIN_TIMESTAMP
from ntl_tasks.data.catalog import ArticleRevisions, index_catalog
from ntl_tasks.data.events import Events
from ntl_tasks.data.profiles import ProfileIndex
from ntl_tasks.data.user_events import UserEventIndex, group_by_user

_LATEST_SPAN_US = 50 * HOUR_US  # a day, and the day of recent reads before it


@dataclass(frozen=True)
class Interactions:
    """Distinct (user, article) reads in CSR form. The nth requested user has the entries indptr[n]:indptr[n + 1]."""

    indptr: IntArray
    article: IndexArray  # or its column, if a column map was given
    first_at: TimestampArray
    last_at: TimestampArray
    rating: FloatArray  # the latest rating, else NaN

    @cached_property
    def row_indices(self) -> IndexArray:
        return get_row_indices(self)

    @cached_property
    def first_read_times(self) -> TimestampArray:
        """By user. Every user must have an entry."""
        return np.minimum.reduceat(self.first_at, self.indptr[:-1])


class LastReads(NamedTuple):
    """The time of the last read in a window, or MIN_TIMESTAMP."""

    by_user: TimestampArray
    by_article: TimestampArray


@dataclass(frozen=True)
class EventIndex:
    user_ids: StringArray
    user_hashes: HashArray
    article_ids: StringArray
    article_hashes: HashArray
    genres: tuple[str, ...]
    genre_first_installed_at: TimestampArray
    reads: UserEventIndex
    latest_reads: UserEventIndex  # a copy of the reads from `latest_since` on: a replay's hours scan only these
    latest_since: int
    earlier_last_reads: LastReads  # before `latest_since`
    profiles: ProfileIndex
    catalog: ArticleRevisions
    since: int = MIN_TIMESTAMP  # every method ignores the reads outside [since, until)
    until: int = MAX_TIMESTAMP

    def select_window(self, since: int, until: int) -> Self:
        return replace(self, since=max(self.since, since), until=min(self.until, until))

    def get_interactions(
        self, users: IndexArray, since: int, until: int, column_map: IndexArray | None = None
    ) -> Interactions:
        """Return the deduplicated reads of `users`. `column_map` renumbers articles, and drops those mapped to -1."""
        since, until = max(since, self.since), min(until, self.until)
        reads = self.latest_reads if since >= self.latest_since else self.reads
        result = Interactions(*_deduplicate_reads(reads, reads.values, users, since, until, column_map))
        return replace(result, rating=broadcast_scalar(np.nan, len(result.article))) if reads.values is None else result

    def get_last_reads(self, since: int, until: int) -> LastReads:
        since, until, all_users = max(since, self.since), min(until, self.until), np.ones(len(self.user_ids), bool)
        if until < self.latest_since:
            return _find_last_reads(self.reads, since, until, all_users, len(self.article_ids))
        last = _find_last_reads(self.latest_reads, since, until, all_users, len(self.article_ids))
        if since < self.latest_since:
            for times, earlier_times in zip(last, self.earlier_last_reads, strict=True):
                np.maximum(times, np.where(earlier_times >= since, earlier_times, MIN_TIMESTAMP), out=times)
        return last

    def find_readers(self, since: int, until: int) -> IndexArray:
        return find_indices(self.get_last_reads(since, until).by_user > MIN_TIMESTAMP)

    def has_read_before(self, users: IndexArray, until: int) -> BoolArray:
        return _has_read(self.reads.indptr, self.reads.timestamps, users, self.since, min(until, self.until))

    def find_articles_read_by(self, user_mask: BoolArray) -> BoolArray:
        last = _find_last_reads(self.reads, self.since, self.until, user_mask, len(self.article_ids))
        return last.by_article > MIN_TIMESTAMP

    def find_article_rows(self, hashes: HashArray) -> IndexArray:
        """Return the row of each article hash, or -1 if it is no longer indexed."""
        rows = np.searchsorted(self.article_hashes, hashes).astype(np.int32)
        return np.where(np.append(self.article_hashes, np.uint64(0))[rows] == hashes, rows, -1)

    def get_first_read_bound(self, articles: IndexArray) -> int:
        """Return a timestamp before which none of `articles` was read."""
        has_earlier_read = self.earlier_last_reads.by_article[articles] > MIN_TIMESTAMP
        return MIN_TIMESTAMP if has_earlier_read.any() else self.latest_since


def build_event_index(events: Events) -> EventIndex:
    """Release each part of `events` once it is indexed, which halves peak memory if the caller holds no reference."""
    user_hashes, article_hashes = hash_strings(events.user_ids), hash_strings(events.article_ids)
    user_order, article_order = np.argsort(user_hashes), np.argsort(article_hashes)
    genre_order = pc.sort_indices(events.genres).to_numpy()
    orders = (user_order, article_order, genre_order)
    user_map, article_map, genre_map = (invert_indices(order, len(order)) for order in orders)
    user_ids, article_ids = events.user_ids.take(user_order), events.article_ids.take(article_order)
    genres = tuple(events.genres.take(genre_order).to_pylist())
    catalog, reads, installs = index_catalog(events.catalog, article_map), events.reads, events.installs
    checkpoint_at = events.since - HOUR_US  # training requests a profile as of just before a first read
    del events

    first_installed_at = np.full(len(genres), MAX_TIMESTAMP)
    np.minimum.at(first_installed_at, installs.genre, installs.timestamp)
    by_user = group_by_user(installs.user, user_map, installs.genre, genre_map, installs.timestamp, installs.count)
    del installs
    profiles = ProfileIndex.from_installs(by_user, len(genres), checkpoint_at)
    del by_user
    user_reads = group_by_user(reads.user, user_map, reads.article, article_map, reads.timestamp, reads.rating)
    del reads
    latest_since = int(user_reads.timestamps.max(initial=0)) - _LATEST_SPAN_US
    return EventIndex(
        user_ids,
        user_hashes[user_order],
        article_ids,
        article_hashes[article_order],
        genres,
        first_installed_at[genre_order],
        user_reads,
        user_reads.select_since(latest_since),
        latest_since,
        _find_last_reads(user_reads, MIN_TIMESTAMP, latest_since, np.ones(len(user_map), bool), len(article_map)),
        profiles,
        catalog,
    )


def invert_indices(indices: IntArray, count: int) -> IndexArray:
    """For each of range(count), return its position in `indices`, or -1. An index of -1 is ignored."""
    positions = np.full(count + 1, -1, np.int32)
    positions[indices] = np.arange(len(indices), dtype=np.int32)
    return positions[:-1]


@jit_compile
def _find_last_reads(reads: UserEventIndex, since: int, until: int, mask: BoolArray, article_count: int) -> LastReads:
    indptr, articles, timestamps, _ = reads
    by_user, by_article = np.full(len(mask), MIN_TIMESTAMP), np.full(article_count, MIN_TIMESTAMP)
    for user in range(len(mask)):
        if mask[user]:
            for event in get_entry_range(indptr, user):
                timestamp = timestamps[event]
                if since <= timestamp < until:
                    article = np.uint32(articles[event])
                    by_user[user] = max(by_user[user], timestamp)
                    by_article[article] = max(by_article[article], timestamp)
    return LastReads(by_user, by_article)


@jit_compile
def _has_read(indptr: IntArray, timestamps: TimestampArray, users: IndexArray, since: int, until: int) -> BoolArray:
    has_read = np.zeros(len(users), np.bool_)
    for index, user in enumerate(users):
        for event in get_entry_range(indptr, user):
            if since <= timestamps[event] < until:
                has_read[index] = True
                break
    return has_read


@jit_compile
def _deduplicate_reads(
    reads: UserEventIndex,
    values: FloatArray | None,
    users: IndexArray,
    since: int,
    until: int,
    column_map: IndexArray | None,
) -> tuple[IntArray, IndexArray, TimestampArray, TimestampArray, FloatArray]:
    indptr, articles, timestamps, _ = reads
    capacity, new_indptr = (indptr[users + 1] - indptr[users]).sum(), np.zeros(len(users) + 1, np.int64)
    columns, ratings = np.empty(capacity, np.int32), np.empty(0 if values is None else capacity, np.float32)
    first_at, last_at = np.empty(capacity, np.int64), np.empty(capacity, np.int64)
    entry, count, rated_at = np.uint64(0), 0, MIN_TIMESTAMP
    for row, user in enumerate(users):
        previous = -1
        for event in get_entry_range(indptr, user):
            time = timestamps[event]
            column = articles[event] if column_map is None else column_map[np.uint32(articles[event])]
            if (time < since) | (time >= until) | (column < 0):
                continue
            if column == previous:
                first_at[entry], last_at[entry] = min(first_at[entry], time), max(last_at[entry], time)
            else:
                entry, count, previous, rated_at = np.uint64(count), count + 1, column, MIN_TIMESTAMP
                columns[entry], first_at[entry], last_at[entry] = column, time, time
                if values is not None:
                    ratings[entry] = np.nan
            if values is not None:
                rating = values[event]
                if not np.isnan(rating) and (time > rated_at or (time == rated_at and rating > ratings[entry])):
                    ratings[entry], rated_at = rating, time
        new_indptr[row + 1] = count
    return new_indptr, columns[:count], first_at[:count], last_at[:count], ratings[:count]
