import csv
import json
from datetime import date

import pytest

from ntl_tasks.pipeline.runner import run_day
from ntl_tasks.synthetic import TINY, write_sample
from tests.support.releases import execute_sql

DAY = date(2024, 3, 10)


@pytest.fixture(scope="module")
def project(create_project, tmp_path_factory):
    directory = write_sample(tmp_path_factory.mktemp("sample"), TINY, last_day=DAY, timezone="Asia/Tokyo").parent
    project = create_project(directory)
    run_day(project, DAY)
    return project


@pytest.mark.parametrize("protocol", ["paper", "replay"])
def test_evaluate_prints_the_metrics_that_the_daily_run_stored(project, ntl, protocol):
    output = json.loads(ntl(project, "evaluate", "--protocol", protocol, "--from", DAY, "--to", DAY, "--json").stdout)
    stored = execute_sql(project, "SELECT protocol, segment, model, metric, value, low, high, users FROM ntl.metrics")
    expected = [row._asdict() for row in stored if row.protocol == protocol]
    assert expected
    assert all(row in output for row in expected)
    assert len(execute_sql(project, "SELECT as_of FROM ntl.releases")) == 1


def test_lists_are_written_as_csv(project, ntl, tmp_path):
    ntl(project, "evaluate", "--from", DAY, "--model", "ntl_c1", "--lists", tmp_path / "lists.csv")
    with (tmp_path / "lists.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert list(rows[0]) == ["as_of", "model", "user_id", "rank", "article_id", "score"]
    assert {(row["as_of"], row["model"]) for row in rows} == {("2024-03-10T00:00:00+09:00", "ntl_c1")}
    assert [int(row["rank"]) for row in rows[:16]] == [*range(1, 16), 1]


def test_sweep_compares_each_value_with_the_first(project, ntl):
    arguments = ["evaluate", "--model", "ntl_c2", "--set", "ntl.neighbors=1,100"]
    first, second = (row for row in json.loads(ntl(project, *arguments, "--json").stdout) if row["metric"] == "ndcg")
    assert (first["settings"], first["difference"]) == ("ntl.neighbors=1", None)
    assert second["difference"]["value"] == pytest.approx(second["value"] - first["value"])
    assert second["value"] != first["value"]
    verdict = f"ntl_c2 ntl.neighbors=100 against ntl_c2 ntl.neighbors=1: {second['difference']['verdict']}"
    assert verdict in ntl(project, *arguments).stdout


def test_days_without_users_have_no_metrics(project, ntl):
    assert json.loads(ntl(project, "evaluate", "--from", "2020-01-01", "--to", "2020-01-02", "--json").stdout) == []


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--model", "ntl_2"], "Did you mean ntl_c2?"),
        (["--model", "svd"], "--protocol replay"),
        (["--from", "2024-03-10", "--to", "2024-03-09"], "is after"),
        (["--from", "10/03/2024"], "is not a day"),
        (["--protocol", "ratings"], "rating"),
    ],
)
def test_invalid_arguments_exit_with_one_message(project, ntl, arguments, message):
    process = ntl(project, "evaluate", *arguments, check=False)
    assert process.returncode != 0
    assert message in process.stderr


@pytest.mark.slow
def test_globo_matches_an_independent_implementation(real_data_directory, create_project, ntl, tmp_path):
    settings = (
        (real_data_directory / "globo/ntl.toml")
        .read_text()
        .replace('path = "', f'path = "{real_data_directory}/globo/')
    )
    project = create_project(tmp_path, settings)
    ntl(project, "load")

    def evaluate_ndcg(*arguments):
        rows = json.loads(ntl(project, "evaluate", "--to=2017-10-12", "--json", *arguments).stdout)
        return {(row["model"], row["users"]): row["value"] for row in rows if row["metric"] == "ndcg"}

    assert evaluate_ndcg(
        "--from=2017-10-05", "--model=random", "--model=poprank_c1", "--model=ntl_c1"
    ) == pytest.approx({("random", 47_437): 0.030, ("poprank_c1", 47_437): 0.057, ("ntl_c1", 47_437): 0.067}, abs=0.004)
    assert evaluate_ndcg("--from=2017-10-10", "--protocol=replay", "--model=trending") == pytest.approx(
        {("trending", 31_606): 0.483, ("trending", 114_962): 0.477}, abs=0.004
    )
