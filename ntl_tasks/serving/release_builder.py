"""Builds a release: which users get a list, from which model, in batches that are scored independently."""

import json
from dataclasses import replace

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_array

from ntl_tasks.common.arrays import BoolArray, IndexArray, StringArray, find_indices, to_string_array
from ntl_tasks.common.parallel import map_blocks
from ntl_tasks.common.sparse import sum_by_index
from ntl_tasks.config import Settings
from ntl_tasks.data.catalog import format_category_labels
from ntl_tasks.data.snapshot import Snapshot
from ntl_tasks.errors import NtlError
from ntl_tasks.models.ntl import compute_neighborhood_interests
from ntl_tasks.models.registry import FALLBACK_MODEL, get_model_class
from ntl_tasks.models.trainer import TrainedModels
from ntl_tasks.ranking.constraints import RankingConstraints
from ntl_tasks.ranking.reasons import format_reasons, get_quoted_articles
from ntl_tasks.serving.recommender import BatchRecommender
from ntl_tasks.serving.release import Neighborhoods, RankedLists, RecommendationBatch, ReleaseMetadata
from ntl_tasks.serving.release_summary import build_release_summary

_MAX_BATCH_USERS = 200_000  # bounds the memory of scoring and of publishing
_MAX_INTERESTS = 5
_DEFAULT_LIST_DEPTH = 2000  # enough to pad any list after blocks and exclusions


def get_served_models(settings: Settings) -> dict[str, str]:
    """Return the model name for each segment."""
    names = {"cold": settings.serving.cold_model, "warm": settings.serving.warm_model}
    for segment, name in names.items():
        if segment not in get_model_class(name).segments:
            raise NtlError(f"serving.{segment}_model cannot be {name}, which does not score {segment} users.")
    return names


def split_user_batches(snapshot: Snapshot, shard_count: int) -> list[IndexArray]:
    """Split the known users. A batch is all cold or all warm, and each segment divides evenly among the shards."""
    is_warm, batches = snapshot.is_warm, []
    is_known = snapshot.is_known(np.arange(len(is_warm), dtype=np.int32))
    for users in (find_indices(is_known & ~is_warm), find_indices(is_warm)):
        batches_per_shard = max(1, -(-len(users) // (shard_count * _MAX_BATCH_USERS)))
        batches += np.array_split(users, batches_per_shard * shard_count)
    return [users for users in batches if len(users)]


class ReleaseBuilder:
    """The constructor builds the served models' states, so the methods are thread-safe."""

    def __init__(self, trained_models: TrainedModels, snapshot: Snapshot, settings: Settings) -> None:
        self.snapshot, self._matrices, self._settings = snapshot, trained_models.matrices, settings
        self.user_batches = split_user_batches(snapshot, settings.pipeline.shards)
        names = get_served_models(settings)
        constraints = RankingConstraints.create_for_serving(snapshot.context, settings)
        self._cold = self._warm = BatchRecommender(names["cold"], trained_models, snapshot, constraints, settings)
        if names["warm"] != names["cold"]:
            self._warm = replace(self._cold, model_name=names["warm"])

    def build_batch(self, users: IndexArray, neighbors: csr_array) -> RecommendationBatch:
        is_warm, user_ids = self.snapshot.is_warm[users], self.snapshot.event_index.user_ids.take(users)
        lists = (self._warm if is_warm[0] else self._cold).recommend(users, neighbors)
        cold_rows = find_indices(~is_warm)
        neighborhoods = self._summarize_neighborhoods(user_ids.take(cold_rows), neighbors[cold_rows])
        return self._pack_batch(user_ids, is_warm, lists, self.snapshot.load_seen_candidates(users), neighborhoods)

    def build_metadata(self) -> ReleaseMetadata:
        context, default_list = self.snapshot.context, self._cold.build_default_list(_DEFAULT_LIST_DEPTH)
        seen = csr_array((1, len(context.candidates)))
        neighborhoods = self._summarize_neighborhoods(to_string_array([]), csr_array((0, len(self._matrices.users))))
        return ReleaseMetadata(
            as_of=context.as_of,
            article_ids=context.candidate_ids,
            categories=format_category_labels(context.categories).take(context.articles.category[context.candidates]),
            duplicate_clusters=self._cold.constraints.duplicate_clusters,
            subcategories=format_category_labels(self._matrices.vocabulary.subcategories),
            default_batch=self._pack_batch(to_string_array([""]), np.zeros(1, bool), default_list, seen, neighborhoods),
            known_user_count=sum(map(len, self.user_batches)),
            batch_count=len(self.user_batches),
            cold_model=self._cold.model_name,
            warm_model=self._warm.model_name,
            fallback_model=FALLBACK_MODEL,
            overview=json.dumps(build_release_summary(self._cold, self._warm), allow_nan=False),
            shilled_ids=tuple(context.shilled_ids.to_pylist()),
        )

    def _pack_batch(
        self, ids: StringArray, is_warm: BoolArray, lists: RankedLists, seen: csr_array, neighborhoods: Neighborhoods
    ) -> RecommendationBatch:
        codes = find_indices(sum_by_index(lists.reasons.ravel(), None, lists.reasons.max(initial=0) + 1) > 0)
        context, event_index = self.snapshot.context, self.snapshot.event_index
        reasons = format_reasons(codes, context, self._settings.serving.sensitive_genres)
        quoted = get_quoted_articles(codes, reasons)  # rows of the context, or -1, which becomes a null id
        indices = event_index.article_hashes.searchsorted(np.append(context.articles.hashes, np.uint64(0))[quoted])
        quoted_ids = event_index.article_ids.take(pa.array(indices, mask=quoted < 0))
        lists = replace(lists, scores=lists.scores.astype(np.float32))
        return RecommendationBatch(ids, is_warm, lists, seen.astype(bool), codes, reasons, neighborhoods, quoted_ids)

    def _summarize_neighborhoods(self, user_ids: StringArray, neighbors: csr_array) -> Neighborhoods:
        sizes, counts = np.diff(neighbors.indptr), self._matrices.user_subcategory_counts
        shape = (len(sizes), min(_MAX_INTERESTS, counts.shape[1]))
        interests, scores = np.empty(shape, np.int32), np.empty(shape, np.float32)

        def select_top_interests(block: slice) -> None:
            all_scores = compute_neighborhood_interests(neighbors[block], counts, *self._matrices.get_level_columns(2))
            top_indices = np.argsort(-all_scores, axis=1, kind="stable")[:, : shape[1]]
            scores[block] = np.take_along_axis(all_scores, top_indices, axis=1)
            interests[block] = np.where(scores[block] > 0, top_indices, -1)

        map_blocks(select_top_interests, len(sizes), 1024)
        return Neighborhoods(user_ids, sizes, neighbors.sum(axis=1) / np.maximum(sizes, 1), interests, scores)
