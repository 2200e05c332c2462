"""The checks `lists` and `new_readers`, and the status of editors' rules that have no effect."""

from datetime import UTC, datetime

import pytest

from ntl_tasks.admin.status import get_status
from ntl_tasks.errors import NtlError
from ntl_tasks.pipeline.runner import run_refresh
from tests.support.releases import (
    SOURCES,
    build_daily_spec,
    execute_sql,
    fetch_check_outcomes,
    fetch_recommendations,
    publish_test_release,
    write_and_load_file,
)

TRENDING = SOURCES + '[serving]\ncold_model = "trending"\nwarm_model = "trending"\n'


@pytest.fixture
def project(create_project, tmp_path):
    return create_project(tmp_path, TRENDING)


def publish_one_story(project, article_count):
    """Ann has read one article of the only story, so her list is empty."""
    articles = [f"a{index}" for index in range(article_count)]
    publish_test_release(
        project,
        build_daily_spec(),
        articles,
        {"ann": []},
        duplicates=dict.fromkeys(articles, "a0"),
        seen={"ann": ["a0"]},
    )


def test_empty_list_fails_when_one_story_hides_many_unread_candidates(project):
    with pytest.raises(NtlError, match=r"1 of 1 known users .* one story"):
        publish_one_story(project, 30)


def test_empty_list_passes_beside_one_duplicate_of_a_read_story(project):
    publish_one_story(project, 2)
    assert fetch_check_outcomes(project, build_daily_spec())["lists"] == "passed"


def test_refresh_fails_when_identical_articles_leave_lists_empty(project):
    text = " ".join(f"word{index}" for index in range(30))
    rows = [f"a{index},news,{text},2024-03-10T01:00" for index in range(20)]
    write_and_load_file(project, "articles/a.csv", "article_id,category,text,published_at", rows)
    write_and_load_file(project, "reads/a.csv", "user_id,article_id,read_at", ["ann,a0,2024-03-10T02:00"])
    with pytest.raises(NtlError, match="Check lists failed"):
        run_refresh(project, datetime(2024, 3, 10, 12, tzinfo=UTC))


def test_article_read_by_fake_ids_is_named_and_not_served_first(project):
    articles = [f"{name},news,2024-03-09T00:00" for name in ("a0", "a1", "a2", "a3", "a4", "junk")]
    write_and_load_file(project, "articles/a.csv", "article_id,category,published_at", articles)
    times = ("09T08:00", "09T23:00", "10T11:30")
    reads = [
        f"user{index},a{(index + step) % 5},2024-03-{time}" for index in range(50) for step, time in enumerate(times)
    ]
    fakes = [f"fake{index},junk,2024-03-10T11:40" for index in range(20)]
    write_and_load_file(project, "reads/a.csv", "user_id,article_id,read_at", reads + fakes)
    run_refresh(project, datetime(2024, 3, 10, 12, tzinfo=UTC))
    assert fetch_recommendations(project, "unknown")[-1] == "junk"
    [(outcome, message)] = execute_sql(project, "SELECT outcome, message FROM ntl.checks WHERE name = 'new_readers'")
    assert (outcome, "'junk'" in message, "fake0" in message) == ("warned", True, False)


def test_status_warns_of_an_unmatched_block_and_a_pending_pin(project):
    execute_sql(project, "INSERT INTO ntl.blocks (category) VALUES ('sprots'); INSERT INTO ntl.pins VALUES ('typo')")
    warnings = " ".join(problem.message for problem in get_status(project).problems if not problem.is_error)
    assert "'sprots' matches no loaded article" in warnings
    assert "'typo' is pending" in warnings


def test_sql_command_prints_the_warning_of_an_unmatched_block(project, ntl):
    process = ntl(project, "sql", "--write", "INSERT INTO ntl.blocks (category) VALUES ('sprots')")
    assert "matches no loaded article" in process.stderr


def test_refresh_only_warns_when_a_nightly_catalog_lacks_todays_articles(project):
    write_and_load_file(project, "articles/a.csv", "article_id,category,published_at", ["a0,news,2024-03-09T00:00"])
    days = {"a0": "09T23:00", "tonight": "10T09:00"}
    reads = [f"user{index},{article},2024-03-{time}" for index in range(20) for article, time in days.items()]
    write_and_load_file(project, "reads/a.csv", "user_id,article_id,read_at", reads)
    run_refresh(project, datetime(2024, 3, 10, 12, tzinfo=UTC))
    assert execute_sql(project, "SELECT outcome FROM ntl.checks WHERE name = 'unmatched_reads'") == [("warned",)]


def test_block_covers_copies_on_three_dates_and_the_update_of_a_one_word_headline(project):
    copies = [
        f"s{index},news,Earthquake,2024-03-{time}" for index, time in enumerate(["08T23:00", "09T09:00", "10T01:00"])
    ]
    others = [
        f"{name},news,{title},2024-03-10T02:00"
        for name, title in [("s3", "UPDATE 2-Earthquake"), ("a0", "Budget"), ("a1", "Derby")]
    ]
    write_and_load_file(project, "articles/a.csv", "article_id,category,title,published_at", copies + others)
    run_refresh(project, datetime(2024, 3, 10, 12, tzinfo=UTC))
    execute_sql(project, "INSERT INTO ntl.blocks (article_id) VALUES ('s2')")
    assert sorted(fetch_recommendations(project, "unknown")) == ["a0", "a1"]
