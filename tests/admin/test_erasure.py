"""Erasure of users, and retention."""

import logging
import os
import zipfile
from datetime import timedelta
from pathlib import Path

import pytest

from ntl_tasks.admin.erasure import erase_users
from ntl_tasks.admin.rollback import roll_back_release
from ntl_tasks.pipeline import publish
from ntl_tasks.pipeline.load import load_sources
from ntl_tasks.pipeline.prune import prune_expired_data
from ntl_tasks.pipeline.runner import run_day
from tests.support.releases import (
    LAST_DAY,
    build_daily_spec,
    create_sample_project,
    execute_sql,
    fetch_live_timestamp,
    fetch_recommendations,
    replace_settings,
    write_and_load_file,
)

USER = "someone-to-forget"
READS = [f"{USER},a1,2024-03-07T10:00", f"{USER},a2,2024-03-08T10:00", f"{USER},a3,never"]


@pytest.fixture
def project(create_project, tmp_path):
    project = create_sample_project(create_project, tmp_path)
    write_and_load_file(project, "reads/more.csv", "user_id,article_id,read_at", READS)
    return project


def find_user_id(project):
    """Return the tables and artifacts that hold the user's id, as text or as bytes."""
    locations = []
    for (table,) in execute_sql(
        project, "SELECT format('%I.%I', schemaname, tablename) FROM pg_tables WHERE schemaname ~ '^ntl'"
    ):
        if execute_sql(
            project, f"SELECT 1 FROM {table} AS r WHERE r::text ~ %s LIMIT 1", f"{USER}|{USER.encode().hex()}"
        ):
            locations.append(table)
    for path in Path(project.artifacts_url).iterdir():
        with zipfile.ZipFile(path) as archive:
            locations += [path.name for name in archive.namelist() if USER.encode() in archive.read(name)]
    return locations


def test_erased_user_is_stored_nowhere_after_rollback_and_reload(project, caplog):
    caplog.set_level(logging.INFO)
    run_day(project, LAST_DAY - timedelta(days=1))
    run_day(project, LAST_DAY)
    execute_sql(project, "INSERT INTO ntl.pins VALUES ('a1', 1)")
    assert {"ntl_data.user_recommendations", "ntl_data.user_ids", "ntl_data.pin_readers"} < set(find_user_id(project))

    assert erase_users(project, [USER, "stranger"]) == 1

    assert find_user_id(project) == []
    roll_back_release(project)
    assert fetch_recommendations(project, USER) == fetch_recommendations(project, None)
    write_and_load_file(project, "reads/again.csv", "user_id,article_id,read_at", READS)
    run_day(project, LAST_DAY)
    assert find_user_id(project) == []
    assert USER not in caplog.text


@pytest.mark.parametrize("function_name", ["write_release_contents", "lock_releases"])
def test_publish_racing_with_erasure_does_not_restore_user(project, monkeypatch, function_name):
    original = getattr(publish, function_name)

    def erase_before_call(*arguments):
        monkeypatch.undo()
        erase_users(project, [USER])
        return original(*arguments)

    monkeypatch.setattr(publish, function_name, erase_before_call)
    run_day(project, LAST_DAY)
    assert (fetch_live_timestamp(project), find_user_id(project)) == (build_daily_spec().as_of, [])


def test_prune_deletes_old_artifacts_and_rejected_rows_and_reads_only_if_configured(project):
    run_day(project, LAST_DAY)
    old, *recent = sorted(Path(project.artifacts_url).iterdir())
    assert all(".fit." in path.name for path in (old, *recent))
    assert (
        len(execute_sql(project, "UPDATE ntl.rejected_rows SET rejected_at = now() - interval '31 days' RETURNING 1"))
        == 1
    )
    os.utime(old, (0, 0))
    prune_expired_data(project)
    assert sorted(Path(project.artifacts_url).iterdir()) == recent != []
    assert execute_sql(project, "TABLE ntl.rejected_rows") == []
    assert execute_sql(project, "SELECT min(read_at)::date FROM ntl.reads") == [(LAST_DAY - timedelta(days=4),)]

    settings = "[retention]\nreads_days = 2\n[history]\nwindow_days = 1\n[serving]\ncandidate_hours = 24\n"
    project = replace_settings(project, project.file.path.read_text() + settings)
    prune_expired_data(project)
    load_sources(project)
    assert execute_sql(project, "SELECT min(read_at)::date FROM ntl.reads") == [(LAST_DAY - timedelta(days=1),)]


def test_prune_failure_is_recorded_and_does_not_fail_publish(project, monkeypatch):
    monkeypatch.setattr(publish, "prune_expired_data", lambda project: 1 / 0)
    run_day(project, LAST_DAY)
    assert fetch_live_timestamp(project) == build_daily_spec().as_of
    assert execute_sql(project, "SELECT step FROM ntl.steps WHERE error IS NOT NULL") == [("prune",)]
