"""User × group cross features. Each is a lift over the average reader: 1 + the user's weights @ a table."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
from scipy.sparse import csr_array

from ntl_tasks.common.arrays import FloatArray, IndexArray, IntArray
from ntl_tasks.common.timestamps import HOUR_US
from ntl_tasks.data.context import ScoringContext
from ntl_tasks.models.blend.features.groups import CandidateGroups
from ntl_tasks.models.blend.features.popularity_priors import gather_category_columns
from ntl_tasks.models.blend.features.recent_activity import compute_co_visitation, fit_recent_ridges
from ntl_tasks.models.blend.features.ridge import FeatureVocabulary, RidgeModel, normalize_rows_in_place
from ntl_tasks.models.blend.features.user import TIME_BIN_COUNT, TIME_BIN_US, UserFeatureLookup
from ntl_tasks.models.blend.kernels import pad_groups
from ntl_tasks.models.blend.parameters import DailyStatistics
from ntl_tasks.ranking.reasons import Reason


@dataclass(frozen=True)
class CrossFeature:
    prior_weight: float  # of the log lift, before training
    user_matrix: str  # a key of build_user_features' matrices
    table: FloatArray  # (row_count, padded group count), lift - 1
    reason_codes: IntArray | None = None  # (row_count,)
    vocabulary: FeatureVocabulary | None = None  # the columns of the user matrix that are rows. None is all
    smoothing: float | None = None  # of the L1 normalization of those columns. None is the ridge models' encoding

    def compute_weights(self, user_matrices: Mapping[str, csr_array]) -> csr_array:
        matrix = user_matrices[self.user_matrix]
        if self.vocabulary is None:
            return matrix
        if self.smoothing is None:
            return self.vocabulary.encode(matrix)
        return normalize_rows_in_place(self.vocabulary.select(matrix), self.smoothing)


def build_cross_features(
    context: ScoringContext, groups: CandidateGroups, statistics: DailyStatistics, user_lookup: UserFeatureLookup
) -> dict[str, CrossFeature]:
    recent, visits = fit_recent_ridges(context, groups, user_lookup), compute_co_visitation(context, groups)
    genre_ridge, subcategory_ridge = (
        replace(ridge, coefficients=gather_category_columns(ridge.coefficients, groups.subcategory))
        for ridge in (statistics.genre_ridge, statistics.subcategory_ridge)
    )
    same_subcategory = _compute_match_lift(groups.subcategory, groups.share, len(context.subcategories))
    same_category = _compute_match_lift(groups.category, groups.share, len(context.categories))
    parents = np.full(len(context.subcategories) + 1, -1)
    parents[groups.subcategory] = groups.category
    parent_codes = Reason.YOU_FOLLOW.encode_subject(parents[:-1])
    category_codes = Reason.YOU_FOLLOW.encode_subject(np.arange(len(context.categories)))
    sources, source_codes = visits.source_articles, Reason.YOU_READ.encode_subject(visits.source_articles.columns)
    age = groups.compute_means(context.as_of - context.articles.published_at[context.candidates].astype(np.float64))
    was_published = np.clip(age / HOUR_US - np.arange(TIME_BIN_COUNT)[:, None] * TIME_BIN_US / HOUR_US, 0, 1)
    features = {
        "genre_ridge": _wrap_ridge(0.3, "profiles", genre_ridge, Reason.SIMILAR_APPS),
        "recent_genre_ridge": _wrap_ridge(0.1, "profiles", recent.genre, Reason.SIMILAR_APPS),
        "new_reader": CrossFeature(0.5, "is_cold", recent.new_reader_lift),
        "subcategory_ridge": _wrap_ridge(0.2, "subcategory_counts", subcategory_ridge, Reason.SIMILAR_READERS),
        "recent_subcategory_ridge": _wrap_ridge(0.1, "subcategory_counts", recent.subcategory, Reason.SIMILAR_READERS),
        "recent_article_ridge": _wrap_ridge(0.1, "history", recent.article, Reason.YOU_READ),
        "subcategory_match": CrossFeature(0.2, "subcategory_shares", same_subcategory, parent_codes),
        "category_match": CrossFeature(0.1, "category_shares", same_category, category_codes),
        "session_match": CrossFeature(0.0, "session_shares", same_subcategory, parent_codes),
        "session_co_visitation": CrossFeature(0.2, "last_reads", visits.same_session_lift, source_codes, sources, 0.1),
        "later_co_visitation": CrossFeature(0.2, "history", visits.later_session_lift, source_codes, sources, 0.5),
        # Impression discounting: a user who was active while an article was available has probably skipped it.
        "exposure": CrossFeature(0.0, "time_bin_counts", 20 * visits.time_bin_shares * groups.is_singleton),
        "published_before_last_read": CrossFeature(0.0, "last_time_bin", 4 * was_published),
    }
    return {name: replace(feature, table=pad_groups(feature.table)) for name, feature in features.items()}


def _wrap_ridge(prior_weight: float, user_matrix: str, ridge: RidgeModel, reason: Reason) -> CrossFeature:
    columns = ridge.vocabulary.columns
    codes = reason.encode_subject(np.full(len(columns), -1) if reason is Reason.SIMILAR_READERS else columns)
    return CrossFeature(prior_weight, user_matrix, ridge.coefficients, codes, ridge.vocabulary)


def _compute_match_lift(group_category: IndexArray, group_share: FloatArray, category_count: int) -> FloatArray:
    """Return (category_count, group_count): lift - 1 for a user who reads only that category."""
    category_share = np.bincount(group_category + 1, group_share, category_count + 1)[1:]
    return (np.arange(category_count)[:, None] == group_category) / (category_share[:, None] + 1e-3) - 1
