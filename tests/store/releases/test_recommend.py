"""ntl.recommend and ntl.recommendations."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ntl_tasks.admin.rollback import resume_publishing, roll_back_release
from ntl_tasks.common.arrays import to_string_array
from ntl_tasks.pipeline.publish import publish_lists
from tests.support.releases import (
    SOURCES,
    build_daily_spec,
    build_test_release,
    execute_sql,
    fetch_current_version,
    fetch_recommendations,
    publish_test_release,
    write_and_load_file,
)

ARTICLES = ["a1", "a2", "a3", "a4", "b1", "b2", "b3", "c1", "c2", "d1"]
DEFAULT = ["a1", "b1", "c1", "d1", "a2", "b2", "c2", "a3", "b3", "a4"]
LISTS = {"ann": ["b1", "a1", "b2", "a2", "a3", "c1"], "bob": ["c2", "a4"], "eve": []}
SEEN = {"bob": ["a1", "c1"], "eve": ARTICLES}
TOML = SOURCES + "[serving]\nk = 4\nspare = 2\n"


@pytest.fixture(scope="module")
def shared_project(create_project, tmp_path_factory):
    return create_project(tmp_path_factory.mktemp("shared_project"), TOML)


@pytest.fixture
def project(shared_project):
    """Reuses one database, because creating one takes longer than any test here."""
    execute_sql(
        shared_project, "TRUNCATE ntl_data.releases, ntl_data.withdrawn, ntl_data.pin_readers, ntl.blocks, ntl.pins"
    )
    publish_test_release(shared_project, build_daily_spec(), ARTICLES, LISTS, default=DEFAULT, seen=SEEN, warm=["bob"])
    return shared_project


def test_recommend_returns_no_rows_before_the_first_release(create_project, tmp_path):
    project = create_project(tmp_path, "")
    assert fetch_recommendations(project, "ann") == []
    assert execute_sql(project, "TABLE ntl.recommendations") == []


def test_padded_rows_name_their_own_model_and_reason(project):
    rows = execute_sql(project, "SELECT rank, article_id, score, model, reason FROM ntl.recommend('bob', 3)")
    assert rows == [
        (1, "c2", 99, "for_warm", "reason 1"),
        (2, "a4", 98, "for_warm", "reason 2"),
        (3, "b1", 98, "for_cold", "reason 2"),
    ]


def test_fallback_list_names_the_fallback_model(project):
    publish_test_release(project, build_daily_spec(1), ARTICLES, LISTS, seen=SEEN, fallback=["ann"])
    assert execute_sql(project, "SELECT DISTINCT model FROM ntl.recommend('ann', 4)") == [("for_the_rest",)]


@pytest.mark.parametrize("user", [None, "", "stranger", "ANN", "'; --"])
def test_unknown_user_gets_the_default_list(project, user):
    assert fetch_recommendations(project, user, 4) == DEFAULT[:4]


def test_user_who_has_read_every_candidate_gets_no_rows(project):
    assert fetch_recommendations(project, "eve") == []


@pytest.mark.parametrize(("k", "length"), [(-1, 0), (0, 0), (1, 1), (None, 4), (8, 8), (2**31 - 1, 10)])
def test_list_length_is_k_within_the_candidate_count(project, k, length):
    assert len(set(fetch_recommendations(project, "ann", k))) == length


def test_nulls_in_exclude_are_ignored(project):
    assert fetch_recommendations(project, "ann", 2, [None, "b1"]) == ["a1", "b2"]
    assert len(execute_sql(project, "SELECT * FROM ntl.recommend('ann', 4, NULL)")) == 4


def test_padding_keeps_the_cap_while_other_categories_have_candidates(project):
    assert fetch_recommendations(project, "ann", 4, ["b1", "b2"]) == ["a1", "a2", "c1", "d1"]
    assert fetch_recommendations(project, "ann", 4, ["b1", "b2", "b3", "c1", "c2"]) == ["a1", "a2", "d1", "a3"]


def test_recommendations_view_equals_the_function(project):
    execute_sql(project, "INSERT INTO ntl.blocks (article_id) VALUES ('a1'); INSERT INTO ntl.pins VALUES ('d1', 2)")
    for user in LISTS:
        view_rows = execute_sql(project, "SELECT * FROM ntl.recommendations WHERE user_id = %s ORDER BY rank", user)
        assert [row[1:] for row in view_rows] == execute_sql(project, "SELECT * FROM ntl.recommend(%s, 4)", user)
    assert fetch_recommendations(project, "ann", 4) == ["b1", "d1", "b2", "a2"]


def test_recommend_runs_in_a_read_only_transaction(project):
    with project.database.transaction(snapshot=True) as transaction:
        transaction.cursor.execute("SELECT count(*) FROM ntl.recommend('ann', 4, '{b1}')")
        assert transaction.cursor.fetchone() == (4,)


def test_rules_apply_on_every_path_and_after_a_rollback(project):
    publish_test_release(project, build_daily_spec(1), ARTICLES, LISTS, seen=SEEN)
    roll_back_release(project)
    write_and_load_file(
        project, "articles/a.csv", "article_id,category,withdrawn_at", ["c1,c,2024-03-12T00:00", "d1,d,2099-01-01"]
    )
    execute_sql(project, "INSERT INTO ntl.blocks (article_id, category) VALUES ('a1', NULL), (NULL, ' B ')")
    execute_sql(project, "INSERT INTO ntl.pins (article_id) VALUES ('a1'), ('b1'), ('c1')")
    for user in ("ann", "bob", None):
        assert sorted(fetch_recommendations(project, user)) == ["a2", "a3", "a4", "c2", "d1"]
    resume_publishing(project)
    assert sorted(fetch_recommendations(project, "ann")) == ["a2", "a3", "a4", "c2", "d1"]


def test_pin_expires_inside_a_long_transaction(project):
    with project.database.transaction() as app:
        execute_sql(project, "INSERT INTO ntl.pins VALUES ('d1', 1, clock_timestamp())")
        app.cursor.execute("SELECT article_id FROM ntl.recommend('ann', 1)")
        assert app.cursor.fetchall() == [("b1",)]


def test_pin_moves_its_article_and_replaces_its_duplicates(project):
    publish_test_release(
        project, build_daily_spec(1), ARTICLES, LISTS, default=DEFAULT[:-1], seen=SEEN, duplicates={"a4": "a1"}
    )
    execute_sql(project, "INSERT INTO ntl.pins VALUES ('b1', 3), ('a4', 1)")
    assert fetch_recommendations(project, "ann", 4) == ["a4", "b2", "b1", "a2"]


@pytest.mark.parametrize("pinned", ["b1", "a2", "d1"])
def test_pin_excludes_its_duplicate_cluster_from_a_list_and_its_padding(project, pinned):
    duplicates = {"a2": "b1", "d1": "b1"}
    lists = {"ann": ["a2", "a1", "c1", "b2"]}
    publish_test_release(
        project, build_daily_spec(1), ARTICLES, lists, default=["d1", "c2", "a3"], duplicates=duplicates
    )
    execute_sql(project, "INSERT INTO ntl.pins VALUES (%s, 1)", pinned)
    assert fetch_recommendations(project, "ann", 5) == [pinned, "a1", "c1", "b2", "c2"]


def test_pins_with_equal_rank_are_ordered_latest_first(project):
    execute_sql(project, "INSERT INTO ntl.pins VALUES ('c2', 2)")
    execute_sql(project, "INSERT INTO ntl.pins VALUES ('d1', 2), ('a3', 2147483647)")
    assert fetch_recommendations(project, "ann", 4) == ["b1", "d1", "c2", "a1"]


def test_pinned_non_candidate_skips_its_readers_and_obeys_blocks(project):
    write_and_load_file(project, "articles/old.csv", "article_id,category", ["old,Opinion"])
    write_and_load_file(
        project, "reads/a.csv", "user_id,article_id,read_at", ["bob,old,2024-03-01T09:00", "ann,x,2024-03-01T09:00"]
    )
    execute_sql(project, "INSERT INTO ntl.pins VALUES ('old', 1)")
    assert [fetch_recommendations(project, user, 1) for user in ("ann", "bob", None)] == [["old"], ["c2"], ["old"]]

    write_and_load_file(project, "reads/b.csv", "user_id,article_id,read_at", ["ann,old,2024-03-10T09:00"])
    publish_test_release(project, build_daily_spec(1), ARTICLES, LISTS, seen=SEEN)
    assert fetch_recommendations(project, "ann", 1) == ["b1"]
    execute_sql(project, "INSERT INTO ntl.blocks (category) VALUES ('opinion')")
    assert fetch_recommendations(project, None, 1) == ["a1"]


def test_extreme_scores_and_large_candidate_indices_round_trip(create_project, tmp_path):
    project = create_project(tmp_path, "")
    scores = np.array([3.4e38, 1 / 3, 1e-30, 0, -0.0, -2.5, -1e20], np.float32)
    articles = [f"a{index}" for index in range(70_000)]
    listed_ids = articles[: -len(scores) - 1 : -1]
    metadata, (batch,) = build_test_release(build_daily_spec(), articles, {"名前 \t\\": listed_ids}, default=listed_ids)
    batch = replace(batch, lists=replace(batch.lists, scores=scores[None]))
    publish_lists(project, build_daily_spec(), metadata, [batch], fetch_current_version(project, build_daily_spec()))
    rows = execute_sql(project, "SELECT article_id, score FROM ntl.recommendations WHERE user_id = %s", "名前 \t\\")
    assert [(article, np.float32(score)) for article, score in rows] == list(zip(listed_ids, scores, strict=True))


def test_ids_and_reasons_of_any_length_and_script_are_served(project):
    articles = ["記事 📰", 'b"\\\t', "null", "c" * 50_000]
    reasons = ["", "null", "لأنك قرأت “📰”\n", "é" * 100_000]
    metadata, (batch,) = build_test_release(build_daily_spec(1), articles, {"ann": articles})
    batch = replace(batch, reason_texts=to_string_array(reasons))
    metadata = replace(metadata, default_batch=replace(metadata.default_batch, reason_texts=batch.reason_texts))
    publish_lists(project, build_daily_spec(1), metadata, [batch], fetch_current_version(project, build_daily_spec(1)))
    rows = execute_sql(project, "SELECT article_id, reason FROM ntl.recommend('ann', 4)")
    assert rows == list(zip(articles, reasons, strict=True))


def test_recommend_leaves_no_cursor_open(project):
    with project.database.transaction() as app:
        app.cursor.execute("SELECT FROM generate_series(1, 12) AS k, ntl.recommend('ann', k, '{b1}'); TABLE pg_cursors")
        assert app.cursor.fetchall() == []


def test_single_category_catalog_is_padded_past_the_cap(project):
    articles = [f"a{index}" for index in range(100)]
    publish_test_release(project, build_daily_spec(1), articles, {"ann": articles[50:56]})
    assert fetch_recommendations(project, "ann", 4, articles[50:54]) == ["a54", "a55", "a0", "a1"]


article_sets = st.lists(st.sampled_from(ARTICLES), unique=True, max_size=4)


@given(
    st.sampled_from([*LISTS, None]),
    st.integers(1, 12),
    article_sets,
    article_sets,
    article_sets,
    st.sampled_from("abcdz"),
)
def test_list_invariants_hold_for_any_combination_of_rules(project, user, k, exclude, blocked, pinned, category):
    execute_sql(
        project, "DELETE FROM ntl.pins; DELETE FROM ntl.blocks; INSERT INTO ntl.blocks (category) VALUES (%s)", category
    )
    execute_sql(project, "INSERT INTO ntl.blocks (article_id) SELECT unnest(%s::text[])", blocked)
    execute_sql(
        project, "INSERT INTO ntl.pins SELECT id, 2 * n FROM unnest(%s::text[]) WITH ORDINALITY AS p (id, n)", pinned
    )
    allowed = {article for article in ARTICLES if article[0] != category} - {*exclude, *blocked, *SEEN.get(user, ())}

    actual = fetch_recommendations(project, user, k, exclude)

    assert len(actual) == len(set(actual)) == min(k, len(allowed))
    assert set(actual) <= allowed
    if len(allowed - set(pinned)) >= k:
        for pin_number, article in enumerate(pinned, 1):
            assert (
                actual[2 * pin_number - 1 : 2 * pin_number] == [article] or article not in allowed or 2 * pin_number > k
            )
    if not pinned and k == 4:
        counts = Counter(article[0] for article in actual)
        assert max(counts.values(), default=0) <= 2 or all(counts[unused[0]] >= 2 for unused in allowed - set(actual))
