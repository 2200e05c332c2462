"""Fault injection: readers keep a complete release, and a retry gives the tables of an uninterrupted run."""

import json
import os
import shutil
import signal
import subprocess
import sys
import threading
import uuid
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from pathlib import Path

import psutil
import psycopg2
import pytest

from ntl_tasks.admin.rollback import resume_publishing, roll_back_release
from ntl_tasks.common.timestamps import to_timestamp
from ntl_tasks.local.binaries import find_postgres_binaries
from ntl_tasks.local.postgres import remove_embedded_postgres, run_embedded_postgres
from ntl_tasks.pipeline import publish, runner
from ntl_tasks.pipeline.artifact_cache import EventLoader
from ntl_tasks.pipeline.runner import run_day, run_refresh
from ntl_tasks.pipeline.scoring_inputs import InputCache
from ntl_tasks.store.db.engine import Database
from ntl_tasks.store.db.migrations import migrate_schema
from ntl_tasks.store.db.pool import dispose_engines
from ntl_tasks.store.releases.lifecycle import delete_expired_releases
from tests.support.releases import (
    LAST_DAY,
    build_refresh_spec,
    create_sample_project,
    execute_sql,
    fetch_public_tables,
    fetch_recommendations,
    publish_test_release,
)

pytestmark = pytest.mark.slow

PREVIOUS_DAY = LAST_DAY - timedelta(days=1)
STEPS = [
    "load",
    "check",
    *(f"{kind}.{step}" for kind in ("holdout", "release") for step in ("matrices", "neighborhoods", "score")),
    "holdout.evaluate",
    "holdout.evaluate.replay",
    "publish",
    "prune",
]


def run_previous_day(project):
    """The last day's files arrive afterward, so that the next load has work to do."""
    files = list(project.file.path.parent.glob(f"*/{LAST_DAY}.csv"))
    hidden = [path.rename(path.with_suffix(".later")) for path in files]
    run_day(project, PREVIOUS_DAY)
    for path in hidden:
        path.rename(path.with_suffix(".csv"))


@pytest.fixture(scope="module")
def base_project(create_project, tmp_path_factory):
    project = create_sample_project(create_project, tmp_path_factory.mktemp("site"))
    run_previous_day(project)
    return project


@pytest.fixture(scope="module")
def copy_project(base_project, server_url, tmp_path_factory):
    def create_copy():
        name, home = f"test_{uuid.uuid4().hex}", tmp_path_factory.mktemp("copy") / "home"
        dispose_engines()  # a template must have no connection
        with Database(server_url).connect() as connection:
            connection.autocommit = True
            connection.cursor().execute(f"CREATE DATABASE {name} TEMPLATE {base_project.database.parameters['dbname']}")
        shutil.copytree(base_project.file.home, home)
        file = base_project.file.model_copy(update={"home": home})
        return replace(base_project, file=file, database=Database(f"{server_url}&dbname={name}"))

    return create_copy


def run_crash_runner(project, *crash_point):
    environment = os.environ | {
        "NTL_CONFIG": str(project.file.path),
        "NTL_HOME": str(project.file.home),
        "NTL_DATABASE_URL": project.database.url,
    }
    command = [sys.executable, "-m", "tests.support.crash_runner", str(LAST_DAY), *map(str, crash_point)]
    return subprocess.run(command, env=environment, cwd=Path(__file__).parents[2], stdout=subprocess.PIPE)


@pytest.fixture(scope="module")
def reference_run(copy_project):
    """The tables after the last day's run, and the calls that each of its steps made."""
    project = copy_project()
    call_counts = json.loads(run_crash_runner(project).stdout)
    assert set(call_counts) == set(STEPS)
    return fetch_public_tables(project), call_counts


@pytest.mark.parametrize(("step", "share"), [*((step, 0.6) for step in STEPS), ("load", 0.9), ("publish", 0.3)])
def test_a_killed_step_keeps_the_live_release_and_a_retry_succeeds(
    base_project, copy_project, reference_run, step, share
):
    project, (expected, call_counts) = copy_project(), reference_run
    assert run_crash_runner(project, step, round(share * call_counts[step])).returncode == -signal.SIGKILL
    assert fetch_public_tables(project)[:3] == (expected if step == "prune" else fetch_public_tables(base_project))[:3]
    run_day(project, LAST_DAY)
    assert fetch_public_tables(project) == expected


@pytest.mark.parametrize("corrupt_file", [Path.unlink, lambda path: os.truncate(path, path.stat().st_size // 2)])
def test_tasks_rebuild_deleted_or_truncated_artifacts(copy_project, reference_run, monkeypatch, corrupt_file):
    project = copy_project()

    def wrap_task(step):
        def run_task(project, *arguments):
            for path in Path(project.artifacts_url).iterdir():
                corrupt_file(path)
            # Without the in-process caches, as under Airflow.
            step(project, *(value for value in arguments if not isinstance(value, EventLoader | InputCache)))

        return run_task

    for name in ("build_matrices", "compute_neighborhoods", "score_shard", "evaluate_day", "publish_release"):
        monkeypatch.setattr(runner, name, wrap_task(getattr(runner, name)))
    run_day(project, LAST_DAY)
    assert fetch_public_tables(project) == reference_run[0]


@pytest.mark.parametrize("stop_signal", [signal.SIGINT, signal.SIGQUIT], ids=["restart", "crash"])
def test_a_server_stop_before_the_commit_keeps_the_live_release(
    create_project, tmp_path, reference_run, monkeypatch, stop_signal
):
    home = tmp_path / "server"

    def stop_server(*_):
        server = psutil.Process(int((home / "postgres/data/postmaster.pid").read_text().split()[0]))
        server.send_signal(stop_signal)
        server.wait(60)

    with run_embedded_postgres(home) as url:
        project = replace(create_sample_project(create_project, tmp_path), database=Database(url))
        migrate_schema(project.database)
        run_previous_day(project)
        before = fetch_public_tables(project)[:3]
        with monkeypatch.context() as patch, pytest.raises(psycopg2.Error):
            patch.setattr(publish, "expire_releases", stop_server)
            run_day(project, LAST_DAY)
    with run_embedded_postgres(home):
        assert fetch_public_tables(project)[:3] == before
        run_day(project, LAST_DAY)
        assert fetch_public_tables(project) == reference_run[0]
    remove_embedded_postgres(home)


def test_concurrent_refresh_daily_run_and_backfill_match_sequential_runs(copy_project, ntl):
    as_of, old_day = datetime(2024, 3, 10, 2, tzinfo=UTC), LAST_DAY - timedelta(days=3)
    sequential, concurrent = copy_project(), copy_project()
    run_day(sequential, old_day)
    run_day(sequential, LAST_DAY)
    run_refresh(sequential, as_of)
    commands = [("refresh", "--at", as_of.isoformat()), ("run", "--day", LAST_DAY), ("run", "--day", old_day)]
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda command: ntl(concurrent, *command), commands))
    assert fetch_public_tables(concurrent) == fetch_public_tables(sequential)


def test_readers_never_block_or_mix_releases_during_publishes_rollbacks_and_dumps(create_project, tmp_path):
    project = create_project(tmp_path, "")
    finished = threading.Event()

    def publish_hour(hour):
        articles = [f"{letter}{hour}" for letter in "abcdefghijklmnopqrst"]
        publish_test_release(
            project, build_refresh_spec(hour), articles, {f"u{n}": articles[n % 10 :][:10] for n in range(200)}
        )

    def read_lists(user, isolation):
        releases = set()
        with project.database.connect() as connection:
            connection.set_session(isolation_level=isolation)
            cursor = connection.cursor()
            cursor.execute("SET lock_timeout = '1ms'")  # so that any wait is an error
            while not finished.wait(0.002):
                for _ in range(3):
                    cursor.execute("SELECT substr(article_id, 2), release_id, as_of FROM ntl.recommend(%s)", [user])
                    rows = cursor.fetchall()
                    assert (len(rows), len(set(rows))) == (15, 1)
                    assert to_timestamp(rows[0].as_of) == build_refresh_spec(int(rows[0].substr)).as_of
                    releases.add(rows[0].release_id)
                connection.commit()
        return len(releases)

    def dump_database():
        dump_count = 0
        while not finished.wait(0.3):
            command = [
                find_postgres_binaries() / "pg_dump",
                "-Fc",
                "-n",
                "ntl",
                "-n",
                "ntl_data",
                "-f",
                tmp_path / "dump",
                project.database.url,
            ]
            subprocess.run(command, check=True)
            dump_count += 1
        return dump_count

    publish_hour(0)
    with ThreadPoolExecutor(3) as pool:
        futures = [
            pool.submit(read_lists, "u1", "READ COMMITTED"),
            pool.submit(read_lists, None, "REPEATABLE READ"),
            pool.submit(dump_database),
        ]
        try:
            for hour in range(1, 101):
                publish_hour(hour)
                roll_back_release(project)
                delete_expired_releases(project.database)
                resume_publishing(project)
        finally:
            finished.set()
    assert all(future.result() > 1 for future in futures)

    restored = create_project(tmp_path / "restored", "")
    execute_sql(restored, "DROP SCHEMA ntl, ntl_data CASCADE")
    subprocess.run(
        [find_postgres_binaries() / "pg_restore", "-1", "-d", restored.database.url, tmp_path / "dump"], check=True
    )
    assert len(fetch_recommendations(restored, "u1")) == 15
