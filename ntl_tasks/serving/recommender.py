"""Top-k recommendation: one model's ranked lists, with the fallback model's for the users that it cannot score."""

from dataclasses import dataclass, replace
from typing import Any, NoReturn

import numpy as np
from scipy.sparse import csr_array

from ntl_tasks.common.arrays import IndexArray, IntArray, find_indices, to_string_array
from ntl_tasks.common.hashing import hash_strings
from ntl_tasks.common.parallel import map_blocks
from ntl_tasks.config import Settings
from ntl_tasks.data.context import ScoringContext, UserBatch
from ntl_tasks.data.snapshot import Snapshot
from ntl_tasks.errors import NtlError
from ntl_tasks.models.base import ModelState, Parameters
from ntl_tasks.models.ntl import find_neighborhoods, find_profile_neighbors
from ntl_tasks.models.registry import FALLBACK_MODEL, get_model_class
from ntl_tasks.models.trainer import TrainedModels
from ntl_tasks.ranking.constraints import RankingConstraints
from ntl_tasks.ranking.ranker import Scores, build_candidate_index, rank_candidates
from ntl_tasks.ranking.reasons import Reason, ReasonFilter
from ntl_tasks.serving.release import RankedLists

_BLOCK_CELLS = 1_000_000  # of affinity: small enough for the CPU cache
_BLOCK_USERS_RANGE = (128, 4096)


@dataclass
class BatchRecommender:
    """One model as of one snapshot. The constructor builds all state, so the methods are thread-safe."""

    model_name: str
    trained_models: TrainedModels
    snapshot: Snapshot
    constraints: RankingConstraints
    settings: Settings
    with_reasons: bool = True

    def __post_init__(self) -> None:
        context, clusters = self.snapshot.context, self.constraints.duplicate_clusters
        scorers = {
            name: _Scorer(name, self.trained_models.parameters[name], context, clusters, self.settings)
            for name in dict.fromkeys([self.model_name, FALLBACK_MODEL])
        }
        self._primary, self._fallback = scorers[self.model_name], scorers[FALLBACK_MODEL]
        self._inputs = self._primary.model.inputs
        self._reason_filter = ReasonFilter(context, quote_headlines=self.settings.serving.quote_headlines)

    def recommend(self, users: IndexArray, neighbors: csr_array | None = None) -> RankedLists:
        """`users` are rows of the event index. If the model needs `neighbors` and none are given, they are searched."""
        snapshot, lists = self.snapshot, RankedLists.create_empty(len(users), self.constraints.depth)
        if neighbors is None and "neighbors" in self._inputs:
            neighbors = find_neighborhoods(self.trained_models, snapshot, users, self.settings)

        def fill_block(block: slice) -> None:
            if "history" in self._inputs or "profiles" in self._inputs:
                batch = snapshot.load_user_batch(users[block], with_profiles="profiles" in self._inputs)
            else:
                batch = UserBatch.create_cold(snapshot.event_index.user_hashes[users[block]], snapshot.context)
            batch = batch if neighbors is None else replace(batch, neighbors=neighbors[block])
            self.fill_lists(batch, snapshot.load_seen_candidates(users[block]), self.constraints, lists[block])

        block_size = np.clip(_BLOCK_CELLS // len(self._primary.index.group_offsets), *_BLOCK_USERS_RANGE)
        map_blocks(fill_block, len(users), int(block_size))
        return lists

    def recommend_for_profiles(self, profiles: csr_array, constraints: RankingConstraints) -> RankedLists:
        """Return lists for a few anonymous users who have these genre `profiles` and no reads."""
        count, context = profiles.shape[0], self.snapshot.context
        users = UserBatch.create_cold(np.zeros(count, np.uint64), context, profiles)
        if "neighbors" in self._inputs:
            users = replace(users, neighbors=find_profile_neighbors(self.trained_models, profiles, self.settings))
        lists = RankedLists.create_empty(count, constraints.depth)
        self.fill_lists(users, csr_array((count, len(context.candidates))), constraints, lists)
        return lists

    def build_default_list(self, depth: int) -> RankedLists:
        """Return the list for an unknown user."""
        profile = csr_array((1, len(self.snapshot.context.genres)), dtype=np.float32)
        lists = self.recommend_for_profiles(profile, self.constraints.with_min_categories(2, depth))
        if lists.is_fallback[0]:  # it scores whole categories, so under the usual cap it would show only two or three
            return self.recommend_for_profiles(profile, self.constraints.with_min_categories(5, depth))
        return lists

    def fill_lists(self, users: UserBatch, seen: csr_array, constraints: RankingConstraints, out: RankedLists) -> None:
        """Score, rank and explain, into `out`. `seen` is users × candidates: their duplicate clusters are excluded."""
        if not len(self.snapshot.context.candidates):
            return
        seeds = users.hashes ^ hash_strings(to_string_array([f"seed {self.settings.seed}"]))

        def rank_rows(scorer: _Scorer, scores: Scores, rows: IndexArray) -> None:
            ranked = rank_candidates(scorer.index, scores, rows, seeds, seen, constraints.stages)
            out.candidates[rows], out.scores[rows] = ranked
            if self.with_reasons:
                codes = scorer.explain_scores(users, scores, out.candidates)
                # An entry without a positive score only pads the list, so the model's reason does not apply.
                codes = np.where(out.scores > 0, codes, Reason.NEW.encode_subject())[rows]
                out.reasons[rows] = self._reason_filter.correct_codes(codes, out.candidates[rows])

        scores = self._primary.score_users(users)
        out.is_fallback[:] = False if scores.is_scored is None else ~scores.is_scored
        rank_rows(self._primary, scores, find_indices(~out.is_fallback))
        if out.is_fallback.any():
            rank_rows(self._fallback, self._fallback.score_users(users), find_indices(out.is_fallback))


class _Scorer:
    """A model with its state as of `context`. The ranking kernel checks no bounds, so every result is validated."""

    def __init__(
        self, name: str, parameters: Parameters, context: ScoringContext, clusters: IndexArray, settings: Settings
    ) -> None:
        self.name, self.model = name, get_model_class(name)(settings)
        self.state = state = self.model.build_state(parameters, context)
        self._check_type("build_state", state, ModelState)
        count = len(context.candidates)
        groups = np.zeros(count, np.int32) if state.groups is None else state.groups
        popularity = np.ones(count) if state.popularity is None else state.popularity
        for field, values, kinds in (("groups", groups, "i"), ("popularity", popularity, "fiu")):
            self._check_array(field, values, kinds, (count,))
            if (values < 0).any():
                self._raise_error(f"negative values in `{field}`")
        hashes, categories = context.articles.hashes[context.candidates], context.articles.category[context.candidates]
        self.index = build_candidate_index(groups, popularity, hashes, categories, clusters)
        self._group_count = int(groups.max(initial=0)) + 1

    def score_users(self, users: UserBatch) -> Scores:
        scores = self.model.score_users(self.state, users)
        self._check_type("score_users", scores, Scores)
        width = self._group_count
        if self.state.groups is not None and np.ndim(scores.affinity) == 2:  # further columns are empty groups
            width = max(width, np.shape(scores.affinity)[1])
        self._check_array("affinity", scores.affinity, "fiub", (len(users), width), (1, width))
        if scores.extra is not None:
            self._check_type("extra", scores.extra, csr_array)
            self._check_array("extra", scores.extra, "fiub", (len(users), len(self.index.group)))
        if scores.is_scored is not None:
            self._check_array("is_scored", scores.is_scored, "b", (len(users),))
        return scores

    def explain_scores(self, users: UserBatch, scores: Scores, candidates: IndexArray) -> IntArray:
        codes = np.asarray(self.model.explain_scores(self.state, users, scores, candidates))
        self._check_array("explain_scores", codes, "i", candidates.shape, (len(users), 1), ())
        return codes

    def _check_type(self, field: str, value: object, expected: type) -> None:
        if not isinstance(value, expected):
            self._raise_error(f"type {type(value).__name__} for `{field}`, expected {expected.__name__}")

    def _check_array(self, field: str, array: Any, dtype_kinds: str, *shapes: tuple[int, ...]) -> None:
        values = array.data if field == "extra" else array
        self._check_type(field, values, np.ndarray)
        if array.shape not in shapes:
            self._raise_error(f"shape {array.shape} for `{field}`, expected {' or '.join(map(str, shapes))}")
        if values.dtype.kind not in dtype_kinds:
            self._raise_error(f"the unsupported dtype {values.dtype} for `{field}`")
        if values.dtype.kind == "f" and not np.isfinite(values).all():
            self._raise_error(f"{np.count_nonzero(~np.isfinite(values))} non-finite values in `{field}`")

    def _raise_error(self, problem: str) -> NoReturn:
        raise NtlError(f"Model {self.name!r} returned {problem}.")
