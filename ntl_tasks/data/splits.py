"""Temporal train/test splits for the `paper` and `replay` protocols: the test users and their held-out reads."""

from dataclasses import dataclass, replace
from datetime import date

import numpy as np
from scipy.sparse import csr_array

from ntl_tasks.common.arrays import BoolArray, IndexArray, IntArray, TimestampArray, find_indices
from ntl_tasks.common.sparse import build_csr
from ntl_tasks.common.timestamps import HOUR_US, MIN_TIMESTAMP, get_day_end, get_day_start
from ntl_tasks.config import Settings
from ntl_tasks.data.context import Vocabulary
from ntl_tasks.data.event_index import EventIndex, Interactions
from ntl_tasks.data.snapshot import Snapshot, build_snapshot, get_window_start


@dataclass(frozen=True)
class EvaluationSplit:
    """`snapshot` and `users` are the models' input. The other fields are the ground truth, one row per user."""

    snapshot: Snapshot
    users: IndexArray
    is_warm: BoolArray
    relevant: csr_array  # (user_count, candidate_count), 1 for a held-out read
    relevant_counts: IntArray  # of held-out reads, including those of articles that are not candidates
    first_read_at: TimestampArray  # the first read of the day, or for an hour a time within it


def build_paper_split(
    event_index: EventIndex, day: date, settings: Settings, fit_vocabulary: Vocabulary
) -> EvaluationSplit:
    """Hold out the cold users' reads of the articles published on `day`. `fit_vocabulary` is as of its start."""
    start, end = get_day_start(day, settings.timezone), get_day_end(day, settings.timezone)
    snapshot = build_snapshot(event_index, start, settings, fit_vocabulary, forecast_until=end)
    users = event_index.find_readers(start, end)
    users = users[~snapshot.is_warm[users]]
    reads = event_index.get_interactions(users, start, end)
    # A new user's apps arrive at sign-up, so those installed before their first read are not leakage.
    installs_before = snapshot.installs_before.copy()
    installs_before[users] = reads.first_read_times
    snapshot = replace(snapshot, installs_before=installs_before)
    is_test = (snapshot.candidate_indices[reads.article] >= 0) & snapshot.is_known(users)[reads.row_indices]
    return _select_test_users(snapshot, users, reads, is_test)


def build_replay_split(
    event_index: EventIndex, as_of: int, settings: Settings, fit_vocabulary: Vocabulary, lag_us: int = 0
) -> EvaluationSplit:
    """Hold out the first reads of the hour from `as_of`. Models do not see the `lag_us` before it."""
    snapshot = build_snapshot(event_index.select_window(MIN_TIMESTAMP, as_of - lag_us), as_of, settings, fit_vocabulary)
    users = event_index.find_readers(as_of, as_of + HOUR_US)
    reads = event_index.get_interactions(users, get_window_start(as_of, settings), as_of + HOUR_US)
    return _select_test_users(snapshot, users, reads, reads.first_at >= as_of)


def _select_test_users(snapshot: Snapshot, users: IndexArray, reads: Interactions, mask: BoolArray) -> EvaluationSplit:
    """Hold out the entries of `reads` that `mask` marks, and keep the `users` who have one."""
    entries, as_of = np.flatnonzero(mask), snapshot.context.as_of
    counts, candidates = np.diff(entries.searchsorted(reads.indptr)), snapshot.candidate_indices[reads.article[entries]]
    rows, is_candidate = find_indices(counts > 0), candidates >= 0
    indptr, candidate_count = entries[is_candidate].searchsorted(reads.indptr), len(snapshot.context.candidates)
    relevant = build_csr(np.ones(is_candidate.sum(), np.float32), candidates[is_candidate], indptr, candidate_count)
    is_warm, first_read_at = reads.first_read_times[rows] < as_of, np.maximum(reads.first_read_times[rows], as_of)
    return EvaluationSplit(snapshot, users[rows], is_warm, relevant[rows], counts[rows], first_read_at)
