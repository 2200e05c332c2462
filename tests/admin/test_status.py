"""`ntl status`, ntl.health and the page agree on whether the pipeline is healthy."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest
from ntl_page.health import get_health
from ntl_page.render import render_template
from ntl_page.report import render_report

from ntl_tasks.admin.status import get_status
from ntl_tasks.admin.unload import unload_files
from ntl_tasks.common.timestamps import to_timestamp
from ntl_tasks.errors import NtlError
from ntl_tasks.pipeline.check import check_refresh
from ntl_tasks.pipeline.context import RunIdentity
from ntl_tasks.pipeline.load import load_sources
from ntl_tasks.pipeline.run_spec import RunKind, RunSpec
from tests.support.log_files import READS_HEADER, write_log_file
from tests.support.releases import SOURCES, execute_sql, publish_test_release, replace_settings, write_and_load_file

NOW = datetime.now(UTC)


@pytest.fixture
def create_project(create_project, tmp_path):
    def create_loaded_project(toml=""):
        project = create_project(tmp_path, SOURCES + toml)
        write_and_load_file(project, "reads/a.csv", READS_HEADER, [f"ann,a1,{NOW - timedelta(minutes=1)}"])
        return project

    return create_loaded_project


def build_spec(age_hours, kind=RunKind.REFRESH):
    return RunSpec(kind, to_timestamp(NOW - timedelta(hours=age_hours)))


def publish_aged(project, *ages_hours, kind=RunKind.REFRESH):
    for age_hours in ages_hours:
        publish_test_release(project, build_spec(age_hours, kind), ["a1"], {"ann": ["a1"]})


def is_healthy(project):
    (row,) = execute_sql(project, "SELECT is_healthy, problem FROM ntl.health")
    page = render_template("health.html", health=get_health(project), in_airflow=False)
    assert row.is_healthy == (row.problem is None) == get_status(project).is_healthy == ("notice bad" not in page)
    return row.is_healthy


@pytest.mark.parametrize(("source", "remedy"), [("reads", "fix"), ("reads", "unload"), ("articles", "remove")])
def test_a_rejected_file_is_an_error_until_it_is_fixed_unloaded_or_removed(create_project, source, remedy):
    project = create_project()
    publish_aged(project, 1)
    path = write_log_file(project, f"{source}/private-name.csv", "wrong,columns", "1,2")
    load_sources(project)
    assert not is_healthy(project)
    assert "private-name" not in execute_sql(project, "SELECT problem FROM ntl.health")[0].problem
    check_refresh(project, build_spec(0.5), force=True)

    if remedy == "unload":
        unload_files(project, [f"{source}/{path.name}"])
    else:
        path.write_text(f"{READS_HEADER}\nbob,a1,2024-03-01\n") if remedy == "fix" else path.unlink()
        load_sources(project)
    assert is_healthy(project)
    assert not [problem for problem in get_status(project).problems if "private-name" in problem.message]


def test_the_report_omits_the_path_of_a_rejected_file(create_project):
    project = create_project()
    write_and_load_file(project, "reads/private-name.csv", "wrong,columns", ["1,2"])
    html = render_report(project)
    assert ("A file is rejected" in html, "private-name" in html) == (True, False)


def test_a_failed_check_is_an_error_until_a_newer_release(create_project):
    project = create_project()
    publish_aged(project, 5)
    with pytest.raises(NtlError):
        publish_test_release(project, build_spec(2), ["a1"], {"ann": []})
    assert not is_healthy(project)
    publish_aged(project, 0.5, kind=RunKind.RELEASE)
    assert is_healthy(project)


@pytest.mark.parametrize(
    ("toml", "run_id", "ages_hours", "expected_limit_hours"),
    [
        pytest.param("", "scheduled__1", [11], 3, id="scheduled by Airflow"),
        pytest.param("", "cli__1", [12, 11], 3, id="hourly cron"),
        pytest.param("", "cli__1", [23, 17, 11], 8, id="cron at another interval"),
        pytest.param("", "cli__1", [11], 30, id="once manually"),
        pytest.param("", "manual__1", [15, 11.4, 11], 30, id="irregularly manually"),
        pytest.param("[pipeline]\nrefresh_schedule = '0 7-19 * * *'", "scheduled__1", [11], 14, id="daytime only"),
        pytest.param("[pipeline]\nrefresh_schedule = '0 0 1 7 *'", "scheduled__1", [11], 30, id="yearly"),
        pytest.param("[checks]\nmax_release_age_hours = 30", "scheduled__1", [12, 11], 30, id="explicit"),
    ],
)
def test_the_release_age_limit_follows_the_running_schedule(
    create_project, toml, run_id, ages_hours, expected_limit_hours
):
    project = create_project(toml)
    publish_aged(replace(project, run=RunIdentity(run_id=run_id)), *ages_hours)
    assert execute_sql(project, "SELECT max_release_age FROM ntl.health") == [(timedelta(hours=expected_limit_hours),)]
    assert is_healthy(project) == (expected_limit_hours > 11)


@pytest.mark.parametrize(("refresh_age_hours", "expected"), [(15, False), (50, True)])
def test_the_limit_is_daily_again_once_refreshes_have_stopped_for_long(create_project, refresh_age_hours, expected):
    project = create_project()
    publish_aged(replace(project, run=RunIdentity(run_id="scheduled__1")), refresh_age_hours)
    publish_aged(project, 11, kind=RunKind.RELEASE)
    assert is_healthy(project) == expected


@pytest.mark.parametrize(
    ("setting", "subject"), [("max_release_age_hours", "live release"), ("max_event_age_hours", "newest event")]
)
def test_a_changed_limit_applies_to_status_at_once_and_to_the_view_from_the_next_run(create_project, setting, subject):
    lenient = create_project("[checks]\nmax_release_age_hours = 30\n")
    publish_aged(lenient, 11)
    assert is_healthy(lenient)
    strict = replace_settings(lenient, SOURCES + f"[checks]\n{setting} = 0.01\n")
    status = get_status(strict)
    assert not status.is_healthy
    assert status.problems[0].message.startswith(f"The {subject} is stale")
    assert "the limit is 0.01 hours" in status.problems[0].message
    assert execute_sql(strict, "SELECT is_healthy FROM ntl.health") == [(True,)]
    publish_aged(strict, 11)
    assert not is_healthy(strict)
    assert get_status(lenient).is_healthy


def test_status_reports_a_stale_event_before_the_first_run(create_project):
    project = create_project("[checks]\nmax_event_age_hours = 0.01\n")
    assert not is_healthy(project)
    no_release, stale_event = (problem.message for problem in get_status(project).problems if problem.is_error)
    assert no_release.startswith("No release")
    assert stale_event.startswith("The newest event is stale")
