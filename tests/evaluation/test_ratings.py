import numpy as np
import pytest

from ntl_tasks.config import Settings
from ntl_tasks.errors import NtlError
from ntl_tasks.evaluation.intervals import estimate_metric, group_metric_sums
from ntl_tasks.evaluation.ratings import RATING_MODELS, run_ratings_protocol, split_folds
from ntl_tasks.models.base import RatingModel
from ntl_tasks.models.registry import BUILTIN_MODELS, get_model_class
from tests.support.factories import make_article, make_event_index

RNG = np.random.default_rng(0)
NOISE = [(f"u{u}", f"a{i}", -9000, RNG.integers(0, 5)) for u in range(60) for i in range(40) if RNG.random() < 0.5]


def compute_rmse(event_index, models=RATING_MODELS, **settings):
    estimates = map(
        estimate_metric, group_metric_sums(run_ratings_protocol(event_index, models, Settings(**settings))).values()
    )
    return {estimate.model: estimate.value for estimate in estimates if estimate.metric == "rmse"}


def collect_test_folds(event_index, seed=0):
    users, articles = event_index.user_ids.to_pylist(), event_index.article_ids.to_pylist()
    parts = (part.tocoo() for _, part in split_folds(event_index, seed))
    return [{(users[u], articles[i], r) for u, i, r in zip(p.row, p.col, p.data, strict=True)} for p in parts]


def test_each_latest_rating_is_held_out_once_in_equal_folds():
    outdated = [(user, id, -9001, 9) for user, id, *_ in NOISE[::3]]
    unrated = [(user, id, -5) for user, id, *_ in NOISE[::4]] + [("lurker", "a1", -5)]
    parts = collect_test_folds(make_event_index(outdated + NOISE + unrated))
    assert set().union(*parts) == {(user, id, rating) for user, id, _, rating in NOISE}
    assert sum(map(len, parts)) == len(NOISE)
    assert np.ptp([len(part) for part in parts]) <= 1


def test_folds_depend_on_seed_and_not_on_row_order():
    assert (
        collect_test_folds(make_event_index(NOISE))
        == collect_test_folds(make_event_index(NOISE[::-1]))
        != collect_test_folds(make_event_index(NOISE), seed=1)
    )


def test_rmse_on_pure_noise_is_near_standard_deviation():
    deviation = np.std([read[3] for read in NOISE])
    for error in compute_rmse(
        make_event_index(NOISE, [make_article(f"a{i}", f"c{i % 4}") for i in range(40)])
    ).values():
        assert 0.99 * deviation < error < 1.03 * deviation


@pytest.mark.parametrize("average", ["baseline", "deviations", "raw"])
def test_equal_ratings_are_predicted_without_error(average):
    errors = compute_rmse(make_event_index([(*read[:3], 0.1) for read in NOISE[:200]]), knn={"average": average})
    assert errors == dict.fromkeys(RATING_MODELS, 0)


def test_five_disjoint_ratings_give_finite_errors():
    assert np.isfinite(
        list(compute_rmse(make_event_index([(f"u{n}", f"a{n}", -1, n) for n in range(5)])).values())
    ).all()


def test_default_models_are_all_builtin_rating_models():
    assert set(RATING_MODELS) == {name for name in BUILTIN_MODELS if issubclass(get_model_class(name), RatingModel)}


def test_ranking_only_model_is_rejected():
    with pytest.raises(NtlError, match="trending ranks articles but predicts no ratings"):
        compute_rmse(make_event_index(NOISE), ["svd", "trending"])


def test_logs_without_ratings_are_rejected():
    with pytest.raises(NtlError, match="`rating` column"):
        compute_rmse(make_event_index([read[:3] for read in NOISE]))
