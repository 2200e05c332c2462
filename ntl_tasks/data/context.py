"""A model's inputs as of one timestamp: the ScoringContext that all users share, and a UserBatch to score."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Self

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_array

from ntl_tasks.common.arrays import BoolArray, FloatArray, HashArray, IndexArray, IntArray, StringArray, TimestampArray


class Horizon(StrEnum):
    HOUR = "hour"  # serving and replay
    DAY = "day"  # the candidates are yet to be published


@dataclass(frozen=True)
class LazyStringColumn:
    """A view of `rows` of a string column. Few are ever accessed, so they are not copied."""

    column: StringArray
    rows: IndexArray

    def take(self, indices: IntArray) -> StringArray:
        """Return the strings at `indices`, with a null for -1."""
        return self.column.take(pa.array(self.rows[indices], mask=indices < 0))


@dataclass(frozen=True)
class ArticleTable:
    hashes: HashArray
    category: IndexArray  # -1 for an article that is not in the catalog
    subcategory: IndexArray
    published_at: TimestampArray  # MIN_TIMESTAMP if unknown
    titles: LazyStringColumn  # null if missing or a placeholder
    texts: LazyStringColumn  # null if missing. Loaded only for candidates, unless a model has the input "article_text"
    is_recurring: BoolArray  # the title is that of a recurring column, so an equal title is no sign of a duplicate


@dataclass(frozen=True)
class RecentReads:
    """One entry for each distinct (reader, candidate) in the 24 hours up to the newest read."""

    user_hashes: HashArray  # ascending, one per reader
    reader: IndexArray  # into `user_hashes`, ascending. Crawlers have no entries
    candidate: IndexArray
    first_at: TimestampArray
    last_at: TimestampArray
    rating: FloatArray

    @classmethod
    def create_empty(cls) -> Self:
        indices, timestamps = np.empty(0, np.int32), np.empty(0, np.int64)
        return cls(np.empty(0, np.uint64), indices, indices, timestamps, timestamps, np.empty(0, np.float32))


@dataclass(frozen=True)
class Vocabulary:
    """The index spaces of a fit. A context built on that fit keeps these indices and appends its own."""

    as_of: int
    article_hashes: HashArray
    categories: tuple[str, ...]
    subcategories: tuple[str, ...]
    genres: tuple[str, ...]


@dataclass(frozen=True)
class ScoringContext:
    """The articles, candidates and recent reads as of a timestamp."""

    as_of: int
    horizon: Horizon
    articles: ArticleTable  # those read or published in the window, and the candidates
    categories: tuple[str, ...]
    subcategories: tuple[str, ...]
    genres: tuple[str, ...]
    candidates: IndexArray  # into `articles`
    candidate_ids: StringArray
    recent_reads: RecentReads
    newest_read_at: int  # of any article: well before `as_of` when exports lag, MIN_TIMESTAMP if there is none
    shilled_ids: StringArray  # articles with abnormally many new readers, whom `recent_reads` excludes

    @property
    def vocabulary(self) -> Vocabulary:
        return Vocabulary(self.as_of, self.articles.hashes, self.categories, self.subcategories, self.genres)


@dataclass(frozen=True)
class UserBatch:
    """The features of some users, one row each. Columns are indices of one ScoringContext."""

    hashes: HashArray
    profiles: csr_array  # (user_count, genre_count), the paper's G
    history: csr_array  # (user_count, article_count), 1 for a read
    ages: FloatArray  # aligned with history.data: hours from the first read to the context's `as_of`
    ratings: FloatArray  # aligned with history.data: NaN if unrated
    neighbors: csr_array | None = None  # (user_count, the fit's users): cosines of cold users, if the model uses them

    @classmethod
    def create_cold(cls, hashes: HashArray, context: ScoringContext, profiles: csr_array | None = None) -> Self:
        profiles = csr_array((len(hashes), len(context.genres)), dtype=np.float32) if profiles is None else profiles
        history = csr_array((len(hashes), len(context.articles.hashes)), dtype=np.float32)
        return cls(hashes, profiles, history, np.empty(0, np.float32), np.empty(0, np.float32))

    def __len__(self) -> int:
        return len(self.hashes)

    @property
    def is_warm(self) -> BoolArray:
        return np.diff(self.history.indptr) > 0

    @property
    def has_profile(self) -> BoolArray:
        return np.diff(self.profiles.indptr) > 0
