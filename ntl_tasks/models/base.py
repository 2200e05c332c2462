"""The model interface: `fit`, `build_state`, `score_users` and `explain_scores`. docs/models.md has an example."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from scipy.sparse import csr_array

from ntl_tasks.common.arrays import FloatArray, IndexArray, IntArray
from ntl_tasks.config import Settings
from ntl_tasks.data.context import ArticleTable, ScoringContext, UserBatch
from ntl_tasks.data.matrices import TrainingData
from ntl_tasks.ranking.ranker import Scores
from ntl_tasks.ranking.reasons import Reason

# NumPy arrays, CSR matrices, Arrow string arrays, numbers, strings, None, and dicts, tuples and ntl's dataclasses of
# those. Nothing else can be stored without pickle. An array that several models refer to is stored once.
type Parameters = Mapping[str, Any]


@dataclass(frozen=True, kw_only=True)
class ModelState:
    """The user-independent part of `score = affinity[user, group] * popularity + extra`. Subclass it to hold more."""

    popularity: FloatArray | None = None  # (candidate_count,), non-negative. None is 1 for all
    groups: IndexArray | None = None  # (candidate_count,), the column of Scores.affinity. None is column 0 for all


class Model[State: ModelState](ABC):
    """A recommendation algorithm. An instance holds only `settings`: each stage returns its result."""

    segments: ClassVar[tuple[str, ...]] = ("cold", "warm")  # the users that it can score
    inputs: ClassVar[tuple[str, ...]] = ("profiles", "history")  # of registry.MODEL_INPUTS. The others may be empty

    def __init__(self, settings: Settings) -> None:
        self.settings = settings

    def fit(self, data: TrainingData) -> Parameters:
        """Learn from the history window, once a day."""
        return {}

    @abstractmethod
    def build_state(self, parameters: Parameters, context: ScoringContext) -> State:
        """Precompute what all users share as of `context`, which can be hours later than the fit."""

    @abstractmethod
    def score_users(self, state: State, users: UserBatch) -> Scores:
        """Score all candidates. Pure: it runs in several threads, and no bit may depend on the other `users`."""

    def explain_scores(self, state: State, users: UserBatch, scores: Scores, candidates: IndexArray) -> IntArray:
        """Return a `Reason` code per entry, per user or for all. `candidates` are the ranked lists, padded with -1.

        `scores` is the object that `score_users` returned, so a subclass of `Scores` can carry features here.
        """
        return Reason.NEW.encode_subject()


class RatingModel[State: ModelState](Model[State]):
    """A model that the `ratings` protocol can evaluate too."""

    @abstractmethod
    def predict_ratings(self, train: csr_array, test: csr_array, articles: ArticleTable) -> FloatArray:
        """Predict a rating for each entry of `test`. Both are users × articles, and a rating of 0 is an entry."""


def group_by_category(context: ScoringContext, level: int) -> tuple[IndexArray, int]:
    """Return `ModelState.groups` as each candidate's category at `level` 1 or 2, and that level's category count."""
    if level == 1:
        return context.articles.category[context.candidates], len(context.categories)
    return context.articles.subcategory[context.candidates], len(context.subcategories)


def group_by_candidate(context: ScoringContext) -> tuple[IndexArray, IndexArray]:
    """Give each candidate its own group. Return `ModelState.groups`, and each group's candidate.

    Groups are sorted by category, so that ranking skips a category that is at its cap in a few steps.
    """
    articles, candidates = context.articles, context.candidates
    order = np.lexsort((articles.subcategory[candidates], articles.category[candidates])).astype(np.int32)
    return np.argsort(order).astype(np.int32), order
