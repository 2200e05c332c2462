"""`ntl_c1` and `ntl_c2`: neighborhood-based transfer learning (Liu et al., 2017), with the authors' equation numbers.

(1)     s(u, u') = G_u · G_u' / (‖G_u‖ ‖G_u'‖)          cosine of the genre profiles of cold u and warm u'
        N(u) = the `ntl.neighbors` users u' with the highest s(u, u') ≥ `ntl.min_similarity`
(3-5)   r(u, i) = r(u, c(i))                            an article's score is its category's
(6, 7)  r(u, c) = 1 / |N(u)| × Σ N(u', c) over u' in N(u)   mean read count, at category level 1 (6) or 2 (7)
"""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy.sparse import csr_array

from ntl_tasks.common.arrays import FloatArray, IndexArray, IntArray
from ntl_tasks.common.sparse import build_csr, with_values
from ntl_tasks.config import Settings
from ntl_tasks.data.snapshot import Snapshot
from ntl_tasks.models import Model, ModelState, Reason, Scores, ScoringContext, TrainingData, UserBatch
from ntl_tasks.models.base import Parameters, group_by_category
from ntl_tasks.models.trainer import TrainedModels
from ntl_tasks.neighbors.search import find_nearest_neighbors
from ntl_tasks.ranking.reasons import find_main_genres


def find_neighborhoods(trained: TrainedModels, snapshot: Snapshot, users: IndexArray, settings: Settings) -> csr_array:
    """Return N(u) as `users` × training users, holding the similarities. A warm user's row is empty."""
    is_cold = ~snapshot.is_warm[users]
    neighbors = find_profile_neighbors(trained, snapshot.load_profiles(users[is_cold]), settings)
    indptr = neighbors.indptr[np.append(0, np.cumsum(is_cold))]
    return build_csr(neighbors.data, neighbors.indices, indptr, neighbors.shape[1])


def find_profile_neighbors(trained: TrainedModels, profiles: csr_array, settings: Settings) -> csr_array:
    """Equation 1: the nearest training users of each row of `profiles`, by cosine similarity."""
    if not profiles.nnz:  # avoids building the index
        return csr_array((profiles.shape[0], len(trained.matrices.users)))
    return find_nearest_neighbors(profiles, trained.neighbor_index, settings.ntl.neighbors, settings.ntl.min_similarity)


def compute_neighborhood_interests(
    neighbors: csr_array, subcategory_counts: csr_array, level_columns: IndexArray, category_count: int
) -> FloatArray:
    """Equations 6 and 7: r(u, c) as users × categories, or 0 for a user without neighbors."""
    totals = with_values(neighbors, np.ones(neighbors.nnz, np.float32)) @ subcategory_counts  # exact, being integers
    sums = build_csr(totals.data, level_columns[totals.indices], totals.indptr, category_count).toarray()
    return sums / np.maximum(np.diff(neighbors.indptr), 1)[:, None]


@dataclass(frozen=True, kw_only=True)
class NtlState(ModelState):
    context: ScoringContext
    category_count: int
    subcategory_counts: csr_array  # C2
    level_columns: IndexArray  # the category of each column of C2, at the model's level


class Ntl(Model[NtlState]):
    segments = ("cold",)
    inputs = ("profiles", "neighbors")
    level: ClassVar[int]

    def fit(self, data: TrainingData) -> Parameters:
        level_columns, _ = data.matrices.get_level_columns(self.level)
        return {"subcategory_counts": data.matrices.user_subcategory_counts, "level_columns": level_columns}

    def build_state(self, parameters: Parameters, context: ScoringContext) -> NtlState:
        groups, category_count = group_by_category(context, self.level)  # equations 3 to 5
        return NtlState(groups=groups, context=context, category_count=category_count, **parameters)

    def score_users(self, state: NtlState, users: UserBatch) -> Scores:
        assert users.neighbors is not None
        interests = compute_neighborhood_interests(
            users.neighbors, state.subcategory_counts, state.level_columns, state.category_count
        )
        return Scores(interests, is_scored=np.diff(users.neighbors.indptr) > 0)

    def explain_scores(self, state: NtlState, users: UserBatch, scores: Scores, candidates: IndexArray) -> IntArray:
        genres = find_main_genres(users.profiles, state.context, self.settings.serving.sensitive_genres)
        return Reason.SIMILAR_APPS.encode_subject(genres)[:, None]


class NtlC1(Ntl):
    level = 1


class NtlC2(Ntl):
    level = 2
