import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ntl_tasks.serving.release_summary import MIN_CELL_READERS, build_release_summary
from tests.support.factories import make_article, make_event_index, make_recommender

OLD = [make_article("old football", "football", -60), make_article("old stocks", "stocks", -60)]
NEW = [make_article(f"{category} {number}", category) for category in ("football", "stocks") for number in range(20)]


def make_cohort(genre, article_id, count):
    """Return the reads and the installs of `count` users who have one app and have read one article."""
    users = [f"{genre} user {number} of {article_id}" for number in range(count)]
    return [(user, article_id, -50) for user in users], [(user, genre, 1) for user in users]


def build_summary(*cohorts, articles=OLD + NEW, model="ntl_c1"):
    reads, installs = ([row for rows in cohorts for row in rows[side]] for side in (0, 1))
    recommender = make_recommender(make_event_index(reads, articles, installs), model, served=True)
    return json.loads(json.dumps(build_release_summary(recommender, recommender), allow_nan=False))


def test_lift_is_genre_share_divided_by_overall_share():
    summary = build_summary(
        make_cohort("sports", "old football", 150),
        make_cohort("sports", "old stocks", 50),
        make_cohort("business", "old football", 50),
        make_cohort("business", "old stocks", 250),
    )["transfer"]
    assert (summary["users"], summary["genres"], summary["categories"]) == (
        500,
        ["business", "sports"],
        ["stocks", "football"],
    )
    assert summary["lift"][0] == pytest.approx([(250 / 300) / 0.6, (50 / 300) / 0.4], abs=0.006)
    assert summary["lift"][1] == pytest.approx([(50 / 200) / 0.6, (150 / 200) / 0.4], abs=0.006)


def test_cells_and_genres_with_few_readers_are_omitted():
    summary = build_summary(
        make_cohort("sports", "old football", MIN_CELL_READERS + 9),
        make_cohort("sports", "old stocks", MIN_CELL_READERS - 1),
        make_cohort("business", "old stocks", MIN_CELL_READERS),
        make_cohort("rare", "old stocks", 3),
    )["transfer"]
    assert (summary["genres"], summary["categories"]) == (["sports", "business"], ["stocks", "football"])
    assert [[cell is not None for cell in row] for row in summary["lift"]] == [[False, True], [True, False]]


def test_category_mix_counts_first_k_entries_per_segment():
    cold_user = [], [("newcomer", "business", 1)]
    mix = build_summary(make_cohort("sports", "old football", 3), make_cohort("business", "old stocks", 2), cold_user)[
        "mix"
    ]
    shares = {name: dict(zip(mix["categories"], values, strict=True)) for name, values in mix["shares"].items()}
    assert mix["users"] == {"cold": 1, "warm": 5}
    assert shares["candidates"] == {"football": 0.5, "stocks": 0.5}
    # Each category gets its 7 slots, and the better one the last.
    assert shares["cold"] == pytest.approx({"football": 7 / 15, "stocks": 8 / 15}, abs=1e-4)
    assert shares["warm"] == pytest.approx({"football": 8 / 15, "stocks": 7 / 15}, abs=1e-4)


def test_previews_follow_neighbors_reads():
    cohorts = (
        make_cohort("puzzle", "old football", 9),
        make_cohort("business", "old stocks", 2),
        make_cohort("sports", "old football", 1),
    )
    sports, business = build_summary(*cohorts)["newcomers"]
    assert (sports["genre"], sports["article_ids"][0].split()[0]) == ("sports", "football")
    assert (business["genre"], business["article_ids"][0].split()[0]) == ("business", "stocks")
    assert business["reasons"][0] == "popular with people who use business apps"


def test_previews_substitute_common_non_sensitive_genres():
    sizes = {"health & fitness": 9, "puzzle": 5, "racing": 3, "transports": 1}
    summary = build_summary(*(make_cohort(genre, "old stocks", size) for genre, size in sizes.items()))["newcomers"]
    assert [cold_user["genre"] for cold_user in summary] == ["puzzle", "racing"]


@given(
    st.lists(st.tuples(st.sampled_from(["reader 1", "reader 2"]), st.sampled_from("abz"), st.integers(-60, 2))),
    st.lists(st.tuples(st.sampled_from(["reader 1", "reader 3"]), st.sampled_from(["sports", "tools"]), st.just(1))),
    st.lists(st.sampled_from([make_article("a", "x"), make_article("b", "y", -50)]), unique_by=str),
)
def test_summary_names_no_user_and_is_independent_of_row_order(reads, installs, articles):
    summary = build_summary((reads, installs), articles=articles)
    assert summary == build_summary((reads[::-1], installs[::-1]), articles=articles[::-1])
    assert "reader " not in json.dumps(summary)
