"""Which articles are candidates, with the default settings."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ntl_tasks.config import Settings
from ntl_tasks.data.snapshot import build_snapshot
from tests.support.factories import MIDNIGHT, make_article, make_event_index, recommend_by_user

FRESH = [make_article(f"fresh{index}", "news", -5) for index in range(40)]


def get_candidates(reads, articles, settings=None):
    context = build_snapshot(make_event_index(reads, articles), MIDNIGHT, settings or Settings()).context
    return set(context.candidate_ids.to_pylist()) - {row["id"] for row in FRESH}


def test_article_over_a_day_old_stays_a_candidate_only_while_it_is_read():
    articles = [make_article(name, "news", -100) for name in ("still read", "read earlier", "never read")]
    reads = [("ann", "still read", -1), ("bob", "read earlier", -26), ("cat", "over a week", -2)]
    assert get_candidates(reads, [*FRESH, *articles, make_article("over a week", "news", -169)]) == {"still read"}


def test_last_day_of_reads_ends_at_the_newest_read_when_the_export_is_late():
    articles = [make_article("inside", "news", -100), make_article("outside", "news", -100)]
    reads = [("ann", "inside", -38), ("bob", "outside", -40), ("cat", "unknown", -15)]
    assert get_candidates(reads, FRESH + articles) == {"inside"}


def test_article_dated_too_early_by_an_outlier_read_stays_a_candidate():
    undated = [row | {"inferred": True} for row in [*FRESH, make_article("big story", "news", -96)]]
    assert get_candidates([("outlier", "big story", -96), ("ann", "big story", -1)], undated) == {"big story"}


def test_newest_unread_articles_fill_lists_that_would_be_short():
    articles = [make_article(f"old{index}", "news", -30 - index) for index in range(20)]
    assert get_candidates([], FRESH[:27] + articles) == {"old0", "old1", "old2"}


@given(read_indices=st.sets(st.integers(0, 79)), fresh_count=st.integers(0, 40))
def test_list_is_short_only_when_the_week_has_no_unread_article(read_indices, fresh_count):
    articles = [make_article(f"a{index}", "news", -20 if index < fresh_count else -50 - index) for index in range(80)]
    reads = [("ann", f"a{index}", articles[index]["at"] + 1) for index in read_indices]
    event_index = make_event_index(reads, articles, [("ann", "sports", 1)])
    assert len(recommend_by_user(event_index, "random", ["ann"])["ann"]) == min(15, 80 - len(read_indices))


@pytest.mark.parametrize(("reader_count", "expected"), [(1, set()), (12, set()), (60, {"undated"})])
def test_undated_article_in_a_dated_catalog_is_a_draft_unless_the_public_reads_it(reader_count, expected):
    reads = [(f"user{index}", "undated", -1) for index in range(reader_count)]
    assert get_candidates(reads, [FRESH[0], make_article("undated", "news", -1, inferred=True)]) == expected


def test_undated_catalog_with_one_dated_row_has_no_drafts():
    undated = [make_article(f"a{index}", "news", -1, inferred=True) for index in range(20)]
    assert len(get_candidates([("ann", row["id"], -1) for row in undated], [FRESH[0], *undated])) == 20
