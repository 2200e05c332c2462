"""retention.reads_days deletes no read that a current fit needs, and invalidates only what used the deleted reads."""

from datetime import UTC, date, datetime, timedelta

import pytest

from ntl_tasks.pipeline.artifact_cache import fetch_artifact_keys
from ntl_tasks.pipeline.evaluate import evaluate_day
from ntl_tasks.pipeline.load import load_sources
from ntl_tasks.pipeline.prune import prune_expired_data
from ntl_tasks.pipeline.run_spec import RunSpec
from ntl_tasks.store.artifacts import ArtifactStore
from ntl_tasks.store.monitoring.activity import fetch_outdated_days
from ntl_tasks.store.monitoring.metrics import replace_metrics
from tests.support.log_files import ALL_SOURCES, READS_HEADER, write_log_file
from tests.support.releases import (
    LAST_DAY,
    build_daily_spec,
    build_refresh_spec,
    execute_sql,
    fetch_current_version,
    publish_test_release,
    replace_settings,
)


@pytest.fixture
def project(create_project, tmp_path):
    """A read on each day from March 1 to 9, and the release of March 9."""
    project = create_project(tmp_path, ALL_SOURCES)
    write_log_file(project, "reads/1", READS_HEADER, *(f"ann,a{day},2024-03-0{day}T12:00" for day in range(1, 10)))
    load_sources(project)
    publish_test_release(project, build_daily_spec(), ["b1"], {"ann": ["b1"]})
    return project


def set_retention(project, reads_days, window_days=2, candidate_hours=24):
    return replace_settings(
        project,
        f"{ALL_SOURCES}[retention]\nreads_days = {reads_days}\n[history]\nwindow_days = {window_days}\n"
        f"[serving]\ncandidate_hours = {candidate_hours}\n",
    )


def get_keys(project, spec):
    with project.database.transaction() as transaction:
        return fetch_artifact_keys(transaction, project, spec)


def get_first_day(project):
    return execute_sql(project, "SELECT min(read_at)::date FROM ntl.reads")[0][0]


def test_pruning_keeps_the_fits_and_metrics_that_do_not_depend_on_the_deleted_reads(project):
    project = set_retention(project, reads_days=5)
    retained_specs = [
        build_daily_spec(),
        build_refresh_spec(1),
        RunSpec.for_holdout(LAST_DAY, project.settings.timezone),
        build_daily_spec(-2),
    ]
    retained_keys, outdated_keys = (
        [get_keys(project, spec) for spec in retained_specs],
        get_keys(project, build_daily_spec(-4)),
    )
    ArtifactStore(project.artifacts_url).save(retained_keys[0].fit, 1)
    with project.database.transaction() as transaction:
        revision = fetch_current_version(project, build_daily_spec()).revision
        replace_metrics(transaction, LAST_DAY, datetime(2024, 3, 10, tzinfo=UTC), revision, [])

    prune_expired_data(project)

    assert get_first_day(project) == date(2024, 3, 5)
    assert ArtifactStore(project.artifacts_url).list_keys() == [retained_keys[0].fit]
    assert [get_keys(project, spec) for spec in retained_specs] == retained_keys
    assert get_keys(project, build_daily_spec(-4)).fit != outdated_keys.fit
    with project.database.transaction() as transaction:
        assert fetch_outdated_days(transaction) == []


@pytest.mark.parametrize(("window_days", "candidate_hours"), [(4, 24), (2, 96)])
def test_a_short_retention_keeps_what_the_window_and_the_candidates_need(project, window_days, candidate_hours):
    prune_expired_data(set_retention(project, 1, window_days, candidate_hours))
    assert date(2024, 3, 1) < get_first_day(project) <= LAST_DAY - timedelta(days=4)


def test_rerun_keeps_the_metrics_of_a_day_whose_history_was_deleted(project):
    project, day = set_retention(project, reads_days=3), date(2024, 3, 7)
    estimate = {
        "protocol": "replay",
        "segment": "warm",
        "model": "trending",
        "metric": "ndcg",
        "value": 0.5,
        "users": 9,
    }
    with project.database.transaction() as transaction:
        replace_metrics(transaction, day, datetime(2024, 3, 8, tzinfo=UTC), 1, [estimate])
    prune_expired_data(project)
    evaluate_day(project, day)
    assert execute_sql(project, "SELECT value, users FROM ntl.metrics") == [(0.5, 9)]
