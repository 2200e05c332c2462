import numpy as np
import pytest
from hypothesis import assume, given

from ntl_tasks.config import Settings
from ntl_tasks.models.collaborative.svd import Svd
from ntl_tasks.models.collaborative.variational_mf import fit_rating_factors
from tests.support.rating_tables import generate_rating_tables, to_sparse


@given(logs=generate_rating_tables())
def test_scores_equal_x_v_vt_with_candidates_folded_in(logs):
    train, current = (logs.read_at < 0) * 1.0, logs.is_in_matrix * 1.0
    factors = min(3, max(1, min(train.any(axis=0).sum(), train.any(axis=1).sum()) // 4))
    _, d, vt = np.linalg.svd(train)
    assume(d[factors - 1] - d[factors] > 0.05)  # or the truncation is not unique
    v = vt[:factors].T.copy()
    v[logs.candidates] = current[:, logs.candidates].T @ (current @ v) / d[:factors] ** 2
    for user, scores in enumerate(logs.score_with_model("svd", svd={"factors": 3})):
        reference = logs.is_read[user] @ v @ v.T
        if scores is None:
            assert np.abs(reference[logs.candidates]).max() < 1e-4
        else:
            assert scores == pytest.approx(logs.select_unread(user, reference), abs=1e-3)


def generate_low_rank_ratings(seed, share=0.25):
    rng = np.random.default_rng(seed)
    truth = rng.normal(size=(200, 1)) + rng.normal(size=150) + rng.normal(size=(200, 3)) @ rng.normal(size=(3, 150))
    return truth, np.where(rng.random(truth.shape) < share, truth + rng.normal(0, 0.5, truth.shape), np.nan)


@pytest.mark.parametrize(("offset", "unit"), [(3, 0.5), (0, 0.01), (500, 100)])
def test_missing_ratings_are_recovered_on_any_scale(offset, unit):
    truth, observed = generate_low_rank_ratings(0)
    test_pairs = to_sparse(np.where(np.isnan(observed), 1.0, np.nan))
    predicted = (Svd(Settings()).predict_ratings(to_sparse(offset + unit * observed), test_pairs, None) - offset) / unit
    assert truth.std() > 2
    assert np.sqrt(np.mean((predicted - truth[np.isnan(observed)]) ** 2)) < 0.3


def test_strong_factors_are_recovered_from_sparse_ratings():
    truth, observed = generate_low_rank_ratings(2, share=0.09)
    predicted = Svd(Settings()).predict_ratings(to_sparse(observed), to_sparse(truth), None)
    assert np.sqrt(np.mean((predicted - truth.ravel()) ** 2)) < 0.8


def test_user_fold_in_equals_ridge_solution():
    _, observed = generate_low_rank_ratings(1)
    rng = np.random.default_rng(0)
    user_features, article_features = (rng.normal(size=(count, 2)).astype(np.float32) for count in observed.shape)
    factors = fit_rating_factors(to_sparse(observed[1:]), user_features[1:], article_features, 4, seed=0)
    folded, learned = factors.fold_in_users(to_sparse(observed[:1]), user_features[:1]), factors.users.learned_columns

    rated = ~np.isnan(observed[0])
    inputs, variances = factors.articles.means[rated], factors.articles.variances[rated].sum(axis=0)
    targets = (observed[0, rated] - factors.mean) / factors.scale - inputs @ factors.users.initialize_rows(
        user_features[:1]
    ).means[0]
    normal = inputs[:, learned].T @ inputs[:, learned] + np.diag((variances + factors.users.penalties)[learned])
    assert folded.means[0, learned] == pytest.approx(np.linalg.solve(normal, inputs[:, learned].T @ targets), abs=0.01)
