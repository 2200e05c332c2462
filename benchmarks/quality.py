"""NDCG@15 of `blend` as served, against its ablations, NTL, `trending` and LightFM.

paper   the paper protocol: new users and the day's new articles
replay  every hour's lists
lag     the same, when reads reach the models 90 minutes late
"""

import argparse
from collections import defaultdict
from dataclasses import replace
from datetime import date, timedelta

import numpy as np
from scipy.sparse import coo_matrix, csr_array, csr_matrix, hstack

from benchmarks.event_logs import create_event_index_file, read_event_index
from benchmarks.harness import LAST_DAY, PRESET_NAMES, find_real_data, prepare_sample, print_table
from ntl_tasks.common.timestamps import HOUR_US, MAX_TIMESTAMP, get_day_start, list_days
from ntl_tasks.config import Settings
from ntl_tasks.data.event_index import EventIndex
from ntl_tasks.data.matrices import pad_columns
from ntl_tasks.data.splits import EvaluationSplit
from ntl_tasks.evaluation.intervals import estimate_difference, estimate_metric
from ntl_tasks.evaluation.protocols import run_paper_protocol, run_replay_protocol
from ntl_tasks.evaluation.scoring import aggregate_metrics, generate_evaluation_lists
from ntl_tasks.models.blend import Blend
from ntl_tasks.models.blend.features.popularity_priors import encode_title_tokens
from ntl_tasks.models.trainer import TrainedModels, train_models
from ntl_tasks.ranking.constraints import RankingConstraints
from ntl_tasks.ranking.ranker import Scores, build_candidate_index, rank_candidates

PARTS = ("paper", "replay", "lag")
LAG_US = 3 * HOUR_US // 2
# The label, the last evaluated day, and the number of days for each part.
REAL_DATASETS = {
    "globo": ("a proxy", date(2017, 10, 12), {"paper": 8, "replay": 3, "lag": 3}),
    "caixin": ("real", date(2014, 3, 30), {"replay": 11}),
}
SYNTHETIC_DATASET = ("synthetic", LAST_DAY, {"paper": 4, "replay": 3, "lag": 3})


def generate_day_lists(part: str, event_index: EventIndex, day: date, settings: Settings):
    """Yield every contender's EvaluatedLists, on the same splits."""
    models = ["ntl_c2" if part == "paper" else "trending", "blend"]
    midnight, segments = get_day_start(day, settings.timezone), dict.fromkeys(models, ("cold", "warm"))
    trained = train_models(event_index, midnight, models, settings)
    if part == "lag":
        yield from run_replay_protocol(event_index, day, trained, segments, settings, LAG_US)
    elif part == "paper":  # apps are a cold user's only features, so "popularity only" is also "without apps"
        ntl, blend = run_paper_protocol(event_index, day, trained, segments, settings)
        yield from (ntl, blend)
        yield replace(blend, model="popularity only", candidates=rank_by_popularity(trained, blend.split, settings))
        yield replace(blend, model="LightFM", candidates=rank_by_lightfm(trained, blend.split, settings))
    else:
        trained_without_apps = train_models(remove_installs(event_index), midnight, ["blend"], settings)
        for lists in run_replay_protocol(event_index, day, trained, segments, settings):
            yield lists
            if lists.model == "blend":
                split = lists.split
                snapshot = replace(split.snapshot, event_index=remove_installs(split.snapshot.event_index))
                ablated = generate_evaluation_lists("blend", trained_without_apps, snapshot, split.users, settings)
                yield replace(lists, model="blend without apps", candidates=ablated.candidates)
                yield replace(lists, model="popularity only", candidates=rank_by_popularity(trained, split, settings))


def remove_installs(event_index: EventIndex) -> EventIndex:
    profiles = event_index.profiles
    counts = csr_array(profiles.checkpoint_counts.shape, dtype=np.float32)
    installs = profiles.later_installs.select_since(MAX_TIMESTAMP)
    return replace(event_index, profiles=replace(profiles, checkpoint_counts=counts, later_installs=installs))


def rank_by_popularity(trained: TrainedModels, split: EvaluationSplit, settings: Settings):
    context = split.snapshot.context
    popularity = Blend(settings).build_state(trained.parameters["blend"], context).popularity
    constraints = replace(RankingConstraints.create_for_serving(context, settings), depth=settings.serving.k)
    return rank_split(split, np.zeros(len(context.candidates), np.int32), popularity, np.ones((1, 1)), constraints)


def rank_by_lightfm(trained: TrainedModels, split: EvaluationSplit, settings: Settings):
    """User features are genres. Item features are category, subcategory, hour of publication and title tokens."""
    from lightfm import LightFM

    context, history = split.snapshot.context, trained.matrices.users.history.copy()
    articles = context.articles
    tokens = encode_title_tokens(articles.titles.take(np.arange(len(articles.hashes))))
    hour = (articles.published_at - context.as_of) // HOUR_US % 24
    codes = [np.unique(label, return_inverse=True)[1] for label in (articles.category, articles.subcategory, hour)]
    one_hot = [csr_array((np.ones(len(code)), (np.arange(len(code)), code))) for code in codes]
    item_features = hstack([*one_hot, normalize_rows(tokens[:, np.unique(tokens.indices)])], format="csr")

    def build_user_features(profiles):
        intercept = csr_array(np.ones((profiles.shape[0], 1)))
        return csr_matrix(hstack([normalize_rows(pad_columns(profiles, len(context.genres))), intercept]))

    model = LightFM(no_components=32, loss="warp", random_state=0).fit(
        coo_matrix(history),
        user_features=build_user_features(trained.matrices.users.profiles),
        item_features=csr_matrix(item_features[: history.shape[1]]),
        epochs=4,
    )
    _, user_factors = model.get_user_representations(build_user_features(split.snapshot.load_profiles(split.users)))
    biases, item_factors = model.get_item_representations(csr_matrix(item_features[context.candidates]))
    singletons, affinity = np.arange(len(biases), dtype=np.int32), user_factors @ item_factors.T + biases
    constraints = RankingConstraints.create_unconstrained(context, settings)
    return rank_split(split, singletons, np.ones(len(biases)), affinity, constraints)


def normalize_rows(counts):
    return counts / np.maximum(counts.sum(axis=1), 1)[:, None]


def rank_split(split: EvaluationSplit, groups, popularity, affinity, constraints: RankingConstraints):
    snapshot, context = split.snapshot, split.snapshot.context
    hashes, category = context.articles.hashes[context.candidates], context.articles.category[context.candidates]
    candidate_index = build_candidate_index(groups, popularity, hashes, category, constraints.duplicate_clusters)
    seeds, seen = snapshot.event_index.user_hashes[split.users], snapshot.load_seen_candidates(split.users)
    rows = np.arange(len(split.users), dtype=np.int32)
    return rank_candidates(candidate_index, Scores(affinity), rows, seeds, seen, constraints.stages)[0]


def collect_ndcg_sums(part: str, event_index: EventIndex, days: list[date], settings: Settings):
    """Return lists of MetricSum by (segment, contender)."""
    sums = defaultdict(list)
    for day in days:
        for lists in generate_day_lists(part, event_index, day, settings):
            for row in aggregate_metrics(lists, settings):
                if row.metric == "ndcg":
                    sums[row.segment, row.model].append(row)
    return dict(sorted(sums.items()))


def print_comparison(title: str, sums) -> None:
    rows = []
    for (segment, contender), contender_sums in sums.items():
        blend_sums, estimate, comparison = sums[segment, "blend"], estimate_metric(contender_sums), ["", "", ""]
        if contender != "blend":
            gain = estimate_difference(blend_sums, contender_sums)
            ratio = estimate_metric(blend_sums).value / estimate.value
            comparison = [f"{ratio:.2f}×", format_estimate(gain, "+.3f"), gain.verdict]
        rows.append([segment, contender, estimate.users, format_estimate(estimate, ".3f"), *comparison])
    print_table(title, ["segment", "model", "users", "NDCG@15", "blend is", "blend's gain", "verdict"], rows)


def format_estimate(estimate, spec):
    return f"{estimate.value:{spec}} ({estimate.low:{spec}} to {estimate.high:{spec}})"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", nargs="+", choices=(*REAL_DATASETS, *PRESET_NAMES), default=[*REAL_DATASETS, "demo"])
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    options = parser.parse_args()
    for name in options.data:
        settings_path = find_real_data(name) if name in REAL_DATASETS else prepare_sample(name)
        if settings_path is None:
            print(f"Skipping {name}: NTL_TEST_DATA is not set.")
            continue
        with create_event_index_file(settings_path) as index_path:
            event_index, settings = read_event_index(index_path, settings_path)
        label, last_day, day_counts = REAL_DATASETS.get(name, SYNTHETIC_DATASET)
        for part in (part for part in options.parts if part in day_counts):
            days = list_days(last_day - timedelta(days=day_counts[part] - 1), last_day)
            sums = collect_ndcg_sums(part, event_index, days, settings)
            print_comparison(f"{part} on {name} ({label}), {days[0]} to {last_day}", sums)


if __name__ == "__main__":
    main()
