"""`blend`: score = popularity(article) × affinity(user, article). docs/blend.md has the formula."""

from dataclasses import dataclass
from functools import partial
from typing import cast

from ntl_tasks.common.arrays import IndexArray, IntArray
from ntl_tasks.common.parallel import limit_blas_threads
from ntl_tasks.data.context import ScoringContext, UserBatch
from ntl_tasks.data.matrices import TrainingData
from ntl_tasks.models.base import Model, ModelState, Parameters
from ntl_tasks.models.blend.features.popularity_priors import encode_title_tokens
from ntl_tasks.models.blend.features.user import UserFeatureLookup, select_user_rows
from ntl_tasks.models.blend.parameters import HorizonNetworks
from ntl_tasks.models.blend.scorer import AffinityScorer, EncodedUsers, build_scorer
from ntl_tasks.models.blend.training import train_blend
from ntl_tasks.ranking.ranker import Scores


@dataclass(frozen=True, kw_only=True)
class BlendState(ModelState):
    scorer: AffinityScorer
    networks: HorizonNetworks


@dataclass(frozen=True, kw_only=True)
class BlendScores(Scores):
    encoded_users: EncodedUsers  # for explain_scores


class Blend(Model[BlendState]):
    """A score is the probability that the candidate is the user's next read."""

    def fit(self, data: TrainingData) -> Parameters:
        with limit_blas_threads():  # the order of BLAS's sums depends on the thread count
            statistics, networks = train_blend(data, self.settings)
        return {"statistics": statistics, "networks": networks, "users": data.matrices.users}

    def build_state(self, parameters: Parameters, context: ScoringContext) -> BlendState:
        networks, users = parameters["networks"][context.horizon], parameters["users"]
        title_tokens = encode_title_tokens(context.articles.titles.take(context.candidates))
        user_lookup = UserFeatureLookup(users.hashes, partial(select_user_rows, users))
        with limit_blas_threads():
            scorer = build_scorer(context, title_tokens, parameters["statistics"], networks.popularity, user_lookup)
        groups = scorer.groups
        return BlendState(popularity=groups.popularity, groups=groups.group_indices, scorer=scorer, networks=networks)

    def score_users(self, state: BlendState, users: UserBatch) -> BlendScores:
        encoded_users = state.scorer.encode_users(users)
        return BlendScores(state.scorer.compute_affinity(encoded_users, state.networks), encoded_users=encoded_users)

    def explain_scores(self, state: BlendState, users: UserBatch, scores: Scores, candidates: IndexArray) -> IntArray:
        return state.scorer.select_reasons(cast(BlendScores, scores).encoded_users, state.networks, candidates)
