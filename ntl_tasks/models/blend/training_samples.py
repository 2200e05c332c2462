"""Point-in-time training examples. An hour's context comes from data.snapshot; users and labels from the fit."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from ntl_tasks.common.arrays import BoolArray, FloatArray, IndexArray, IntArray, TimestampArray, find_indices
from ntl_tasks.common.sparse import build_csr, gather_row_entries
from ntl_tasks.common.timestamps import HOUR_US, MIN_TIMESTAMP, get_day_end, get_day_start, to_date
from ntl_tasks.config import Settings
from ntl_tasks.data.context import Horizon, RecentReads, ScoringContext, UserBatch
from ntl_tasks.data.matrices import TrainingData
from ntl_tasks.data.snapshot import build_context
from ntl_tasks.models.blend.features.popularity_priors import encode_title_tokens
from ntl_tasks.models.blend.features.user import UserFeatureLookup

_MIN_DAYS, _MAX_DAYS = 4, 14
_READ_BUDGET = 4_000_000  # summed over the training days
_MAX_TITLES = 120_000  # the newest are tokenized
_AGE_PRECISION_US = HOUR_US // 3600  # of timestamps that are recovered from float32 ages


@dataclass(frozen=True)
class FirstReads:
    """One entry for each distinct (reader, article), sorted by reader."""

    reader: IndexArray  # into the fit's users
    article: IndexArray
    read_at: TimestampArray

    def select(self, mask: BoolArray) -> FirstReads:
        indices = np.flatnonzero(mask)
        return FirstReads(self.reader[indices], self.article[indices], self.read_at[indices])

    @property
    def readers(self) -> IndexArray:
        return self.reader[self._indptr[:-1]]

    @property
    def arrival_times(self) -> TimestampArray:
        """For each of `readers`, a timestamp just before their first entry."""
        return np.minimum.reduceat(self.read_at, self._indptr[:-1]) - _AGE_PRECISION_US

    @property
    def weights(self) -> FloatArray:
        """Each reader's weights sum to 1, since metrics are averaged over users."""
        counts = np.diff(self._indptr)
        return np.repeat(1 / counts, counts)

    def to_matrix(self, columns: IntArray, column_count: int) -> csr_array:
        return build_csr(self.weights, columns, self._indptr, column_count)

    @cached_property
    def _indptr(self) -> IntArray:
        return np.flatnonzero(np.diff(self.reader, prepend=-1, append=-2))


class TrainingDay(NamedTuple):
    start: int
    end: int
    reads: FirstReads


class TrainingWindow(NamedTuple):
    """All of `day`, or its hour from `as_of`, when the reads of the preceding `lag_us` have not arrived."""

    horizon: Horizon
    day: TrainingDay
    as_of: int
    lag_us: int = 0


class TrainingExample(NamedTuple):
    window: TrainingWindow
    title_tokens: csr_array  # a row for each candidate
    labels: FirstReads  # the reads within the window; `article` indexes the candidates
    is_cold: BoolArray  # for each of labels.readers

    @property
    def read_counts(self) -> FloatArray:
        return np.bincount(self.labels.article, self.labels.weights, self.title_tokens.shape[0]).astype(np.float64)


class TrainingSampler:
    def __init__(self, data: TrainingData, settings: Settings) -> None:
        self.data, self._settings = data, settings
        self._first_read_at = self._to_timestamps(np.maximum.reduceat(data.users.ages, data.users.history.indptr[:-1]))
        self.days = list(self._iterate_days_backward())[::-1]
        # On the logs' first day every user looks new, and so does every article that is dated by its first read.
        if len(self.days) >= _MIN_DAYS and self._first_read_at.min() >= self.days[0].start:
            del self.days[0]

        articles = data.context.articles
        is_old = articles.published_at < np.sort(articles.published_at)[-_MAX_TITLES:].min(initial=data.context.as_of)
        self._title_tokens = encode_title_tokens(articles.titles.take(np.where(is_old, -1, np.arange(len(is_old)))))
        columns = {genre: column for column, genre in enumerate(data.context.genres)}
        self._genre_columns = np.array([columns.get(genre, -1) for genre in data.event_index.genres], np.int32)

    def build_context(self, window: TrainingWindow) -> ScoringContext:
        if window.horizon == Horizon.HOUR:
            arrived = self.data.event_index.select_window(MIN_TIMESTAMP, window.as_of - window.lag_us)
            return build_context(arrived, window.as_of, self._settings, self.data.matrices.vocabulary)
        # A day's candidates have no reads yet. They keep the fit's publication times, inferred ones included.
        published_at = self.data.context.articles.published_at
        return replace(
            self.data.context,
            as_of=window.as_of,
            horizon=Horizon.DAY,
            candidates=find_indices((window.day.start <= published_at) & (published_at < window.day.end)),
            candidate_ids=self.data.context.candidate_ids[:0],
            recent_reads=RecentReads.create_empty(),
            newest_read_at=MIN_TIMESTAMP,
        )

    def build_example(self, window: TrainingWindow) -> tuple[TrainingExample, ScoringContext]:
        context, reads = self.build_context(window), window.day.reads
        if window.horizon == Horizon.HOUR:
            reads = reads.select((window.as_of <= reads.read_at) & (reads.read_at < window.as_of + HOUR_US))
        candidate_indices = np.full(len(context.articles.hashes), -1, np.int32)
        candidate_indices[context.candidates] = np.arange(len(context.candidates))
        reads = replace(reads, article=candidate_indices[reads.article])
        labels = reads.select(reads.article >= 0)
        is_cold = self._first_read_at[labels.readers] >= window.as_of - window.lag_us
        return TrainingExample(window, self._title_tokens[context.candidates], labels, is_cold), context

    def load_readers(self, example: TrainingExample, mask: BoolArray) -> UserBatch:
        """Load `example.labels.readers[mask]`. At the day horizon they are cold, with their profiles at sign-up."""
        window, readers = example.window, example.labels.readers[mask]
        installs_before = self._first_read_at[readers] - _AGE_PRECISION_US if window.horizon == Horizon.DAY else None
        return self.load_users(readers, window.as_of, window.lag_us, installs_before)

    def load_users(
        self, rows: IntArray, as_of: int, lag_us: int = 0, installs_before: TimestampArray | None = None
    ) -> UserBatch:
        """Load `rows` of the fit's users as of the earlier timestamp `as_of`."""
        users, context, event_index = self.data.users, self.data.context, self.data.event_index
        entries, indptr = gather_row_entries(users.history.indptr, rows)
        arrived = np.flatnonzero(users.ages[entries] > (context.as_of - as_of + lag_us) / HOUR_US)
        entries, indptr = entries[arrived], arrived.searchsorted(indptr)
        history = build_csr(users.history.data[entries], users.history.indices[entries], indptr, users.history.shape[1])
        event_rows = event_index.user_hashes.searchsorted(users.hashes[rows]).astype(np.int32)
        cutoffs = np.full(len(rows), as_of) if installs_before is None else installs_before
        profiles = event_index.profiles.get_profiles(event_rows, cutoffs, self._genre_columns, len(context.genres))
        ages = users.ages[entries] - np.float32((context.as_of - as_of) / HOUR_US)
        return UserBatch(users.hashes[rows], profiles, history, ages, users.ratings[entries])

    def create_user_lookup(self, midnight: int) -> UserFeatureLookup:
        """Return the lookup that a fit as of the earlier `midnight` would have had, less the later crawlers."""
        return UserFeatureLookup(self.data.users.hashes, lambda rows: self.load_users(rows, midnight))

    def _iterate_days_backward(self) -> Iterator[TrainingDay]:
        users, as_of, timezone = self.data.users, self.data.context.as_of, self._settings.timezone
        start, day_count, read_count = as_of, 0, 0
        while day_count < (_MAX_DAYS if read_count < _READ_BUDGET else _MIN_DAYS):
            age = users.ages.min(where=users.ages > (as_of - start) / HOUR_US, initial=np.inf)
            if age == np.inf:
                return
            day = to_date(min(int(self._to_timestamps(np.asarray(age))), start - 1), timezone)
            start, end = get_day_start(day, timezone), get_day_end(day, timezone)
            entries = np.flatnonzero((users.ages <= (as_of - start) / HOUR_US) & (users.ages > (as_of - end) / HOUR_US))
            if len(entries):  # rounding can move a read at midnight to the other day
                day_count, read_count = day_count + 1, read_count + len(entries)
                counts = np.diff(entries.searchsorted(users.history.indptr))
                reader = np.repeat(np.arange(len(users), dtype=np.int32), counts)
                read_at = self._to_timestamps(users.ages[entries]).clip(start, end - 1)
                yield TrainingDay(start, end, FirstReads(reader, users.history.indices[entries], read_at))

    def _to_timestamps(self, ages: FloatArray) -> TimestampArray:
        return self.data.context.as_of - (ages.astype(np.float64) * HOUR_US).astype(np.int64)
