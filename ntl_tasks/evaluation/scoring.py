"""The lists that a model is evaluated on in one split, and their metrics."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy.sparse import csr_array

from ntl_tasks.common.arrays import BoolArray, FloatArray, IndexArray, find_indices
from ntl_tasks.common.timestamps import HOUR_US, floor_to_midnight, to_date
from ntl_tasks.config import Settings
from ntl_tasks.data.snapshot import Snapshot
from ntl_tasks.data.splits import EvaluationSplit
from ntl_tasks.evaluation.intervals import MetricSum
from ntl_tasks.evaluation.metrics import compute_accuracy, find_hits
from ntl_tasks.models.registry import BUILTIN_MODELS
from ntl_tasks.models.trainer import TrainedModels
from ntl_tasks.ranking.constraints import RankingConstraints
from ntl_tasks.serving.recommender import BatchRecommender
from ntl_tasks.serving.release import RankedLists

PERIOD_HOURS = 3  # longer than most articles stay popular, so that periods are nearly independent
HEAD_SHARE = 0.2  # of the candidates, by reads. The rest are the long tail
_REFERENCE_MODELS = BUILTIN_MODELS.keys() - {"blend"}  # evaluated as published, without list rules


@dataclass(frozen=True)
class EvaluatedLists:
    protocol: str
    model: str
    split: EvaluationSplit
    split_rows: IndexArray  # the users in the evaluated segments
    candidates: IndexArray  # split_rows × k
    scores: FloatArray


def generate_evaluation_lists(
    model: str,
    trained: TrainedModels,
    snapshot: Snapshot,
    users: IndexArray,
    settings: Settings,
    neighbors: csr_array | None = None,
) -> RankedLists:
    """`blend` and plug-ins are evaluated as served: with the list rules, and the default list for unknown users."""
    is_as_served, k = model not in _REFERENCE_MODELS, settings.serving.k
    create = RankingConstraints.create_for_serving if is_as_served else RankingConstraints.create_unconstrained
    constraints = replace(create(snapshot.context, settings), depth=k)
    recommender = BatchRecommender(model, trained, snapshot, constraints, settings, with_reasons=False)
    lists = recommender.recommend(users, neighbors)
    if is_as_served and (is_unknown := ~snapshot.is_known(users)).any():
        default = recommender.build_default_list(k)
        lists.candidates[is_unknown], lists.scores[is_unknown] = default.candidates, default.scores
    return lists


def aggregate_metrics(lists: EvaluatedLists, settings: Settings) -> Iterator[MetricSum]:
    """Sum each metric by segment and period."""
    split, rows, context, zone = lists.split, lists.split_rows, lists.split.snapshot.context, settings.timezone
    hits = find_hits(lists.candidates, split.relevant[rows])
    per_user = compute_accuracy(hits, split.relevant_counts[rows], settings.serving.k) | _compute_diversity(lists)
    periods = (split.first_read_at[rows] - floor_to_midnight(context.as_of, zone)) // (PERIOD_HOURS * HOUR_US)
    is_warm, day = split.is_warm[rows], to_date(context.as_of, zone)
    read_counts = (np.diff(split.relevant.indptr)[rows], split.relevant_counts[rows])
    for segment, mask in (("cold", ~is_warm), ("warm", is_warm)):
        if not mask.any():
            continue
        key, users = (lists.protocol, segment, lists.model), np.bincount(periods[mask])
        for metric, values in per_user.items():
            totals = np.bincount(periods[mask], values[mask])
            for period in np.flatnonzero(users).tolist():
                yield MetricSum(*key, metric, day, period, totals[period], users[period])
        reachable, held_out = (np.bincount(periods[mask], counts[mask]) for counts in read_counts)
        for period in np.flatnonzero(users).tolist():
            yield MetricSum(*key, "reachable", day, period, reachable[period], users[period], int(held_out[period]))
        # Coverage is a property of the whole split, so it is one sum, in the split's first period.
        covered_count = np.count_nonzero(np.bincount(lists.candidates[mask].ravel() + 1)[1:])
        coverage, user_count = covered_count / max(len(context.candidates), 1), int(mask.sum())
        yield MetricSum(*key, "coverage", day, int(periods.min()), coverage * user_count, user_count)


def select_segment_rows(split: EvaluationSplit, segments: tuple[str, ...]) -> IndexArray:
    return find_indices(np.where(split.is_warm, "warm" in segments, "cold" in segments))


def _compute_diversity(lists: EvaluatedLists) -> dict[str, FloatArray]:
    context, candidates = lists.split.snapshot.context, lists.candidates
    is_tail = np.append(~_mask_head(lists.split), False)[candidates]
    categories = np.sort(np.append(context.articles.category[context.candidates], -1)[candidates], axis=1)
    return {
        "long_tail": is_tail.sum(axis=1) / np.maximum((candidates >= 0).sum(axis=1), 1),
        "categories": (np.diff(categories, axis=1, prepend=-1) != 0).sum(axis=1).astype(np.float64),
    }


def _mask_head(split: EvaluationSplit) -> BoolArray:
    """Mark the most read candidates. Held-out reads count, since a new article has no others."""
    context = split.snapshot.context
    reads = np.append(context.recent_reads.candidate, split.relevant.indices)
    counts = np.bincount(reads, minlength=len(context.candidates))
    is_head = np.zeros(len(counts), bool)
    is_head[np.argsort(-counts, kind="stable")[: round(HEAD_SHARE * len(counts))]] = True
    return is_head & (counts > 0)
