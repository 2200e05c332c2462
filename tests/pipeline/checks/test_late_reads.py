"""Refreshes while yesterday's reads are late, and reads with a wrong time."""

from datetime import UTC, datetime, timedelta

import pytest

from ntl_tasks.admin.status import get_status
from ntl_tasks.errors import NtlError
from ntl_tasks.pipeline.check import check_day, check_refresh, has_input_arrived
from ntl_tasks.pipeline.load import load_sources
from ntl_tasks.pipeline.matrices import build_matrices
from ntl_tasks.pipeline.run_spec import RunSpec
from ntl_tasks.pipeline.runner import run_refresh
from ntl_tasks.pipeline.scoring_inputs import load_scoring_inputs
from tests.support.daily_files import ARTICLES, DAY, load_days, shift_day, write_reads
from tests.support.log_files import READS_HEADER, write_log_file
from tests.support.releases import (
    SOURCES,
    build_daily_spec,
    build_refresh_spec,
    create_sample_project,
    execute_sql,
    fetch_check_outcomes,
    fetch_recommendations,
    write_and_load_file,
)

SIMPLE_MODELS = "[serving]\ncold_model = 'trending'\nwarm_model = 'trending'\n"


@pytest.fixture
def project(create_project, tmp_path):
    return create_project(tmp_path, SOURCES + SIMPLE_MODELS)


def list_warnings(project):
    return " ".join(problem.message for problem in get_status(project).problems if not problem.is_error)


def test_a_refresh_serves_new_articles_from_the_last_fit_while_reads_are_late(create_project, tmp_path):
    project = create_sample_project(create_project, tmp_path, "\n[serving]\nk = 500\n")
    late_file = tmp_path / "reads" / f"{DAY}.csv"
    late_file.unlink()
    write_and_load_file(project, "articles/scoop.csv", ARTICLES, ["scoop,sports,2024-03-10T08:30:00Z"])
    with pytest.raises(NtlError, match="Check arrival failed"):
        check_day(project, DAY)

    run_refresh(project, datetime(2024, 3, 10, 9, tzinfo=UTC))
    assert "scoop" in fetch_recommendations(project, "u1", k=500)
    matrices = load_scoring_inputs(project, build_refresh_spec(9)).trained_models.matrices
    assert matrices.vocabulary.as_of == build_daily_spec(-1).as_of
    assert f"The reads of {DAY} are late" in list_warnings(project)
    assert "blocks" not in execute_sql(project, "SELECT problem FROM ntl.health")[0].problem


def test_a_refresh_serves_a_site_without_any_read(create_project, tmp_path):
    project = create_project(tmp_path, SOURCES)
    write_log_file(project, "articles/a.csv", ARTICLES, "first,news,2024-03-10T08:30")
    run_refresh(project, datetime(2024, 3, 10, 9, tzinfo=UTC))
    assert fetch_recommendations(project, "ann") == ["first"]
    assert fetch_check_outcomes(project, build_refresh_spec(9))["yesterday"] == "warned"


def test_a_refresh_is_not_skipped_while_the_daily_run_waits(create_project, tmp_path):
    project, now = create_project(tmp_path, SOURCES + "[checks]\nwait_hours = 25\n"), datetime.now(UTC)
    load_days(project, [50, 50], last_day=now.date() - timedelta(days=2))
    check_refresh(project, RunSpec.for_refresh(now))
    assert fetch_check_outcomes(project, RunSpec.for_refresh(now))["yesterday"] == "warned"


@pytest.mark.parametrize(("early_count", "early_hours"), [(0, 24), (20, 2), (100, 24)])
def test_a_refresh_refits_when_most_of_the_reads_of_yesterday_arrive(project, early_count, early_hours):
    write_reads(project, DAY, early_count, hours=early_hours, suffix="-early")
    load_days(project, [300, 300, 300, 0])
    check_refresh(project, build_refresh_spec(9))
    build_matrices(project, build_daily_spec())  # as a daily run does that is forced, or has stopped waiting
    build_matrices(project, build_refresh_spec(9))

    write_reads(project, DAY, 300, suffix="-late")
    load_sources(project)
    check_refresh(project, build_refresh_spec(16))
    assert fetch_check_outcomes(project, build_refresh_spec(16))["yesterday"] == "passed"
    matrices = load_scoring_inputs(project, build_refresh_spec(16)).trained_models.matrices
    assert (matrices.vocabulary.as_of, len(matrices.users)) == (build_daily_spec().as_of, 600 + early_count)


def test_a_missing_yesterday_is_late_although_the_reads_of_today_arrive(project):
    load_days(project, [300, 300, 300, 0, 100], last_day=shift_day(1))
    check_refresh(project, build_refresh_spec(23))
    assert fetch_check_outcomes(project, build_refresh_spec(23))["yesterday"] == "warned"


def test_a_read_spike_before_a_late_day_blocks_the_refresh(project):
    load_days(project, [90, 90, 90, 1100, 0])
    with pytest.raises(NtlError, match=f"{shift_day(-1)} fails its volume check"):
        check_refresh(project, build_refresh_spec(9))


@pytest.mark.parametrize("outlier_time", ["2024-03-09T23:55", "2024-03-10T04:00"])
@pytest.mark.parametrize("morning_count", [0, 500])
def test_outlier_reads_do_not_mark_a_late_day_as_arrived(project, outlier_time, morning_count):
    write_reads(project, DAY, morning_count, hours=12)
    write_log_file(project, "reads/outliers.csv", READS_HEADER, *(f"fast-{n},a1,{outlier_time}" for n in range(3)))
    load_days(project, [1000, 1000, 1000, 0])
    assert not has_input_arrived(project, DAY)
    check_refresh(project, build_refresh_spec(9))


def test_future_reads_warn_from_the_load_on_and_fail_nothing(project):
    load_days(project, [50])
    assert "future" not in list_warnings(project)
    write_and_load_file(project, "reads/ahead.csv", READS_HEADER, [f"ann,a1,{datetime.now(UTC) + timedelta(hours=3)}"])
    assert "sources.reads.timezone" in list_warnings(project)
    check_day(project, DAY)
    assert fetch_check_outcomes(project, build_daily_spec())["future_reads"] == "warned"


def test_a_future_read_is_not_the_newest_event_once_the_clock_has_passed_it(project):
    now = datetime.now(UTC)
    write_and_load_file(
        project, "reads/a.csv", READS_HEADER, [f"ann,a1,{now - timedelta(hours=hours)}" for hours in (1, 50)]
    )
    execute_sql(project, "UPDATE ntl_data.file_loads SET loaded_at = loaded_at - interval '49 hours'")
    assert execute_sql(project, "SELECT newest_event_at FROM ntl.health") == [(now - timedelta(hours=50),)]


def test_isolated_outliers_are_not_the_newest_event(project):
    write_log_file(project, "reads/outliers.csv", READS_HEADER, f"ann,a1,{datetime.now(UTC) - timedelta(hours=1)}")
    load_days(project, [300])
    assert get_status(project).newest_event.date() == DAY
    assert execute_sql(project, "SELECT newest_event_at::date FROM ntl.health") == [(DAY,)]
