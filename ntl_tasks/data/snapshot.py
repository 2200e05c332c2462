"""The point-in-time cut: the only place where events at or after `as_of` are hidden from the models.

`build_snapshot` builds the ScoringContext and `Snapshot.load_user_batch` a UserBatch. Neither refers to the event log.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from ntl_tasks.common.arrays import BoolArray, IndexArray, IntArray, TimestampArray, broadcast_scalar, find_indices
from ntl_tasks.common.jit import jit_compile
from ntl_tasks.common.parallel import map_blocks
from ntl_tasks.common.sparse import build_csr, get_entry_range
from ntl_tasks.common.timestamps import HOUR_US, MIN_TIMESTAMP, floor_to_midnight, subtract_days
from ntl_tasks.config import Settings
from ntl_tasks.data.bot_filter import find_crawlers
from ntl_tasks.data.candidates import find_drafts, select_candidates
from ntl_tasks.data.context import Horizon, RecentReads, ScoringContext, UserBatch, Vocabulary
from ntl_tasks.data.event_index import EventIndex, invert_indices
from ntl_tasks.data.recent_reads import build_recent_activity

_USERS_PER_BLOCK = 4096


@dataclass(frozen=True)
class Snapshot:
    """A ScoringContext, and loaders of user features as of the same time. `users` are rows of the event index."""

    context: ScoringContext
    event_index: EventIndex  # restricted to the history window
    is_warm: BoolArray
    is_crawler: BoolArray
    installs_before: TimestampArray  # by user
    article_rows: IndexArray  # for each article of the event index, its row in the context or -1
    genre_columns: IndexArray  # likewise for each genre
    candidate_indices: IndexArray  # for each article of the event index, its index among the candidates or -1
    fit_article_count: int  # the context's leading articles, which come from the fit's vocabulary

    def load_profiles(self, users: IndexArray) -> csr_array:
        cutoffs, genre_count = self.installs_before[users], len(self.context.genres)
        return self.event_index.profiles.get_profiles(users, cutoffs, self.genre_columns, genre_count)

    def load_user_batch(self, users: IndexArray, *, with_profiles: bool = True) -> UserBatch:
        """Load the histories and profiles of `users`, block by block to bound memory: a fit requests all users."""
        context, event_index = self.context, self.event_index
        capacity, has_ratings = event_index.reads.count_events(users), event_index.reads.values is not None
        indptr, columns = np.zeros(len(users) + 1, np.int64), np.empty(capacity, np.int32)
        ages, ratings = np.empty(capacity, np.float32), np.empty(capacity * has_ratings, np.float32)
        for start in range(0, len(users), _USERS_PER_BLOCK):
            block = users[start : start + _USERS_PER_BLOCK]
            reads = event_index.get_interactions(block, MIN_TIMESTAMP, context.as_of, self.article_rows)
            order = _sort_history_columns(reads.indptr, reads.article, self.fit_article_count)
            entries = slice(indptr[start], indptr[start] + len(reads.article))
            indptr[start : start + len(reads.indptr)] = entries.start + reads.indptr
            columns[entries], ages[entries] = reads.article[order], (context.as_of - reads.first_at[order]) / HOUR_US
            if has_ratings:
                ratings[entries] = reads.rating[order]
        count = indptr[-1]
        history = build_csr(np.ones(count, np.float32), columns[:count], indptr, len(context.articles.hashes))
        ratings = ratings[:count] if has_ratings else broadcast_scalar(np.nan, count)
        profiles = self.load_profiles(users) if with_profiles else csr_array((len(users), len(context.genres)))
        return UserBatch(event_index.user_hashes[users], profiles, history, ages[:count], ratings)

    def load_seen_candidates(self, users: IndexArray) -> csr_array:
        """Return (user_count, candidate_count), with 1 for a candidate in the user's history."""
        context = self.context
        reads = self.event_index.get_interactions(users, self._first_read_bound, context.as_of, self.candidate_indices)
        return build_csr(np.ones(len(reads.article), np.float32), reads.article, reads.indptr, len(context.candidates))

    def is_known(self, users: IndexArray) -> BoolArray:
        """Return whether each of `users` is warm or has a profile."""
        is_known = self.is_warm[users]
        cold_rows = find_indices(~is_known)

        def mark_block(block: slice) -> None:
            is_known[cold_rows[block]] = np.diff(self.load_profiles(users[cold_rows[block]]).indptr) > 0

        map_blocks(mark_block, len(cold_rows), _USERS_PER_BLOCK)
        return is_known

    @cached_property
    def _first_read_bound(self) -> int:
        return self.event_index.get_first_read_bound(find_indices(self.candidate_indices >= 0))


def get_earliest_required_time(as_of: int, settings: Settings) -> int:
    """Return the time of the oldest read or publication that lists as of `as_of`, or their fit, can depend on."""
    midnight = floor_to_midnight(as_of, settings.timezone)
    return min(get_window_start(midnight, settings), get_candidate_window_start(midnight, settings))


def get_window_start(as_of: int, settings: Settings) -> int:
    return subtract_days(as_of, settings.history.window_days, settings.timezone)


def get_candidate_window_start(as_of: int, settings: Settings) -> int:
    return as_of - round(settings.serving.candidate_hours * HOUR_US)


def build_context(
    event_index: EventIndex, as_of: int, settings: Settings, fit_vocabulary: Vocabulary | None = None
) -> ScoringContext:
    """Return the point-in-time context alone, for a caller that loads no users."""
    return build_snapshot(event_index, as_of, settings, fit_vocabulary).context


def build_snapshot(
    event_index: EventIndex,
    as_of: int,
    settings: Settings,
    fit_vocabulary: Vocabulary | None = None,
    *,
    forecast_until: int | None = None,
) -> Snapshot:
    """Return the point-in-time view of `event_index`: the history window that ends at `as_of`.

    Without `fit_vocabulary` this is the snapshot to fit on, and omits the articles that only crawlers read.
    With `forecast_until` the candidates are the articles that will be published from `as_of` until then.
    """
    fit = fit_vocabulary or Vocabulary(MIN_TIMESTAMP, np.empty(0, np.uint64), (), (), ())
    event_index = event_index.select_window(get_window_start(as_of, settings), as_of)
    is_crawler = find_crawlers(event_index, settings.history.crawler_reads_per_day, settings.timezone)
    last_reads = event_index.get_last_reads(MIN_TIMESTAMP, as_of)
    was_read = last_reads.by_article > MIN_TIMESTAMP
    if fit_vocabulary is None and is_crawler.any():
        was_read = event_index.find_articles_read_by(~is_crawler)
    activity = build_recent_activity(event_index, np.where(is_crawler, MIN_TIMESTAMP, last_reads.by_user))

    # Select the candidates. These arrays have an extra last entry, for an article that is not indexed.
    catalog = event_index.catalog
    revisions = catalog.get_rows_as_of(as_of)
    schedule = revisions if forecast_until is None else catalog.get_rows_as_of(forecast_until)  # revised during the day
    published_at, is_inferred = catalog.published_at[schedule], catalog.is_inferred[schedule]
    # A time inferred from a read is known only once that read has arrived.
    is_time_known = published_at < np.where(is_inferred, event_index.until, as_of)
    fit_articles = event_index.find_article_rows(fit.article_hashes)
    is_in_fit = invert_indices(fit_articles, len(revisions)) >= 0
    is_eligible = catalog.withdrawn_at[revisions] >= as_of
    if forecast_until is None:
        read_counts = activity.count_readers(len(revisions))
        is_current = is_time_known & ((published_at >= event_index.since) | np.append(was_read, False))
        is_eligible &= ~find_drafts(is_inferred, is_current, read_counts)
        is_eligible &= is_time_known & (published_at >= get_candidate_window_start(as_of, settings))
        if as_of < fit.as_of:  # a training hour: whether older articles are indexed depends on the range loaded
            is_eligible &= is_in_fit
        is_candidate = select_candidates(
            event_index, as_of, is_eligible, published_at, read_counts, is_crawler, settings
        )
    else:
        is_candidate = is_eligible & (as_of <= published_at) & (published_at < forecast_until)
        is_time_known |= is_candidate & ~is_inferred
    published_at = np.where(is_time_known, published_at, MIN_TIMESTAMP)

    # Renumber the articles, categories and genres: the fit's first, then the new ones.
    is_included = (is_candidate | (published_at >= event_index.since))[:-1] | was_read
    new_articles, candidates = find_indices(is_included & ~is_in_fit[:-1]), find_indices(is_candidate)
    articles = np.concatenate([fit_articles, new_articles])
    article_rows = invert_indices(articles, catalog.article_count)
    candidate_indices = invert_indices(candidates, catalog.article_count)
    rows = revisions[articles]
    category, categories = _reindex_labels(catalog.category[rows], catalog.categories, fit.categories)
    subcategory, subcategories = _reindex_labels(catalog.subcategory[rows], catalog.subcategories, fit.subcategories)
    genre_columns, genres = _select_genres(event_index, as_of, settings, fit_vocabulary)
    hashes = np.concatenate([fit.article_hashes, event_index.article_hashes[new_articles]])
    recent_reads = activity.select_reads(event_index, candidate_indices) if forecast_until is None else None
    context = ScoringContext(
        as_of=as_of,
        horizon=Horizon.HOUR if forecast_until is None else Horizon.DAY,
        articles=catalog.build_article_table(rows, hashes, category, subcategory, published_at[articles]),
        categories=categories,
        subcategories=subcategories,
        genres=genres,
        candidates=article_rows[candidates],
        candidate_ids=event_index.article_ids.take(candidates),
        recent_reads=recent_reads or RecentReads.create_empty(),
        newest_read_at=activity.newest_read_at,
        shilled_ids=event_index.article_ids.take(activity.shilled_articles),
    )
    is_warm = last_reads.by_user > MIN_TIMESTAMP
    installs_before = np.broadcast_to(np.int64(as_of), is_warm.shape)
    index_maps = (article_rows, genre_columns, candidate_indices)
    return Snapshot(context, event_index, is_warm, is_crawler, installs_before, *index_maps, len(fit_articles))


def _reindex_labels(
    codes: IndexArray, labels: Sequence[str], prefix: Sequence[str]
) -> tuple[IndexArray, tuple[str, ...]]:
    """Return `codes` as indices into a new vocabulary, `prefix` and then the other `labels` in use. -1 stays -1."""
    is_used = np.zeros(len(labels) + 1, bool)
    is_used[codes] = True
    vocabulary = tuple(dict.fromkeys([*prefix, *(labels[code] for code in np.flatnonzero(is_used[:-1]).tolist())]))
    indices = {label: index for index, label in enumerate(vocabulary)}
    return np.array([*(indices.get(label, -1) for label in labels), -1], np.int32)[codes], vocabulary


def _select_genres(
    event_index: EventIndex, as_of: int, settings: Settings, fit: Vocabulary | None
) -> tuple[IndexArray, tuple[str, ...]]:
    # A context built on a fit has every genre: one that no user has yet is a column of zeros.
    is_selected = [
        name not in settings.ntl.ignored_genres and (fit is not None or first_installed_at < as_of)
        for name, first_installed_at in zip(event_index.genres, event_index.genre_first_installed_at, strict=True)
    ]
    codes = np.where(is_selected, np.arange(len(is_selected), dtype=np.int32), -1)
    return _reindex_labels(codes, event_index.genres, fit.genres if fit else ())


@jit_compile
def _sort_history_columns(indptr: IntArray, columns: IndexArray, fit_article_count: int) -> IntArray:
    """Return the order that sorts each row by a stable partition: the fit's articles, then the new ones."""
    order, size = np.empty(len(columns) + 1, np.int64), np.uint64(0)
    for row in range(len(indptr) - 1):
        for is_new in (False, True):
            for entry in get_entry_range(indptr, row):
                order[size] = entry
                size += np.uint64((columns[entry] >= fit_article_count) == is_new)
    return order[:-1]
