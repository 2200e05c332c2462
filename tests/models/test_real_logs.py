"""The figures of docs/models.md, through the real command."""

import json
from dataclasses import replace

import pytest

from ntl_tasks.config import read_project_file

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def create_evaluator(real_data_directory, create_project, ntl, tmp_path_factory):
    def load_dataset(name):
        project = create_project(tmp_path_factory.mktemp(name), "")
        file = read_project_file(real_data_directory / name / "ntl.toml").model_copy(update={"home": project.file.home})
        project = replace(project, file=file)
        ntl(project, "load")

        def evaluate_metric(metric, options):
            rows = json.loads(ntl(project, "evaluate", "--json", *options.split()).stdout)
            return {(row["model"], row["segment"]): row for row in rows if row["metric"] == metric}

        return evaluate_metric

    return load_dataset


@pytest.fixture(scope="module")
def movielens(create_evaluator):
    return create_evaluator("movielens")


@pytest.mark.parametrize(("average", "user_user", "item_item"), [("raw", 0.981, 0.933), ("deviations", 0.907, 0.903)])
def test_textbook_knn_rmse_matches_an_independent_implementation(movielens, average, user_user, item_item):
    rmse = movielens("rmse", f"--protocol ratings --model user_knn --model item_knn --set knn.average={average}")
    assert [row["value"] for row in rmse.values()] == pytest.approx([user_user, item_item], abs=0.005)


def test_default_models_beat_surprise_and_svd_reaches_rmse_0_870(movielens):
    rmse = movielens("rmse", "--protocol ratings")
    assert {row["users"] for row in rmse.values()} == {100_004}
    assert max(row["value"] for row in rmse.values()) < 0.897
    assert rmse["svd", "all"]["value"] <= 0.870


def test_globo_replay_matches_an_independent_implementation_and_every_model_beats_random(create_evaluator):
    models = ["trending", "random", "content", "user_knn", "item_knn", "svd"]
    options = "--protocol replay --from 2017-10-10 --to 2017-10-12 --model " + " --model ".join(models)
    ndcg = create_evaluator("globo")("ndcg", options)
    cold, warm = ndcg["trending", "cold"], ndcg["trending", "warm"]
    assert (cold["users"], warm["users"]) == (31_606, 114_962)
    assert (cold["value"], warm["value"]) == pytest.approx((0.483, 0.477), abs=0.004)
    assert ndcg["content", "warm"]["value"] > 1.5 * ndcg["random", "warm"]["value"]
    assert min(ndcg[model, "warm"]["value"] for model in ("user_knn", "item_knn", "svd")) > 0.1
