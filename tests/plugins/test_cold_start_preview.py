import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from ntl_page.cold_start_preview import get_cold_start_preview

from tests.support.releases import build_daily_spec, execute_sql, fetch_recommendations, publish_test_release

ARTICLES = [f"{category}{number}" for category in "abcd" for number in range(4)]
USER_LIST = ["a0", "a1", "b0", "b1", "a2", "c0", "a3", "b2"]
DEFAULT_LIST = [f"{category}{number}" for number in range(4) for category in "dcba" if f"{category}{number}" != "d3"]


@pytest.fixture(scope="module")
def project(create_project, tmp_path_factory):
    """A real user and a synthetic one have the same stored list. d3 is a near-duplicate of a0."""
    project = create_project(tmp_path_factory.mktemp("newcomers"), "serving = { k = 4, spare = 4 }")
    publish_test_release(
        project, build_daily_spec(), ARTICLES, {"real": USER_LIST}, default=DEFAULT_LIST, duplicates={"d3": "a0"}
    )
    stored_list = {"genre": "sports", "article_ids": USER_LIST, "reasons": ["a reason"] * len(USER_LIST)}
    execute_sql(project, "UPDATE ntl_data.releases SET overview = %s", json.dumps({"newcomers": [stored_list]}))
    return project


@given(
    blocked=st.sets(st.sampled_from(ARTICLES), max_size=4),
    categories=st.sets(st.sampled_from("abcd"), max_size=3),
    withdrawn=st.sets(st.sampled_from(ARTICLES), max_size=2),
    pins=st.dictionaries(st.sampled_from([*ARTICLES, "newer"]), st.integers(1, 6), max_size=3),
)
def test_preview_equals_the_served_list_of_a_real_user_under_any_rules(project, blocked, categories, withdrawn, pins):
    execute_sql(project, "DELETE FROM ntl.blocks; DELETE FROM ntl.pins; DELETE FROM ntl_data.withdrawn")
    execute_sql(project, "INSERT INTO ntl.blocks (article_id) SELECT unnest(%s::text[])", list(blocked))
    execute_sql(project, "INSERT INTO ntl.blocks (category) SELECT unnest(%s::text[])", list(categories))
    execute_sql(project, "INSERT INTO ntl_data.withdrawn SELECT unnest(%s::text[]), now()", list(withdrawn))
    execute_sql(
        project, "INSERT INTO ntl.pins SELECT * FROM unnest(%s::text[], %s::int[])", list(pins), list(pins.values())
    )

    lists = {
        genre: [row.article_id for row, _ in entries]
        for genre, entries in get_cold_start_preview(project).lists.items()
    }
    assert lists == {
        "sports": fetch_recommendations(project, "real", 4),
        None: fetch_recommendations(project, "unknown", 4),
    }
