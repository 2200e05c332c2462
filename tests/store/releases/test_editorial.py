"""Blocks of duplicate clusters and categories, pending pins, and the order of a list under rules."""

import unicodedata
import uuid
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import psycopg2
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ntl_tasks.admin import editorial as rules
from ntl_tasks.admin.rollback import roll_back_release
from ntl_tasks.store.db.engine import Database
from ntl_tasks.store.db.migrations import migrate_schema
from ntl_tasks.store.releases.editorial import list_rule_problems
from tests.support.releases import (
    SOURCES,
    build_daily_spec,
    execute_sql,
    fetch_recommendations,
    publish_test_release,
    write_and_load_file,
)

TOML = SOURCES + "[serving]\nk = 4\nspare = 4\n"
HEADER = "article_id,category,subcategory,title,published_at,withdrawn_at"
HEADLINE = "Harbor pilot charged over the ferry collision"
CATALOG = [  # tests.support.releases takes a candidate's category from the first letter of its id
    f"n1,n,courts,{HEADLINE},2024-03-09T08:00,",
    f"n2,n,courts,Update: {HEADLINE},2024-03-09T09:00,",
    f"aged,n,courts,{HEADLINE},2024-02-25T09:00,",
    f"ancient,n,courts,{HEADLINE} again,2021-01-01T09:00,",
    f"retracted,n,courts,{HEADLINE} overnight,2024-03-09T07:00,2024-03-09T07:30",
    "n3,n,,Untitled,2024-03-09T09:00,",
    "s1,s,Football,Keeper signs,2024-03-09T09:00,",
    "s2,s,tennis,Untitled,2024-03-09T09:00,",
    "embargoed,n,,Prize winner named,2099-01-01T00:00,",
    "draft,n,,Obituary,,",
]
CANDIDATES = ["n1", "n2", "n3", "s1", "s2"]
LISTS = {"ann": ["n2", "s1", "n3", "s2"], "bob": ["s2"]}


@pytest.fixture(scope="module")
def shared_project(create_project, tmp_path_factory):
    project = create_project(tmp_path_factory.mktemp("rules"), TOML)
    write_and_load_file(project, "articles/a.csv", HEADER, CATALOG)
    write_and_load_file(project, "reads/a.csv", "user_id,article_id,read_at", ["editor,draft,2024-03-09T10:00"])
    return project


@pytest.fixture
def project(shared_project):
    execute_sql(shared_project, "TRUNCATE ntl_data.releases, ntl.blocks, ntl.pins")
    publish_test_release(
        shared_project, build_daily_spec(), CANDIDATES, LISTS, default=CANDIDATES[1:], duplicates={"n2": "n1"}
    )
    return shared_project


def fetch_served_ids(project):
    """Return every article id on any path: a stored list, padding, the default list and the view."""
    view_ids = [row.article_id for row in execute_sql(project, "TABLE ntl.recommendations")]
    return {*view_ids, *(article for user in ("ann", "bob", None) for article in fetch_recommendations(project, user))}


def capture_warnings(project, statement):
    with project.database.transaction() as transaction:
        transaction.cursor.execute(statement)
        return "".join(transaction.cursor.connection.notices)


@pytest.mark.parametrize("blocked_id", ["n1", "aged", "retracted"])
def test_sql_block_covers_the_cluster_on_every_path_until_it_is_deleted(project, blocked_id):
    execute_sql(
        project, "INSERT INTO ntl.blocks (article_id) VALUES (%s); INSERT INTO ntl.pins VALUES ('n2', 1)", blocked_id
    )
    assert fetch_served_ids(project) == {"n3", "s1", "s2"}
    execute_sql(project, "DELETE FROM ntl.blocks")
    assert fetch_recommendations(project, "bob", 1) == ["n2"]


def test_block_covers_a_pinned_duplicate_that_is_not_a_candidate(project):
    execute_sql(project, "INSERT INTO ntl.blocks (article_id) VALUES ('n1'); INSERT INTO ntl.pins VALUES ('aged', 1)")
    assert fetch_served_ids(project) == {"n3", "s1", "s2"}


def test_block_of_a_very_old_article_covers_later_and_rolled_back_releases(project):
    execute_sql(project, "INSERT INTO ntl.blocks (article_id) VALUES ('ancient')")
    publish_test_release(project, build_daily_spec(1), CANDIDATES[1:], LISTS)
    assert fetch_served_ids(project) == {"n3", "s1", "s2"}
    roll_back_release(project)
    assert fetch_served_ids(project) == {"n3", "s1", "s2"}


def test_block_command_covers_the_cluster_of_a_very_old_article_at_once(project):
    assert "n1, n2" in rules.block_article(project, "ancient")
    assert fetch_served_ids(project) == {"n3", "s1", "s2"}


def test_block_covers_the_cluster_after_the_blocked_headline_is_replaced(create_project, tmp_path):
    project = create_project(tmp_path, TOML)
    header = "article_id,category,title,published_at,updated_at"
    rows = [
        f"n1,n,{HEADLINE},2024-03-08,2024-03-08",
        "n1,n,This article was removed,2024-03-08,2024-03-09",
        f"n2,n,Update: {HEADLINE},2024-03-09,2024-03-09",
    ]
    write_and_load_file(project, "articles/a.csv", header, rows)
    execute_sql(project, "INSERT INTO ntl.blocks (article_id) VALUES ('n1')")
    publish_test_release(project, build_daily_spec(), ["n2", "n3"], {})
    assert fetch_recommendations(project, None) == ["n3"]


def test_placeholder_title_does_not_extend_a_block(project):
    execute_sql(project, "INSERT INTO ntl.blocks (article_id) VALUES ('n3')")
    assert fetch_served_ids(project) == {"n2", "s1", "s2"}


def test_withdrawal_does_not_cover_the_cluster(project):
    assert execute_sql(project, "SELECT article_id FROM ntl_data.withdrawn") == [("retracted",)]
    assert fetch_recommendations(project, "ann", 1) == ["n2"]


@pytest.mark.parametrize("name", ["football", " S / FOOTBALL", "s/football"])
def test_subcategory_block_applies_by_sql_and_by_command(project, name):
    assert capture_warnings(project, f"INSERT INTO ntl.blocks (category) VALUES ('{name}')") == ""
    assert fetch_served_ids(project) == {"n2", "n3", "s2"}
    rules.remove_block(project, None, name)
    rules.block_category(project, name)
    assert fetch_served_ids(project) == {"n2", "n3", "s2"}


def test_subcategory_block_covers_a_pin_that_is_not_a_candidate(project):
    execute_sql(project, "INSERT INTO ntl.blocks (category) VALUES ('Courts'); INSERT INTO ntl.pins VALUES ('aged', 1)")
    assert fetch_served_ids(project) == {"n3", "s1", "s2"}


@pytest.mark.parametrize("locale", ["LOCALE 'C'", "LOCALE 'C' LOCALE_PROVIDER icu ICU_LOCALE 'tr-TR'"])
def test_category_block_ignores_case_and_normalization_in_any_locale(shared_project, server_url, tmp_path, locale):
    database_name = f"test_{uuid.uuid4().hex}"
    with Database(server_url).connect() as connection:
        connection.autocommit = True
        try:
            connection.cursor().execute(f"CREATE DATABASE {database_name} TEMPLATE template0 ENCODING 'UTF8' {locale}")
        except psycopg2.errors.SyntaxError, psycopg2.errors.FeatureNotSupported:
            pytest.skip("This server cannot create an ICU database")
    project = replace(shared_project, database=Database(f"{server_url}&dbname={database_name}"))
    migrate_schema(project.database)
    spellings = {
        "Société": "SOCIÉTÉ\N{NO-BREAK SPACE}",
        unicodedata.normalize("NFD", "Éducation"): "Éducation",
        "Política": unicodedata.normalize("NFD", "POLÍTICA"),
        "film": "FILM",
        "İklim": "iklim",
        "sağlık": "SAĞLIK",
        "κόσμος": "ΚΌΣΜΟΣ",
        "спорт": "Спорт",
        "fußball": "FUSSBALL",
    }
    article_ids = [f"x{index}" for index in range(len(spellings))]
    project = replace(project, file=project.file.model_copy(update={"path": tmp_path / "ntl.toml"}))
    rows = [f"x{index},x,{name}" for index, name in enumerate(spellings)]
    write_and_load_file(project, "articles/a.csv", "article_id,category,subcategory", rows)
    publish_test_release(project, build_daily_spec(), [*article_ids, "y"], {})
    execute_sql(project, "INSERT INTO ntl.blocks (category) VALUES ('Ö'), ('societe')")
    assert len(fetch_recommendations(project, None)) == len(spellings) + 1
    execute_sql(project, "INSERT INTO ntl.blocks (category) SELECT unnest(%s::text[])", list(spellings.values()))
    assert fetch_recommendations(project, None) == ["y"]


def test_unmatched_block_and_pending_pin_are_reported(project, ntl):
    assert "WARNING" in capture_warnings(project, "INSERT INTO ntl.blocks (category) VALUES ('n / football')")
    assert "WARNING" in capture_warnings(project, "INSERT INTO ntl.blocks (article_id) VALUES ('N1')")
    assert "WARNING" in capture_warnings(project, "INSERT INTO ntl.pins VALUES ('embargoed', 1)")
    assert capture_warnings(project, "INSERT INTO ntl.blocks (article_id) VALUES ('s1')") == ""
    assert capture_warnings(project, "INSERT INTO ntl.pins VALUES ('n3', 1)") == ""
    assert ntl(project, "block", "--list").stdout.count("matches no article") == 2
    assert ntl(project, "pin", "--list").stdout.count("pending: not published") == 1

    with project.database.transaction() as transaction:
        assert list_rule_problems(transaction) == [
            "The block of category 'n / football' matches no loaded article.",
            "The block of article 'N1' matches no loaded article.",
            "The pin of article 'embargoed' is pending: the article is not published.",
        ]


@pytest.mark.parametrize("article_id", ["embargoed", "draft", "mistyped"])
def test_pin_of_an_unpublished_article_is_not_served(project, article_id):
    execute_sql(project, "INSERT INTO ntl.pins VALUES (%s, 1)", article_id)
    assert article_id not in fetch_served_ids(project)


def test_pending_pin_is_served_without_a_new_release_once_the_article_is_published(project):
    assert "pending" in rules.pin_article(project, "late", 1, datetime.now(UTC) + timedelta(hours=1))
    header = "article_id,category,published_at,updated_at"
    write_and_load_file(project, "articles/late-1.csv", header, ["late,n,2099-01-01,2024-03-10"])
    assert fetch_recommendations(project, "ann", 1) == ["n2"]
    write_and_load_file(project, "articles/late-2.csv", header, ["late,n,2024-03-11,2024-03-11"])
    assert fetch_recommendations(project, "ann", 1) == ["late"]


def test_read_article_hides_its_cluster_from_pins_and_padding(project):
    publish_test_release(
        project, build_daily_spec(1), CANDIDATES, LISTS, duplicates={"n2": "n1", "n3": "n1"}, seen={"bob": ["n2", "n3"]}
    )
    execute_sql(project, "INSERT INTO ntl.pins VALUES ('n1', 1)")
    assert fetch_recommendations(project, "bob") == ["s2", "s1"]
    assert execute_sql(
        project, "SELECT read_clusters FROM ntl_data.user_recommendations WHERE user_id = 'bob' ORDER BY release_id"
    )[-1].read_clusters == [0]


ARTICLE_IDS = [f"{category}{index}" for category, count in {"a": 30, "b": 6, "c": 2}.items() for index in range(count)]
id_sets = st.lists(st.sampled_from(ARTICLE_IDS[:8] + ARTICLE_IDS[-8:]), unique=True, max_size=4)


@pytest.fixture(scope="module")
def paged_project(create_project, tmp_path_factory):
    project = create_project(tmp_path_factory.mktemp("paged"), TOML)
    lists = {"ann": ["a0", "a1", "b0", "b1", "a2", "a3", "b2", "c0"], "bob": ["a5", "a4", "a3", "a2", "a1", "c1"]}
    default = ARTICLE_IDS[:7] + ARTICLE_IDS[30:] + ARTICLE_IDS[8:30]
    publish_test_release(
        project, build_daily_spec(), ARTICLE_IDS, lists, default=default, duplicates={"c1": "a7"}, seen={"bob": ["b0"]}
    )
    return project


@given(id_sets, id_sets, id_sets, id_sets, st.lists(st.integers(1, 45), min_size=4, max_size=4))
def test_shorter_list_is_a_prefix_of_a_longer_one(paged_project, blocked, withdrawn, excluded, pinned, ranks):
    execute_sql(
        paged_project,
        "DELETE FROM ntl.blocks; DELETE FROM ntl.pins; DELETE FROM ntl_data.withdrawn;"
        "INSERT INTO ntl.blocks (article_id) SELECT unnest(%s::text[]);"
        "INSERT INTO ntl_data.withdrawn SELECT unnest(%s::text[]), now();"
        "INSERT INTO ntl.pins SELECT * FROM unnest(%s::text[], %s::int[])",
        *(blocked, withdrawn, pinned, ranks[: len(pinned)]),
    )
    rows = execute_sql(
        paged_project,
        "SELECT user_id, k, ARRAY(SELECT r::text FROM ntl.recommend(user_id, k, %s) AS r) AS entries"
        " FROM unnest('{ann,bob,unknown}'::text[]) AS user_id, unnest('{1,2,3,4,5,7,8,9,13,40}'::int[]) AS k"
        " ORDER BY k",
        excluded,
    )
    longest = {row.user_id: row.entries for row in rows}
    for row in rows:
        assert row.entries == longest[row.user_id][: row.k]


def test_second_page_keeps_the_cap_and_takes_deferred_entries_first(paged_project):
    execute_sql(paged_project, "DELETE FROM ntl.blocks; DELETE FROM ntl.pins; DELETE FROM ntl_data.withdrawn")
    assert fetch_recommendations(paged_project, "ann", 12, ["b0"]) == [
        *("a0", "a1", "b1", "b2"),
        *("a2", "a3", "c0", "b3"),
        *("a4", "a5", "b4", "b5"),
    ]
