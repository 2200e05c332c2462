import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ntl_tasks.config import Settings
from ntl_tasks.models.collaborative.bias import fit_shrunk_biases
from ntl_tasks.models.registry import get_model_class
from ntl_tasks.ranking.reasons import format_reasons
from tests.support.factories import (
    get_user_indices,
    make_article,
    make_event_index,
    make_recommender,
    recommend_by_user,
)
from tests.support.rating_tables import compute_cosine, generate_rating_tables, to_sparse

LECTURE = """
1 . 3 . . 5 . . 5 . 4 .
. . 5 4 . . 4 . . 2 1 3
2 4 . 1 2 . 3 . 4 3 5 .
. 2 4 . 5 . . 4 . . 2 .
. . 4 3 4 2 . . . . 2 5
1 . 3 . 3 . . 2 . . 4 .
"""
ITEMS_BY_USERS = np.genfromtxt(LECTURE.splitlines())
RAW_PAIR = Settings(knn={"neighbors": 2, "average": "raw"})
both_models = pytest.mark.parametrize("model", ["user_knn", "item_knn"])
neighbors = st.sampled_from([1, 3, 30])


def predict_table(model, table, settings):
    test_pairs = to_sparse(np.ones(table.shape))
    return get_model_class(model)(settings).predict_ratings(to_sparse(table), test_pairs, None).reshape(table.shape)


def find_nearest(similarities, k):
    return sorted((row for row in similarities if similarities[row] > 0), key=lambda row: -similarities[row])[:k]


def compute_mean(ratings, default=np.nan):
    return default if np.isnan(ratings).all() else np.nanmean(ratings)


def predict_reference_rating(model, table, own, user, item, k, average):
    """Return the lecture's prediction for one cell, and whether it has a neighbor. `own` is the user's current row."""
    if model == "user_knn":
        rows, query, ratings, center = table, user, table[:, item], compute_mean(own, np.nanmean(table))
        vector = np.nan_to_num(own - center)
    else:
        rows, query, ratings = table.T, item, own
        center = compute_mean(rows[item], compute_mean(own, np.nanmean([compute_mean(row) for row in rows])))
        vector = np.nan_to_num(rows[item] - center)
    raters = [row for row in range(len(rows)) if row != query and not np.isnan(ratings[row])]
    similarity = {row: compute_cosine(vector, np.nan_to_num(rows[row] - compute_mean(rows[row]))) for row in raters}
    selected = find_nearest(similarity, k)
    if not selected:
        return center, False
    values = [ratings[row] if average == "raw" else center + ratings[row] - compute_mean(rows[row]) for row in selected]
    return np.average(values, weights=[similarity[row] for row in selected]), True


def test_lecture_example_predicts_2_586_in_both_orientations():
    assert predict_table("item_knn", ITEMS_BY_USERS.T, RAW_PAIR)[4, 0] == pytest.approx(2.586, abs=5e-4)
    assert predict_table("user_knn", ITEMS_BY_USERS, RAW_PAIR)[0, 4] == pytest.approx(2.586, abs=5e-4)


@pytest.mark.parametrize("rated_at", [-0.5, 0.5])
def test_lecture_example_is_served_score_for_ratings_before_or_after_fit(rated_at):
    cells = np.argwhere(~np.isnan(ITEMS_BY_USERS))
    reads = [(f"user {u + 1}", f"item {i + 1}", rated_at, ITEMS_BY_USERS[i, u]) for i, u in cells]
    logs = make_event_index(reads, [make_article(f"item {i + 1}", "films") for i in range(6)])
    entries = dict(recommend_by_user(logs, "item_knn", ["user 5"], 1, RAW_PAIR)["user 5"])
    assert entries["item 1"] == pytest.approx(2.586, abs=5e-4)


@both_models
@given(logs=generate_rating_tables(), k=neighbors, average=st.sampled_from(["raw", "deviations"]))
def test_predicted_ratings_match_reference_implementation(model, logs, k, average):
    table = logs.ratings
    predicted = predict_table(model, table, Settings(knn={"neighbors": k, "average": average}))
    for user, item in np.argwhere(np.isnan(table))[::3]:
        assert predicted[user, item] == pytest.approx(
            predict_reference_rating(model, table, table[user], user, item, k, average)[0]
        )


@both_models
@given(logs=generate_rating_tables(newest=0), k=neighbors, average=st.sampled_from(["raw", "deviations"]))
def test_served_scores_match_reference_implementation(model, logs, k, average):
    table = np.where(logs.is_in_matrix, logs.ratings, np.nan)
    served = logs.score_with_model(model, with_ratings=True, knn={"neighbors": k, "average": average})
    for user, scores in enumerate(served[:8]):
        reference = {
            i: predict_reference_rating(model, table, logs.ratings[user], user, i, k, average) for i in logs.candidates
        }
        assert (scores is not None) == any(has_neighbor for _, has_neighbor in reference.values())
        if scores is not None:
            assert scores == pytest.approx(
                logs.select_unread(user, {i: rating for i, (rating, _) in reference.items()})
            )


@both_models
@given(logs=generate_rating_tables(), k=neighbors)
def test_default_average_adds_damped_mean_residual_to_bias_model(model, logs, k):
    table, train, settings = logs.ratings, to_sparse(logs.ratings), Settings(knn={"neighbors": k})
    expected = fit_shrunk_biases(train).predict(train, *np.indices(table.shape))
    damping, predicted = get_model_class(model)(settings)._choose_damping(train), predict_table(model, table, settings)
    if model == "item_knn":
        table, expected, predicted = table.T, expected.T, predicted.T
    deviations = np.nan_to_num(table - expected)
    for row, column in np.argwhere(np.isnan(table))[::3]:
        similarity = {
            o: compute_cosine(deviations[row], deviations[o]) for o in np.flatnonzero(~np.isnan(table[:, column]))
        }
        selected = find_nearest(similarity, k)
        shift = sum(
            similarity[o] * deviations[o, column] / (sum(map(similarity.get, selected)) + damping) for o in selected
        )
        assert predicted[row, column] == pytest.approx(expected[row, column] + shift)


@given(logs=generate_rating_tables(), k=neighbors)
def test_item_knn_sums_top_k_cosines_of_each_read_article(logs, k):
    columns, similarities = logs.is_in_matrix.T * 1.0, np.zeros((len(logs.articles),) * 2)
    for read, column in enumerate(columns):
        similarity = {i: compute_cosine(column, columns[i]) for i in logs.candidates if i != read}
        for i in find_nearest(similarity, k):
            similarities[read, i] = similarity[i]
    for user, scores in enumerate(logs.score_with_model("item_knn", knn={"neighbors": k})):
        reference = logs.is_read[user] @ similarities
        assert scores == (pytest.approx(logs.select_unread(user, reference)) if reference.any() else None)


@given(logs=generate_rating_tables(), k=neighbors)
def test_user_knn_sums_cosines_of_k_nearest_candidate_readers(logs, k):
    rows = logs.is_in_matrix * 1.0
    peers = np.flatnonzero(rows[:, logs.candidates].any(axis=1))
    for user, scores in enumerate(logs.score_with_model("user_knn", knn={"neighbors": k})):
        similarity = {peer: compute_cosine(logs.is_read[user] * 1.0, rows[peer]) for peer in peers if peer != user}
        reference = [similarity[peer] * rows[peer] for peer in find_nearest(similarity, k)]
        assert scores == (pytest.approx(logs.select_unread(user, sum(reference))) if reference else None)


def test_cosine_with_one_common_article_uses_full_norms():
    reads = [("me", "both", -1), ("me", "mine", -1), ("you", "both", -1), ("you", "yours", -1)]
    logs = make_event_index(reads, [make_article("yours", "news", -2)])
    assert recommend_by_user(logs, "user_knn", ["me"]) == {"me": [("yours", 0.5)]}


def test_item_knn_reason_names_article_with_largest_contribution():
    reads = [(user, id, -1) for user, ids in {"me": "xy", "a": "xn", "b": "xn", "c": "yn"}.items() for id in ids]
    logs = make_event_index(reads, [make_article(id, "news", -2, title=f"Story {id}") for id in "xynz"])
    recommender = make_recommender(logs, "item_knn", settings=Settings(serving={"quote_headlines": True}))
    reasons = format_reasons(
        recommender.recommend(get_user_indices(logs, ["me"])).reasons[0, :2], recommender.snapshot.context, ()
    )
    assert reasons.to_pylist() == ["because you read “Story x”", "new today"]
