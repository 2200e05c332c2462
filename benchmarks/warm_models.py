"""The recommenders for warm users: against implicit, similaripy and Surprise, and serving all users.

lists    computing item-item cosines, then the top 15 candidates of every warm user
ratings  fitting kNN on four folds of MovieLens, then predicting the fifth
serving  each model's fit and its served lists, with list rules and reasons, for every warm user
"""

import argparse
from datetime import date

import numpy as np

from benchmarks import warm_peers
from benchmarks.event_logs import create_event_index_file, read_event_index
from benchmarks.harness import LAST_DAY, PRESET_NAMES, find_real_data, measure_call, prepare_sample, print_table

MODELS = ("content", "user_knn", "item_knn", "svd")
PARTS = ("lists", "ratings", "serving")
GLOBO_DAY = date(2017, 10, 12)
REFERENCE_PEER = "similaripy, with ntl's prefilter"


def build_noon_split(event_index, day, model, settings):
    """Return the day's trained models, and the replay split at noon."""
    from ntl_tasks.common.timestamps import HOUR_US, get_day_start
    from ntl_tasks.data.splits import build_replay_split
    from ntl_tasks.models.trainer import train_models

    midnight = get_day_start(day, settings.timezone)
    trained = train_models(event_index, midnight, [model], settings)
    return trained, build_replay_split(event_index, midnight + 12 * HOUR_US, settings, trained.matrices.vocabulary)


def replace_serving_settings(settings, **values):
    return settings.model_copy(update={"serving": settings.serving.model_copy(update=values)})


def prepare_lists(contender, index_path, settings_path, day):
    """The peers receive prebuilt matrices, while ntl's time includes building them."""
    from ntl_tasks.common.arrays import find_indices
    from ntl_tasks.evaluation.metrics import compute_accuracy, find_hits
    from ntl_tasks.models.collaborative.interactions import build_interaction_matrix

    event_index, settings = read_event_index(index_path, settings_path)
    # Only a day's candidates: ntl scores older ones from their recent readers, which the peers cannot do.
    settings = replace_serving_settings(settings, candidate_hours=24)
    trained, split = build_noon_split(event_index, day, "item_knn", settings)
    snapshot, users = split.snapshot, find_indices(split.snapshot.is_warm)
    warm_rows = find_indices(snapshot.is_warm[split.users])

    def compute_ndcg(ranked):
        hits = find_hits(ranked[np.searchsorted(users, split.users[warm_rows])], split.relevant[warm_rows])
        return compute_accuracy(hits, split.relevant_counts[warm_rows], settings.serving.k)["ndcg"].mean()

    if contender is recommend_with_ntl:
        recommend_with_ntl(trained, snapshot, users[:100], settings)  # excludes JIT compilation from the time
        return contender, (trained, snapshot, users, settings), compute_ndcg
    reads = build_interaction_matrix(trained.matrices.users, snapshot.context).reads
    history, candidates = snapshot.load_user_batch(users).history, snapshot.context.candidates
    return contender, (reads, history, candidates, settings.knn.neighbors, settings.serving.k), compute_ndcg


def recommend_with_ntl(trained, snapshot, users, settings):
    """Without ratings `item_knn` fits nothing. Its cosines come from `build_state`, which the recommender calls."""
    from ntl_tasks.ranking.constraints import RankingConstraints
    from ntl_tasks.serving.recommender import BatchRecommender

    constraints = RankingConstraints.create_unconstrained(snapshot.context, settings)
    lists = BatchRecommender("item_knn", trained, snapshot, constraints, settings, with_reasons=False).recommend(users)
    return lists.candidates, np.where(lists.is_fallback, 0, lists.scores[:, 0])


def run_lists(contender, arguments, compute_ndcg):
    ranked, best_scores = contender(*arguments)
    return compute_ndcg(ranked), best_scores


def compare_lists(dataset_name, index_path, settings_path, day):
    contenders = {
        "ntl": recommend_with_ntl,
        "similaripy": warm_peers.recommend_with_similaripy,
        REFERENCE_PEER: warm_peers.recommend_with_prefiltered_similaripy,
        "implicit, with ntl's prefilter": warm_peers.recommend_with_prefiltered_implicit,
    }
    runs = {
        name: measure_call(run_lists, contender, index_path, settings_path, day, setup=prepare_lists, repeats=2)
        for name, contender in contenders.items()
    }
    ntl = runs["ntl"]
    print_table(
        f"item_knn on {dataset_name}: the top 15 for {len(ntl.result[1]):,} warm users",
        ["contender", "seconds", "× ntl's time", "peak MB", "NDCG@15, next hour"],
        [[name, run.seconds, run.seconds / ntl.seconds, run.peak_mb, run.result[0]] for name, run in runs.items()],
    )
    # The other users have a tie at an article's 30th neighbor, which similaripy breaks arbitrarily.
    equal_share = np.isclose(ntl.result[1], runs[REFERENCE_PEER].result[1], rtol=1e-4).mean()
    print(f"\nThe best score equals similaripy's for {equal_share:.1%} of users.")
    if equal_share < 0.9:
        raise SystemExit("The scores differ from similaripy's.")


def prepare_ratings(contender, index_path, settings_path, model):
    from ntl_tasks.evaluation.ratings import split_folds

    event_index, settings = read_event_index(index_path, settings_path)
    train, test = next(split_folds(event_index, settings.seed))
    return contender(train, test, model, settings), test.data, train.data.min(), train.data.max()


def create_ntl_predictor(train, test, model, settings):
    from ntl_tasks.models.registry import get_model_class

    def predict_ratings():
        return get_model_class(model)(settings).predict_ratings(train, test, None)

    predict_ratings()  # excludes JIT compilation from the time
    return predict_ratings


def compute_rmse(predict_ratings, expected, min_rating, max_rating):
    return float(np.sqrt(np.mean((np.clip(predict_ratings(), min_rating, max_rating) - expected) ** 2)))


def compare_ratings(index_path, settings_path, model):
    runs = {
        name: measure_call(compute_rmse, contender, index_path, settings_path, model, setup=prepare_ratings, repeats=2)
        for name, contender in {"ntl": create_ntl_predictor, **warm_peers.SURPRISE_PREDICTORS}.items()
    }
    ntl = runs["ntl"]
    print_table(
        f"{model} on one fold of MovieLens",
        ["contender", "seconds", "× ntl's time", "peak MB", "RMSE"],
        [[name, run.seconds, run.seconds / ntl.seconds, run.peak_mb, run.result] for name, run in runs.items()],
    )
    if ntl.result > min(run.result for run in runs.values()) + 0.005:
        raise SystemExit("Surprise has a lower RMSE.")


def serve_warm_users(event_index, settings, day, model):
    from ntl_tasks.models.ntl import find_neighborhoods
    from ntl_tasks.serving.release_builder import ReleaseBuilder, split_user_batches

    settings = replace_serving_settings(settings, cold_model="poprank_c2", warm_model=model)
    trained, split = build_noon_split(event_index, day, model, settings)
    builder, user_count, fallback_count = ReleaseBuilder(trained, split.snapshot, settings), 0, 0
    for users in split_user_batches(split.snapshot, 1):
        if split.snapshot.is_warm[users[0]]:
            lists = builder.build_batch(users, find_neighborhoods(trained, split.snapshot, users, settings)).lists
            user_count, fallback_count = user_count + len(users), fallback_count + int(lists.is_fallback.sum())
    return user_count, fallback_count


def prepare_serving(index_path, settings_path, day, model):
    return *read_event_index(index_path, settings_path), day, model


def compare_serving(dataset_name, index_path, settings_path, day):
    runs = {
        model: measure_call(serve_warm_users, index_path, settings_path, day, model, setup=prepare_serving)
        for model in MODELS
    }
    print_table(
        f"The fit and the served lists on {dataset_name}",
        ["model", "seconds", "peak MB", "warm users", "on the fallback"],
        [[model, run.seconds, run.peak_mb, *run.result] for model, run in runs.items()],
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--shapes", nargs="+", choices=[*PRESET_NAMES, "globo"], default=["globo", "paper"])
    options = parser.parse_args()
    if not (movielens := find_real_data("movielens")):
        print("Skipped Globo and MovieLens: NTL_TEST_DATA is not set.")
    elif "ratings" in options.parts:
        with create_event_index_file(movielens) as index_path:
            for model in ("user_knn", "item_knn"):
                compare_ratings(index_path, movielens, model)
    for name in options.shapes if {"lists", "serving"} & set(options.parts) else ():
        settings_path, day = (find_real_data(name), GLOBO_DAY) if name == "globo" else (prepare_sample(name), LAST_DAY)
        if settings_path:
            with create_event_index_file(settings_path) as index_path:
                for part, compare in (("lists", compare_lists), ("serving", compare_serving)):
                    if part in options.parts:
                        compare(name, index_path, settings_path, day)


if __name__ == "__main__":
    main()
