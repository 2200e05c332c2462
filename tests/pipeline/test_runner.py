"""Whole days and refreshes, from files to the tables that the app reads."""

import csv
import shutil
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, date, datetime
from unittest.mock import Mock

import pytest

from ntl_tasks.pipeline import scoring_inputs
from ntl_tasks.pipeline.runner import run_day, run_refresh
from ntl_tasks.store.artifacts import ArtifactStore
from ntl_tasks.synthetic import TINY, write_sample
from tests.support.airflow_runs import RESULT_QUERIES
from tests.support.releases import execute_sql, fetch_recommendations

DAYS = [date(2024, 3, day) for day in (8, 9, 10)]


@pytest.fixture(scope="module")
def sample_directory(tmp_path_factory):
    return write_sample(tmp_path_factory.mktemp("sample"), TINY, last_day=DAYS[-1]).parent


@pytest.fixture(scope="module")
def copy_sample(sample_directory, create_project, tmp_path_factory):
    def create_copy(extra_settings=""):
        directory = shutil.copytree(sample_directory, tmp_path_factory.mktemp("project") / "logs")
        return create_project(directory, f"{(sample_directory / 'ntl.toml').read_text()}\n{extra_settings}")

    return create_copy


@pytest.fixture(scope="module")
def sequential_project(copy_sample):
    project = copy_sample()
    for day in DAYS:
        run_day(project, day)
    return project


def fetch_result_tables(project):
    return [execute_sql(project, statement) for statement in RESULT_QUERIES]


def write_source_file(project, source, name, *lines):
    (project.file.path.parent / source / name).write_text("\n".join([*lines, ""]))


def list_fit_keys(project):
    return [name for name in ArtifactStore(project.artifacts_url).list_keys() if ".fit." in name]


def test_a_run_stores_both_protocols_and_publishes_the_end_of_the_day(sequential_project):
    serving = sequential_project.settings.serving
    stored = execute_sql(
        sequential_project, "SELECT DISTINCT protocol, segment, model FROM ntl.metrics WHERE day = %s", DAYS[-1]
    )
    paper = ["random", "poprank_c1", "poprank_c2", "ntl_c1", "ntl_c2", serving.cold_model]
    replay = [("cold", "trending"), ("warm", "trending"), ("cold", serving.cold_model), ("warm", serving.warm_model)]
    assert set(stored) == {("paper", "cold", model) for model in paper} | {("replay", *pair) for pair in replay}
    assert execute_sql(sequential_project, "SELECT as_of FROM ntl.releases WHERE is_live") == [
        (datetime(2024, 3, 11, tzinfo=UTC),)
    ]
    assert (
        len(fetch_recommendations(sequential_project, "u1"))
        == len(fetch_recommendations(sequential_project, "a stranger"))
        == 15
    )


def test_running_a_day_again_leaves_the_same_tables(sequential_project):
    before = fetch_result_tables(sequential_project)
    run_day(sequential_project, DAYS[-1])
    run_day(sequential_project, DAYS[0])
    assert fetch_result_tables(sequential_project) == before


def test_shards_of_one_process_share_the_model_states(copy_sample, monkeypatch):
    project = copy_sample("[pipeline]\nshards = 3")
    create_builder = Mock(wraps=scoring_inputs.ReleaseBuilder)
    monkeypatch.setattr(scoring_inputs, "ReleaseBuilder", create_builder)
    run_refresh(project, datetime(2024, 3, 10, 12, tzinfo=UTC))
    assert create_builder.call_count == 1


def test_concurrent_sharded_runs_in_any_order_give_the_same_tables(sequential_project, copy_sample, ntl):
    project = copy_sample("[pipeline]\nshards = 3")
    with ThreadPoolExecutor(len(DAYS)) as pool:
        list(pool.map(lambda day: ntl(project, "run", "--day", day), reversed(DAYS)))
    assert fetch_result_tables(project) == fetch_result_tables(sequential_project)


def test_logs_of_later_days_do_not_affect_a_run(copy_sample):
    complete, truncated = copy_sample(), copy_sample()
    later = [file for day in DAYS[1:] for file in truncated.file.path.parent.glob(f"*/{day}.csv")]
    assert len(later) == 6
    for file in later:
        file.unlink()
    for project in (complete, truncated):
        run_day(project, DAYS[0])
    assert fetch_result_tables(complete) == fetch_result_tables(truncated)


def test_late_events_invalidate_a_stored_fit_for_a_daily_run_but_not_for_a_refresh(copy_sample):
    project, fresh = copy_sample(), copy_sample()
    run_day(project, DAYS[1])
    before, built = fetch_result_tables(project), list_fit_keys(project)
    for current in (project, fresh):
        late = [f"late{n},a{n % 7 + 1},2024-03-08T12:00:00Z" for n in range(200)]
        write_source_file(current, "reads", "late.csv", "user_id,article_id,read_at", *late)

    run_refresh(project, datetime(2024, 3, 10, 9, tzinfo=UTC))
    assert list_fit_keys(project) == built
    for current in (project, fresh):
        run_day(current, DAYS[2])
        run_day(current, DAYS[1])
    assert fetch_result_tables(project)[:2] == fetch_result_tables(fresh)[:2] != before[:2]


def test_a_refresh_includes_exactly_the_events_before_its_time(copy_sample):
    project = copy_sample("[serving]\nk = 500\ncold_model = 'ntl_c2'\nwarm_model = 'trending'")
    write_source_file(
        project, "articles", "new.csv", "article_id,category,published_at", "scoop,sports,2024-03-10T09:10:00Z"
    )
    installs = ["newcomer,x,Sports,2024-03-10T09:10:00Z", "reader,x,Sports,2024-03-10T07:00:00Z"]
    write_source_file(project, "installs", "new.csv", "user_id,app_id,genre,installed_at", *installs)
    write_source_file(project, "reads", "new.csv", "user_id,article_id,read_at", "reader,scoop,2024-03-10T09:20:00Z")

    def refresh_models(hour):
        run_refresh(project, datetime(2024, 3, 10, hour, tzinfo=UTC))
        return dict(
            execute_sql(
                project, "SELECT user_id, model FROM ntl.recommendations WHERE user_id IN ('newcomer', 'reader')"
            )
        )

    assert refresh_models(9) == {"reader": "ntl_c2"}
    assert "scoop" not in fetch_recommendations(project, "newcomer", k=500)
    assert refresh_models(10) == {"newcomer": "ntl_c2", "reader": "trending"}
    assert "scoop" in fetch_recommendations(project, "newcomer", k=500)
    assert "scoop" not in fetch_recommendations(project, "reader", k=500)


def test_replay_evaluates_the_lists_that_a_refresh_publishes(copy_sample, ntl, tmp_path):
    project, as_of = copy_sample("[serving]\ncold_model = 'blend'\nwarm_model = 'blend'"), "2024-03-10T19:00:00+00:00"
    ntl(project, "refresh", "--at", as_of)
    ntl(
        project,
        "evaluate",
        "--protocol=replay",
        "--model=blend",
        f"--from={DAYS[2]}",
        "--lists",
        tmp_path / "lists.csv",
    )
    evaluated = {}
    with (tmp_path / "lists.csv").open() as file:
        for row in csv.DictReader(file):
            if row["as_of"] == as_of:
                evaluated.setdefault(row["user_id"], []).append(row["article_id"])
    assert len(evaluated) > 10
    assert evaluated == {user: fetch_recommendations(project, user) for user in evaluated}


@pytest.mark.parametrize("model", ["content", "user_knn", "item_knn", "svd"])
def test_any_warm_model_can_be_served(copy_sample, model):
    project = copy_sample(f"[serving]\nwarm_model = '{model}'")
    run_day(project, DAYS[-1])
    lists = execute_sql(project, "SELECT model, count(*) AS length FROM ntl.recommendations GROUP BY user_id, model")
    assert {row.length for row in lists} == {15}
    assert sum(row.model == model for row in lists) > len(lists) / 2


@pytest.mark.parametrize("command", [["run", "--day", "2999-01-01"], ["refresh", "--at", "2999-01-01T00:00"]])
def test_a_future_time_is_rejected(sequential_project, ntl, command):
    process = ntl(sequential_project, *command, check=False)
    assert process.returncode == 1
    assert "2999-01-01" in process.stderr
