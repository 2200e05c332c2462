from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ntl_tasks.common.timestamps import MIN_TIMESTAMP
from ntl_tasks.config import Settings
from ntl_tasks.data.snapshot import build_snapshot
from tests.support.factories import MIDNIGHT, get_user_indices, hour_to_timestamp, make_article, make_event_index

HOURS = st.sampled_from([-200, -90, -51, -50, -49, -3, 0, 1])  # on both sides of the latest reads' start
READS = st.lists(st.tuples(st.sampled_from("abc"), st.sampled_from("wxyz"), HOURS))


@given(READS, HOURS, HOURS)
def test_last_reads_match_the_window_at_any_age(reads, since, until):
    event_index = make_event_index(reads)
    last = event_index.get_last_reads(hour_to_timestamp(since), hour_to_timestamp(until))
    for side, ids, times in ((0, event_index.user_ids, last.by_user), (1, event_index.article_ids, last.by_article)):
        window_reads = [(read[side], hour_to_timestamp(read[2])) for read in reads if since <= read[2] < until]
        expected = [
            max((hour for item_id, hour in window_reads if item_id == expected_id), default=MIN_TIMESTAMP)
            for expected_id in ids.to_pylist()
        ]
        assert times.tolist() == expected


@given(READS)
def test_seen_candidates_include_reads_from_days_before_publication(reads):
    event_index = make_event_index(
        reads, [make_article(item_id, "news") for item_id in "xyz"], [(user, "sports", 1) for user in "abc"]
    )
    snapshot = build_snapshot(event_index, MIDNIGHT, Settings())
    ids = snapshot.context.candidate_ids.to_pylist()
    row_indices, candidates = snapshot.load_seen_candidates(get_user_indices(event_index, "abc")).nonzero()
    actual = {("abc"[row], ids[candidate]) for row, candidate in zip(row_indices, candidates, strict=True)}
    assert actual == {(user, item_id) for user, item_id, hour in reads if hour < 0 and item_id != "w"}


@pytest.mark.parametrize("count", [1, 16, 17, 128, 129, 500])
def test_history_of_any_length_is_sorted_and_deduplicated(count):
    reads = [("a", str(index), hour) for hour in (2, 1) for index in range(count)] + [
        ("b", str(index), -1) for index in range(0, count, 2)
    ]
    event_index = make_event_index(reads)
    vocabulary = build_snapshot(event_index, MIDNIGHT, Settings()).context.vocabulary
    users = build_snapshot(event_index, hour_to_timestamp(3), Settings(), vocabulary).load_user_batch(
        get_user_indices(event_index, "a")
    )
    assert users.history.indices.tolist() == list(range(count))
    assert set(users.ages) == {2}


@given(st.lists(st.tuples(st.sampled_from("ab"), st.sampled_from("gh"), st.integers(1, 3), HOURS | st.none())), HOURS)
def test_profiles_are_unchanged_by_checkpointing_old_installs(installs, hour):
    event_index = make_event_index(
        [("a", "x", 0), ("b", "x", 0)], installs=installs, since=hour_to_timestamp(min(hour, -50))
    )
    columns = np.arange(len(event_index.genres), dtype=np.int32)
    profiles = event_index.profiles.get_profiles(
        get_user_indices(event_index, "ab"), np.full(2, hour_to_timestamp(hour)), columns, len(columns)
    )
    expected = Counter()
    for user, genre, count, installed_at in installs:
        expected[user, genre] += count * (installed_at is None or installed_at < hour)
    assert profiles.toarray().tolist() == [[expected[user, genre] for genre in event_index.genres] for user in "ab"]
