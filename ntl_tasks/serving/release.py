"""Ranked lists, and the batches and metadata that a release is published from."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.sparse import csr_array

from ntl_tasks.common.arrays import BoolArray, FloatArray, IndexArray, IntArray, StringArray


@dataclass(frozen=True)
class RankedLists:
    """A row for each user, best entry first. A short list is padded with candidate -1."""

    candidates: IndexArray  # (user_count, depth), indices of candidates
    scores: FloatArray  # (user_count, depth)
    reasons: IntArray  # (user_count, depth), int32 codes of ranking.reasons
    is_fallback: BoolArray  # the user's model could not score them, so the list is the fallback model's

    @classmethod
    def create_empty(cls, user_count: int, depth: int) -> Self:
        shape = (user_count, depth)
        return cls(np.full(shape, -1, np.int32), np.zeros(shape), np.zeros(shape, np.int32), np.zeros(user_count, bool))

    def __getitem__(self, rows: slice) -> RankedLists:
        """Return a writable view of `rows`."""
        return RankedLists(self.candidates[rows], self.scores[rows], self.reasons[rows], self.is_fallback[rows])


@dataclass(frozen=True)
class Neighborhoods:
    """Aggregates that explain the lists of cold users. They identify no neighbor."""

    user_ids: StringArray
    sizes: IntArray
    mean_similarity: FloatArray  # 0 without neighbors
    interests: IndexArray  # each user's top subcategories, padded with -1
    interest_scores: FloatArray  # equation 7 for each of `interests`


@dataclass(frozen=True)
class RecommendationBatch:
    """The lists of some of a release's known users. No user is in two batches."""

    user_ids: StringArray
    is_warm: BoolArray
    lists: RankedLists
    seen: csr_array  # users × candidates in their history. No article of those duplicate clusters may be served to them
    reason_codes: IntArray  # the distinct codes, sorted. A code has one meaning throughout a release
    reason_texts: StringArray
    neighborhoods: Neighborhoods
    quoted_article_ids: StringArray | None = None  # for each of reason_codes: whose headline is quoted, or null

    @property
    def read_counts(self) -> IntArray:
        """The number of candidates in each user's history, regardless of duplicate clusters."""
        return np.diff(self.seen.indptr)


@dataclass(frozen=True)
class ReleaseMetadata:
    """What all users of a release share."""

    as_of: int
    article_ids: StringArray  # the candidates
    categories: StringArray  # of each candidate
    duplicate_clusters: IndexArray  # of each candidate: the index of the first candidate in its cluster
    subcategories: StringArray  # the labels that Neighborhoods.interests indexes
    default_batch: RecommendationBatch  # one anonymous user, whose list is long enough to pad the others
    known_user_count: int
    batch_count: int
    cold_model: str
    warm_model: str
    fallback_model: str
    overview: str  # the JSON of release_summary
    shilled_ids: tuple[str, ...] = ()  # articles that are ranked by their established readers alone
