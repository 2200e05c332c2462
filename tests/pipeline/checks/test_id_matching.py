"""Reads of articles that the catalog lacks, and installs that match no reader or genre."""

import pytest

from ntl_tasks.errors import NtlError
from ntl_tasks.pipeline.check import check_day, check_refresh
from ntl_tasks.pipeline.load import load_sources
from tests.support.daily_files import ARTICLES, DAY, load_days, shift_day, write_reads
from tests.support.log_files import ALL_SOURCES, write_log_file
from tests.support.releases import (
    build_daily_spec,
    build_refresh_spec,
    execute_sql,
    fetch_check_outcomes,
    replace_settings,
)


@pytest.fixture
def project(create_project, tmp_path):
    return create_project(tmp_path, ALL_SOURCES)


def get_check(project, name):
    (check,) = execute_sql(project, "SELECT outcome, message FROM ntl.checks WHERE kind = 'daily' AND name = %s", name)
    assert "reader-" not in check.message
    return check


def test_mostly_unmatched_reads_fail_the_day_and_the_refresh_until_the_catalog_has_them(project):
    write_reads(project, DAY, 100, ["17", "17", "17", "a1"])
    load_days(project, [])
    with pytest.raises(NtlError, match=r"75\.0% of the 100 reads.*'17'.*'a1'"):
        check_day(project, DAY)
    with pytest.raises(NtlError, match="fails its unmatched_reads check"):
        check_refresh(project, build_refresh_spec(9))

    write_log_file(project, "articles/late.csv", ARTICLES, "17,news,2024-03-09")
    load_sources(project)
    check_refresh(project, build_refresh_spec(9))


def test_unmatched_reads_of_today_fail_only_a_refresh_as_of_a_later_instant(project):
    write_reads(project, shift_day(1), 100, ["17"])
    write_log_file(project, "articles/today.csv", ARTICLES, "a17,news,2024-03-10")
    load_days(project, [100])
    check_refresh(project, build_refresh_spec(0))
    with pytest.raises(NtlError, match="Check unmatched_reads failed"):
        check_refresh(project, build_refresh_spec(9))
    check_refresh(replace_settings(project, ALL_SOURCES + "[checks]\nmax_unmatched_share = 1"), build_refresh_spec(9))


@pytest.mark.parametrize(("unmatched_count", "expected"), [(1, "passed"), (4, "warned")])
def test_a_minority_of_unmatched_reads_is_reported_without_the_reads_of_crawlers(project, unmatched_count, expected):
    write_reads(project, DAY, 100, ["17"] * unmatched_count + ["a1"] * (10 - unmatched_count))
    write_log_file(
        project, "reads/bot.csv", "user_id,article_id,read_at", *(f"bot,x{n},{DAY}T09:00" for n in range(1001))
    )
    load_days(project, [])
    check_day(project, DAY)
    outcome, message = get_check(project, "unmatched_reads")
    assert (outcome, f"{unmatched_count}0.0% of the 100 reads" in message, "'17'" in message) == (expected, True, True)


@pytest.mark.parametrize(
    ("user_prefix", "app_id", "expected_outcome", "expected_text"),
    [
        ("reader-", "listed", "passed", "90.0% of the 500 users"),
        ("READER-", "listed", "warned", "100.0% of the 500 users"),
        ("reader-", "unlisted", "warned", "100.0% of the 500 installs have no genre"),
    ],
)
def test_installs_warn_only_if_they_match_no_reader_or_genre(
    project, user_prefix, app_id, expected_outcome, expected_text
):
    write_log_file(project, "apps/a.csv", "app_id,genre", "listed,sports")
    write_log_file(project, "installs/a.csv", "user_id,app_id", *(f"{user_prefix}{n},{app_id}" for n in range(500)))
    load_days(project, [50])
    check_day(project, DAY)
    outcome, message = get_check(project, "unmatched_installs")
    assert (outcome, expected_text in message) == (expected_outcome, True)


def test_forcing_a_day_accepts_unmatched_reads_in_the_refreshes_of_the_next(project):
    for day in (DAY, shift_day(1)):
        write_reads(project, day, 100, ["17"])
    load_days(project, [])
    check_day(project, DAY, force=True)
    check_refresh(project, build_refresh_spec(9))
    assert [
        fetch_check_outcomes(project, spec)["unmatched_reads"] for spec in (build_daily_spec(), build_refresh_spec(9))
    ] == ["overridden"] * 2
