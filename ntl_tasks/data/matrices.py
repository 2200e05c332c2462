"""Training data as of a midnight, with the paper's user-genre matrix G and user-category matrices C1 and C2."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.sparse import csr_array

from ntl_tasks.common.arrays import FloatArray, HashArray, IndexArray, broadcast_scalar, find_indices
from ntl_tasks.common.sparse import build_csr, sum_by_column, with_values
from ntl_tasks.config import Settings
from ntl_tasks.data.context import ScoringContext, UserBatch, Vocabulary
from ntl_tasks.data.event_index import EventIndex
from ntl_tasks.data.snapshot import build_snapshot, get_window_start


@dataclass(frozen=True)
class TrainingUsers:
    """The warm users except bots, sorted by hash. The fields are those of UserBatch that are used after the fit."""

    hashes: HashArray
    profiles: csr_array  # G
    history: csr_array
    ratings: FloatArray

    def __len__(self) -> int:
        return len(self.hashes)


@dataclass(frozen=True)
class TrainingMatrices:
    """The part of the training data that is stored with the parameters."""

    vocabulary: Vocabulary
    users: TrainingUsers
    user_subcategory_counts: csr_array  # C2: N(u, c2), the number of articles read in each subcategory
    parent_categories: IndexArray  # of each subcategory. C1 sums the columns of C2 by these, so it is not stored

    def get_level_columns(self, level: int) -> tuple[IndexArray, int]:
        """Return the category of each column of C2 at `level` 1 or 2, and that level's category count."""
        if level == 1:
            return self.parent_categories, len(self.vocabulary.categories)
        return np.arange(len(self.parent_categories), dtype=np.int32), len(self.parent_categories)


@dataclass(frozen=True)
class TrainingData:
    """The input of `Model.fit`. It holds nothing from `context.as_of` or later."""

    context: ScoringContext
    users: UserBatch  # the rows of matrices.users
    event_index: EventIndex  # the history window, for a model that builds contexts as of earlier times
    matrices: TrainingMatrices


def build_training_data(event_index: EventIndex, midnight: int, settings: Settings) -> TrainingData:
    event_index = event_index.select_window(get_window_start(midnight, settings), midnight)
    snapshot = build_snapshot(event_index, midnight, settings)
    context, articles = snapshot.context, snapshot.context.articles
    users = snapshot.load_user_batch(find_indices(snapshot.is_warm & ~snapshot.is_crawler))
    counts = sum_by_category(users.history, articles.subcategory, len(context.subcategories))
    parents = np.full(len(context.subcategories) + 1, -1, np.int32)  # the last element absorbs subcategory -1
    parents[articles.subcategory] = articles.category
    users = replace(users, history=with_values(users.history, broadcast_scalar(1, users.history.nnz)))
    stored_users = TrainingUsers(users.hashes, users.profiles, users.history, users.ratings)
    matrices = TrainingMatrices(context.vocabulary, stored_users, counts, parents[:-1])
    return TrainingData(context, users, event_index, matrices)


def sum_by_category(history: csr_array, categories: IndexArray, category_count: int) -> csr_array:
    """Sum each row of `history` by the `categories` of its columns. Category -1 is dropped."""
    return sum_by_column(history.indptr, categories[history.indices], history.data, category_count)


def pad_columns(matrix: csr_array, column_count: int) -> csr_array:
    """Append empty columns, such as those that a later context adds to the fit's vocabulary."""
    return build_csr(matrix.data, matrix.indices, matrix.indptr, column_count)
