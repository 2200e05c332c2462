import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from ntl_tasks.config import Settings
from ntl_tasks.data.matrices import build_training_data
from ntl_tasks.data.snapshot import build_snapshot
from tests.support.factories import MIDNIGHT, get_user_indices, hour_to_timestamp, make_article, make_event_index

SETTINGS = Settings()


@given(
    st.lists(st.tuples(st.sampled_from("abc"), st.sampled_from("vwxyz"), st.sampled_from([-505, -504, -9, -1, 0, 3])))
)
def test_history_is_the_distinct_reads_of_the_previous_21_days(reads):
    event_index = make_event_index(reads, installs=[(user, "tools", 1) for user in "abc"])
    snapshot = build_snapshot(event_index, MIDNIGHT, SETTINGS)
    rows = get_user_indices(event_index, "abc")
    users = snapshot.load_user_batch(rows)
    ids_by_hash = dict(zip(event_index.article_hashes, event_index.article_ids.to_pylist(), strict=True))
    row_indices, columns = users.history.nonzero()
    actual = {
        ("abc"[row], ids_by_hash[snapshot.context.articles.hashes[column]]): age
        for row, column, age in zip(row_indices, columns, users.ages, strict=True)
    }
    assert actual == {(user, item_id): -hour for user, item_id, hour in sorted(reads, reverse=True) if -504 <= hour < 0}
    assert snapshot.is_warm[rows].tolist() == snapshot.is_known(rows).tolist() == users.is_warm.tolist()


def test_latest_rating_is_used_even_after_an_unrated_read():
    event_index = make_event_index([("a", "x", -3, 5), ("a", "x", -2, 1), ("a", "x", -1), ("a", "x", 1, 4)])
    assert build_snapshot(event_index, MIDNIGHT, SETTINGS).load_user_batch(
        get_user_indices(event_index, "a")
    ).ratings.tolist() == [1]


def test_candidates_were_published_in_the_last_week_and_not_withdrawn():
    event_index = make_event_index(
        articles=[
            make_article("too old", "news", -168.01),
            make_article("oldest", "news", -168),
            make_article("withdrawn", "news", withdrawn_at=-0.5),
            make_article("to be withdrawn", "news", withdrawn_at=0.5),
            make_article("not yet", "news", 0),
            make_article("undated", "news", None),
        ]
    )
    assert sorted(build_snapshot(event_index, MIDNIGHT, SETTINGS).context.candidate_ids.to_pylist()) == [
        "oldest",
        "to be withdrawn",
    ]


def test_article_uses_its_latest_revision_before_as_of_or_else_its_first():
    event_index = make_event_index(
        articles=[make_article("x", name, updated_at=hour) for name, hour in [("c", 9), ("a", 2), ("b", 5)]]
    )
    assert [
        build_snapshot(event_index, hour_to_timestamp(hour), SETTINGS).context.categories for hour in (0, 6, 10)
    ] == [
        ("a",),
        ("b",),
        ("c",),
    ]


def test_read_of_an_unknown_article_makes_its_user_warm_and_counts_in_no_category():
    event_index = make_event_index([("a", "unknown", -1)], [make_article("x", "news")])
    matrices = build_training_data(event_index, MIDNIGHT, SETTINGS).matrices
    assert len(matrices.users) == 1
    assert matrices.user_subcategory_counts.sum() == 0


def test_later_context_extends_the_fit_vocabulary():
    event_index = make_event_index(
        [("a", "x", -1)],
        [make_article("x", "zoo", -2), make_article("y", "arts", 1)],
        [("a", "z", 1), ("a", "b", 2, 1)],
    )
    vocabulary = build_snapshot(event_index, MIDNIGHT, SETTINGS).context.vocabulary
    later = build_snapshot(event_index, hour_to_timestamp(2), SETTINGS, vocabulary)
    assert (later.context.categories, later.context.genres) == (("zoo", "arts"), ("z", "b"))
    assert later.context.articles.hashes[0] == vocabulary.article_hashes[0]
    assert later.load_profiles(get_user_indices(event_index, "a")).toarray().tolist() == [[1, 2]]


def test_install_total_that_falls_to_zero_leaves_no_profile():
    event_index = make_event_index(installs=[("a", "sports", 2, -5), ("a", "sports", -2, 1)])
    assert [
        build_snapshot(event_index, hour_to_timestamp(hour), SETTINGS).is_known(get_user_indices(event_index, "a"))[0]
        for hour in (0, 2)
    ] == [True, False]


def test_crawler_is_a_user_above_the_read_limit_within_one_day():
    reads = [("crawler", "x", -1 - index / 10) for index in range(4)] + [
        ("frequent", "x", -25 + index / 2.5) for index in range(6)
    ]
    event_index = make_event_index(reads + [("resent", "x", -1)] * 9)
    snapshot = build_snapshot(event_index, MIDNIGHT, Settings(history={"crawler_reads_per_day": 3}))
    assert event_index.user_ids.take(np.flatnonzero(snapshot.is_crawler)).to_pylist() == ["crawler"]
    assert snapshot.is_warm.all()
