"""The `candidates` check, against the articles that each day publishes."""

from contextlib import nullcontext

import pytest

from ntl_tasks.errors import NtlError
from ntl_tasks.pipeline.load import load_sources
from tests.support.daily_files import ARTICLES, generate_times, shift_day, write_reads
from tests.support.log_files import write_log_file
from tests.support.releases import (
    SOURCES,
    build_daily_spec,
    build_refresh_spec,
    fetch_check_outcomes,
    fetch_live_timestamp,
    publish_test_release,
)

MANY_ARTICLES = [f"a{number}" for number in range(100)]


@pytest.fixture
def project(create_project, tmp_path):
    return create_project(tmp_path, SOURCES)


def write_day(project, offset, article_count, is_dated=True, has_reads=True):
    """Write the articles of a day, and one read of each. Return the articles' file."""
    day = shift_day(offset)
    ids = [f"{day}-{index}" for index in range(article_count)]
    if has_reads:
        write_reads(project, day, article_count, ids)
    times = generate_times(day, article_count)
    rows = [
        f"{article_id},news,{published_at}" if is_dated else f"{article_id},news"
        for article_id, published_at in zip(ids, times, strict=True)
    ]
    return write_log_file(project, f"articles/{day}.csv", ARTICLES if is_dated else "article_id,category", *rows)


@pytest.mark.parametrize(
    ("day_count", "last_saturday_count", "should_pass"), [(4, 0, True), (9, 2, True), (9, 100, False)]
)
def test_an_undated_catalog_is_exempt_only_on_its_first_weekend(project, day_count, last_saturday_count, should_pass):
    for offset in range(-day_count, 0):
        write_day(project, offset, last_saturday_count if offset == -7 else 100, is_dated=False)
    write_day(project, 0, 2, is_dated=False)
    load_sources(project)
    publish_test_release(project, build_daily_spec(-1), MANY_ARTICLES, {})
    with nullcontext() if should_pass else pytest.raises(NtlError, match="2 candidates"):
        publish_test_release(project, build_daily_spec(), MANY_ARTICLES[:2], {})


@pytest.mark.parametrize("is_dated", [True, False])
@pytest.mark.parametrize("spec", [build_daily_spec(-1), build_refresh_spec(-25)], ids=["daily", "refresh"])
def test_a_missing_file_of_articles_fails_although_older_candidates_remain(project, is_dated, spec):
    files = [write_day(project, offset, 100, is_dated) for offset in range(-4, 0)]
    files[-1].unlink()
    load_sources(project)
    with pytest.raises(NtlError, match="Check candidates failed: The catalog has"):
        publish_test_release(project, spec, MANY_ARTICLES, {})


def test_a_holiday_without_new_articles_warns_and_publishes(project):
    for offset in range(-4, -1):
        write_day(project, offset, 100)
    write_reads(project, shift_day(-1), 100, [f"{shift_day(-2)}-0"])
    load_sources(project)
    publish_test_release(project, build_daily_spec(-1), MANY_ARTICLES, {})
    assert (fetch_live_timestamp(project), fetch_check_outcomes(project, build_daily_spec(-1))["candidates"]) == (
        build_daily_spec(-1).as_of,
        "warned",
    )


def test_a_refresh_passes_while_the_catalog_is_as_recent_as_the_reads(project):
    for offset in range(-4, -1):
        write_day(project, offset, 100)
    load_sources(project)
    publish_test_release(project, build_refresh_spec(-25), MANY_ARTICLES, {})
    assert fetch_check_outcomes(project, build_refresh_spec(-25))["candidates"] == "passed"


def test_a_quiet_weekend_is_published_while_reads_are_late(project):
    for offset in range(-4, 0):
        write_day(project, offset, 100)
    write_day(project, 0, 2, has_reads=False)
    load_sources(project)
    publish_test_release(project, build_daily_spec(-1), MANY_ARTICLES, {})
    publish_test_release(project, build_refresh_spec(-1), MANY_ARTICLES[:2], {})
    assert fetch_live_timestamp(project) == build_refresh_spec(-1).as_of
