"""A release's aggregates for the dashboard. They are stored as JSON, and hold no user's data."""

from typing import Any

import numpy as np
from scipy.sparse import csr_array

from ntl_tasks.common.arrays import FloatArray, IndexArray, find_indices, to_string_array
from ntl_tasks.data.matrices import TrainingMatrices, sum_by_category
from ntl_tasks.ranking.reasons import format_reasons, is_sensitive
from ntl_tasks.serving.recommender import BatchRecommender

MIN_CELL_READERS = 50  # per cell of the lift table. Smaller cells are mostly noise, and might identify users
PREVIEW_GENRES = ("sports", "business")

# Users are sorted by the hash of their id, so a prefix is a stable random sample.
_LIFT_SAMPLE_SIZE, _MIX_SAMPLE_SIZE = 200_000, 500
_MAX_GENRES, _MAX_CATEGORIES = 40, 16


def build_release_summary(cold: BatchRecommender, warm: BatchRecommender) -> dict[str, Any]:
    lift = compute_transfer_lift(cold.trained_models.matrices)
    return {"transfer": lift, "mix": compute_category_mix(cold, warm), "newcomers": build_cold_start_previews(cold)}


def compute_transfer_lift(matrices: TrainingMatrices) -> dict[str, Any]:
    """lift(genre, category) = the category's mean share of reads among the genre's users / that among all users."""
    profiles = matrices.users.profiles[:_LIFT_SAMPLE_SIZE]
    counts = sum_by_category(matrices.user_subcategory_counts[:_LIFT_SAMPLE_SIZE], *matrices.get_level_columns(1))
    users = find_indices((np.diff(profiles.indptr) > 0) & (np.diff(counts.indptr) > 0))
    has_genre, counts = (profiles[users] > 0).astype(np.float64), counts[users].astype(np.float64)
    genres = _select_top_indices(has_genre.sum(axis=0), _MAX_GENRES)
    categories = _select_top_indices(counts.sum(axis=0), _MAX_CATEGORIES)
    has_genre, shares = has_genre[:, genres], counts[:, categories].toarray() / counts.sum(axis=1)[:, None]

    reader_counts = has_genre.T @ (shares > 0)
    expected = np.outer(has_genre.sum(axis=0), shares.sum(axis=0) / max(len(users), 1))
    lift = np.where(reader_counts >= MIN_CELL_READERS, np.round(has_genre.T @ shares / expected, 2), np.nan)
    rows, columns = map(np.unique, np.nonzero(np.isfinite(lift)))
    return {
        "users": len(users),
        "least_readers": MIN_CELL_READERS,
        "genres": [matrices.vocabulary.genres[genre] for genre in genres[rows]],
        "categories": [matrices.vocabulary.categories[category] for category in categories[columns]],
        "lift": [[None if np.isnan(cell) else cell for cell in row] for row in lift[rows][:, columns].tolist()],
    }


def compute_category_mix(cold: BatchRecommender, warm: BatchRecommender) -> dict[str, Any]:
    """Return each category's share of the candidates, and of the first k entries of each segment's lists."""
    snapshot, context = cold.snapshot, cold.snapshot.context
    category, cold_users = context.articles.category[context.candidates], find_indices(~snapshot.is_warm)
    segments = {"cold": cold_users[snapshot.is_known(cold_users)], "warm": find_indices(snapshot.is_warm)}

    def compute_shares(categories: IndexArray) -> FloatArray:
        return np.bincount(categories, minlength=len(context.categories)) / max(len(categories), 1)

    shares, user_counts = {"candidates": compute_shares(category)}, {}
    for (segment, users), recommender in zip(segments.items(), (cold, warm), strict=True):
        if len(sample := users[:_MIX_SAMPLE_SIZE]):
            candidates = recommender.recommend(sample).candidates[:, : recommender.constraints.k]
            shares[segment], user_counts[segment] = compute_shares(category[candidates[candidates >= 0]]), len(sample)
    top_categories = _select_top_indices(np.sum(list(shares.values()), axis=0), _MAX_CATEGORIES)
    return {
        "users": user_counts,
        "categories": [context.categories[index] for index in top_categories],
        "shares": {name: np.round(values[top_categories], 4).tolist() for name, values in shares.items()},
    }


def build_cold_start_previews(recommender: BatchRecommender) -> list[dict[str, Any]]:
    """Return the lists, spare entries included, of synthetic users who have apps of one genre and no reads."""
    context, sensitive = recommender.snapshot.context, recommender.settings.serving.sensitive_genres
    if not (genres := _select_preview_genres(recommender.trained_models.matrices, sensitive)):
        return []
    profiles = csr_array(np.array([[name == genre for name in context.genres] for genre in genres], np.float32))
    lists = recommender.recommend_for_profiles(profiles, recommender.constraints)
    return [
        {
            "genre": genre,
            "article_ids": context.candidate_ids.take(candidates[candidates >= 0]).to_pylist(),
            "reasons": format_reasons(reasons[candidates >= 0], context, sensitive).to_pylist(),
        }
        for genre, candidates, reasons in zip(genres, lists.candidates, lists.reasons, strict=True)
    ]


def _select_preview_genres(matrices: TrainingMatrices, sensitive: tuple[str, ...]) -> list[str]:
    """Return PREVIEW_GENRES, with the site's most common genres in place of those that it lacks."""
    names = matrices.vocabulary.genres
    user_counts = np.bincount(matrices.users.profiles[:_LIFT_SAMPLE_SIZE].indices, minlength=len(names))
    user_counts[is_sensitive(to_string_array(names), sensitive)] = 0
    common = [names[genre] for genre in _select_top_indices(user_counts, len(names))]
    matches = [next((name for name in common if word in name.split()), None) for word in PREVIEW_GENRES]
    return list(dict.fromkeys([*filter(None, matches), *common]))[: len(PREVIEW_GENRES)]


def _select_top_indices(values: Any, k: int) -> IndexArray:
    """Return the indices of the `k` largest positive values."""
    order = np.argsort(-values, kind="stable")[:k].astype(np.int32)
    return order[values[order] > 0]
