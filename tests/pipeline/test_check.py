"""The `check` task."""

from datetime import UTC, date, datetime, time, timedelta

import pytest

from ntl_tasks.common.timestamps import list_days
from ntl_tasks.errors import NtlError
from ntl_tasks.pipeline.check import check_day, check_refresh, has_input_arrived
from ntl_tasks.pipeline.load import load_sources
from ntl_tasks.pipeline.run_spec import RunSpec
from tests.support.releases import (
    SOURCES,
    build_daily_spec,
    build_refresh_spec,
    execute_sql,
    fetch_check_outcomes,
    publish_test_release,
    write_and_load_file,
)

DAY = date(2024, 3, 9)  # which build_daily_spec() ends
HEADER = "user_id,article_id,read_at"
CATALOG_HEADER = "article_id,category,published_at"


@pytest.fixture
def project(create_project, tmp_path):
    project = create_project(tmp_path, SOURCES)
    write_and_load_file(project, "articles/archive.csv", CATALOG_HEADER, [f"a{n},news,2020-01-01" for n in range(1500)])
    return project


def build_read_rows(day, count, hours=24, user=None):
    start = datetime.combine(day, time(), UTC)
    return [f"{user or n},a{n},{start + timedelta(hours=hours * n / count):%Y-%m-%dT%H:%M:%S}" for n in range(count)]


def load_read_counts(project, counts, last_day=DAY):
    rows = [
        row
        for offset, count in enumerate(reversed(counts))
        for row in build_read_rows(last_day - timedelta(days=offset), count)
    ]
    write_and_load_file(project, f"reads/{last_day}.csv", HEADER, rows)


@pytest.mark.parametrize(
    "counts",
    [
        pytest.param([1], id="first run"),
        pytest.param([3, 400], id="launch"),
        pytest.param([9, 14, 0, 20, 1], id="small site"),
        pytest.param([300, 300, 300, 60], id="quiet weekend"),
        pytest.param([20, 300, 300, 300, 300, 300, 20, 20], id="as quiet as a week ago"),
        pytest.param([200, 200, 200, 1500], id="big story"),
    ],
)
def test_check_day_passes_for_ordinary_read_counts(project, counts):
    load_read_counts(project, counts)
    assert has_input_arrived(project, DAY)
    check_day(project, DAY)
    check_refresh(project, build_refresh_spec(9))
    assert set(fetch_check_outcomes(project, build_daily_spec()).values()) == {"passed"}


@pytest.mark.parametrize(
    ("counts", "check"),
    [([300, 300, 300, 20], "volume"), ([90, 90, 90, 1100], "volume")],
)
def test_an_anomalous_volume_fails_the_day_and_its_refreshes_until_forced(project, counts, check):
    load_read_counts(project, counts)
    with pytest.raises(NtlError, match=f"fails its {check} check"):  # although the daily run has not come yet
        check_refresh(project, build_refresh_spec(9))
    with pytest.raises(NtlError, match=f"Check {check} failed"):
        check_day(project, DAY)
    assert fetch_check_outcomes(project, build_daily_spec())[check] == "failed"
    with pytest.raises(NtlError, match=f"fails its {check} check"):
        check_refresh(project, build_refresh_spec(-1))

    check_refresh(project, build_refresh_spec(9), force=True)
    with pytest.raises(NtlError):
        check_refresh(project, build_refresh_spec(10))
    check_day(project, DAY, force=True)
    check_refresh(project, build_refresh_spec(10))


def test_check_refresh_passes_once_the_missing_reads_arrive(project):
    load_read_counts(project, [300, 300, 300, 5])
    with pytest.raises(NtlError):
        check_day(project, DAY)
    write_and_load_file(project, "reads/late.csv", HEADER, build_read_rows(DAY, 280))
    check_refresh(project, build_refresh_spec(9))
    assert fetch_check_outcomes(project, build_refresh_spec(9))["yesterday"] == "passed"


def test_a_failed_lists_check_blocks_the_next_refresh(project):
    load_read_counts(project, [5])
    with pytest.raises(NtlError):
        publish_test_release(project, build_daily_spec(), ["a1"], {"ann": []})
    with pytest.raises(NtlError, match="fails its lists check"):
        check_refresh(project, build_refresh_spec(9))


def test_a_day_before_the_logs_begin_fails_without_blocking_the_first_refresh(project):
    load_read_counts(project, [5], last_day=DAY + timedelta(days=1))
    with pytest.raises(NtlError, match="only of later days"):
        check_day(project, DAY)
    check_refresh(project, build_refresh_spec(9))


def test_a_much_later_outlier_does_not_mark_a_day_as_arrived(project):
    load_read_counts(project, [9, 9, 0])
    write_and_load_file(project, "reads/stray.csv", HEADER, ["ann,a1,2025-05-01T12:00"])
    assert not has_input_arrived(project, DAY)


def test_a_read_spike_today_fails_the_refresh(project):
    load_read_counts(project, [90, 90, 90, 1100], last_day=DAY + timedelta(days=1))
    with pytest.raises(NtlError, match="1,100 reads so far"):
        check_refresh(project, build_refresh_spec(23))


def test_input_has_not_arrived_while_the_reads_stop_early(project):
    load_read_counts(project, [1000, 1000, 1000, 0])
    write_and_load_file(project, "reads/morning.csv", HEADER, build_read_rows(DAY, 600, hours=14))
    assert not has_input_arrived(project, DAY)
    check_day(project, DAY)
    assert fetch_check_outcomes(project, build_daily_spec())["arrival"] == "warned"
    write_and_load_file(project, "reads/evening.csv", HEADER, [f"{n},a1,2024-03-09T23:50" for n in range(50)])
    assert has_input_arrived(project, DAY)


def test_arrival_only_warns_for_a_small_site_with_articles_and_no_reads(project):
    load_read_counts(project, [4, 0])
    write_and_load_file(project, "articles/a.csv", "article_id,category,published_at", ["new,news,2024-03-09T08:00"])
    assert has_input_arrived(project, DAY)
    check_day(project, DAY)
    assert fetch_check_outcomes(project, build_daily_spec())["arrival"] == "warned"


def test_a_crawler_and_a_rejected_file_only_warn(project):
    load_read_counts(project, [50, 50, 50, 50])
    write_and_load_file(project, "reads/crawler.csv", HEADER, build_read_rows(DAY, 1500, user="bot"))
    write_and_load_file(project, "reads/bad.csv", HEADER, ["ann,a1,never"] * 20)
    check_day(project, DAY)
    assert fetch_check_outcomes(project, build_daily_spec()) == {
        "arrival": "passed",
        "volume": "passed",
        "unmatched_reads": "passed",
        "files": "warned",
        "future_reads": "passed",
        "crawlers": "warned",
    }


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "first_day", "last_day"),
    [("globo", date(2017, 10, 1), date(2017, 10, 12)), ("caixin", date(2014, 3, 1), date(2014, 3, 31))],
)
def test_every_day_of_a_real_log_passes(create_project, tmp_path, real_data_directory, name, first_day, last_day):
    directory = real_data_directory / name
    project = create_project(
        tmp_path, (directory / "ntl.toml").read_text().replace('path = "', f'path = "{directory}/')
    )
    load_sources(project)
    for day in list_days(first_day, last_day):
        assert has_input_arrived(project, day), day
        check_day(project, day)
        check_refresh(project, RunSpec.for_refresh(datetime.combine(day, time(15), UTC)))
    assert (
        execute_sql(project, "SELECT message FROM ntl.checks WHERE outcome <> 'passed' AND day > %s", first_day) == []
    )
