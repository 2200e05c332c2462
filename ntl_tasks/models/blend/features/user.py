"""User features: sparse matrices that weight the cross features' tables, and dense measures of activity."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from ntl_tasks.common.arrays import BoolArray, FloatArray, HashArray, IndexArray, IntArray
from ntl_tasks.common.sparse import build_csr, gather_row_entries, sum_by_column, with_values
from ntl_tasks.common.timestamps import HOUR_US
from ntl_tasks.data.context import UserBatch
from ntl_tasks.data.matrices import TrainingUsers
from ntl_tasks.models.blend.conditional_logit import FeatureMatrix, stack_features
from ntl_tasks.models.blend.features.article import SESSION_GAP_US
from ntl_tasks.models.blend.features.ridge import MIN_WEIGHT, normalize_rows_in_place

TIME_BIN_COUNT, TIME_BIN_US = 48, HOUR_US // 2  # backward from the context's `as_of`
_MAX_IDLE_HOURS = 200.0


@dataclass(frozen=True)
class UserFeatureLookup:
    """Finds recent readers among the users of a fit, in training and in serving."""

    hashes: HashArray  # of the fit's users, ascending
    load_rows: Callable[[IntArray], TrainingUsers | UserBatch]

    def find_returning_readers(self, hashes: HashArray) -> tuple[BoolArray, csr_array, csr_array]:
        """Return which of `hashes` have a history in the fit, and the profiles and histories of those."""
        first, last = (self.hashes.searchsorted(hashes, side) for side in ("left", "right"))
        is_returning = first < last
        users = self.load_rows(first[is_returning])
        is_returning[first < last] = has_history = np.diff(users.history.indptr) > 0
        return is_returning, users.profiles[has_history], users.history[has_history]


def select_user_rows(users: TrainingUsers, rows: IntArray) -> TrainingUsers:
    entries, indptr = gather_row_entries(users.history.indptr, rows)  # SciPy would materialize the broadcast ones
    history = build_csr(users.history.data[entries], users.history.indices[entries], indptr, users.history.shape[1])
    return TrainingUsers(users.hashes[rows], users.profiles[rows], history, users.ratings[entries])


def build_user_features(
    users: UserBatch, article_category: IndexArray, article_subcategory: IndexArray
) -> tuple[dict[str, csr_array], FeatureMatrix]:
    """Return the sparse matrices by name, and the activity features. Matrices omit trailing empty columns."""
    history, ages, is_warm = users.history, users.ages, users.is_warm

    def sum_reads(columns: IntArray, weights: FloatArray) -> csr_array:
        return sum_by_column(history.indptr, columns, weights, int(columns.max(initial=0)) + 1, MIN_WEIGHT)

    read_counts, idle_hours = np.diff(history.indptr), np.full(len(users), _MAX_IDLE_HOURS, np.float32)
    idle_hours[is_warm] = np.minimum(np.minimum.reduceat(ages, history.indptr[:-1][is_warm]), _MAX_IDLE_HOURS)
    hours_before_last = ages - np.repeat(idle_hours, read_counts)
    categories, subcategories = article_category[history.indices], article_subcategory[history.indices]
    is_in_bins = ages < TIME_BIN_COUNT * TIME_BIN_US / HOUR_US
    bins = np.where(is_in_bins, ages * (HOUR_US / TIME_BIN_US), -1).astype(np.int32)
    long_term, session = 0.25 + _compute_decay(ages, 72), _compute_decay(ages, SESSION_GAP_US / HOUR_US)
    matrices = {
        "profiles": users.profiles,
        "history": history,
        # The reads within minutes of the user's last one, unless that was long ago.
        "last_reads": with_values(history, _compute_decay(hours_before_last + ages / 20, 0.1)),
        "is_cold": csr_array((~is_warm)[:, None].astype(np.float32)),
        "subcategory_counts": sum_reads(subcategories, history.data),
        "subcategory_shares": normalize_rows_in_place(sum_reads(subcategories, long_term), 2),
        "category_shares": normalize_rows_in_place(sum_reads(categories, long_term), 2),
        "session_shares": normalize_rows_in_place(sum_reads(subcategories, session), 0.5),
        "time_bin_counts": sum_reads(bins, history.data),
        "last_time_bin": normalize_rows_in_place(sum_reads(bins, (hours_before_last == 0).astype(np.float32)), 0),
    }
    activity = {
        "log_read_count": np.log1p(read_counts, dtype=np.float64),
        "log_last_day_read_count": np.log1p(matrices["time_bin_counts"].sum(axis=1), dtype=np.float64),
        "log_app_count": np.log1p(users.profiles.sum(axis=1), dtype=np.float64),
        "has_profile": users.has_profile.astype(np.float32),
        "log_idle_hours": np.log(idle_hours + 0.05),
        "recency": _compute_decay(idle_hours, 1 / 6),
    }
    return matrices, stack_features(activity, np.float32)


def _compute_decay(hours: FloatArray, half_life_hours: float) -> FloatArray:
    return np.exp(np.minimum(hours / half_life_hours, 30) * np.float32(-np.log(2)))
