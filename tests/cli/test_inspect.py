"""recommend, explain, status and sql."""

import csv
import io
import os
import subprocess
import sys
from datetime import UTC, date, datetime, timedelta

import pytest

from ntl_tasks.admin.status import get_status
from ntl_tasks.common.timestamps import to_timestamp
from ntl_tasks.errors import NtlError
from ntl_tasks.pipeline.check import check_day
from ntl_tasks.pipeline.run_spec import RunKind, RunSpec
from tests.support.airflow_runs import run_ntl_in
from tests.support.releases import SOURCES, build_daily_spec, execute_sql, publish_test_release, write_and_load_file

ARTICLES = ["a1", "b1", "b2"]
HEADLINE = "[red]Up\x1b[2J"
READS = "user_id,article_id,read_at"


@pytest.fixture(scope="module")
def project(create_project, tmp_path_factory):
    project = create_project(tmp_path_factory.mktemp("site"), SOURCES + '[sources.installs]\npath = "installs/*.csv"\n')
    write_and_load_file(
        project, "articles/a.csv", "article_id,category,title", [f"a1,a,{HEADLINE}", "b2,b,Read before"]
    )
    write_and_load_file(project, "installs/a.csv", "user_id,genre,count", ["ann,Sports,2", "ann,Tools,5"])
    write_and_load_file(
        project, "reads/a.csv", READS, [f"bob,b2,2024-03-0{day}T09:00" for day in (7, 9)] + ["bob,b1,2024-03-10T09:00"]
    )
    publish_test_release(
        project, build_daily_spec(), ARTICLES, {"ann": ["b1", "a1"], "bob": ["a1"]}, seen={"bob": ["b2"]}, warm=["bob"]
    )
    return project


def test_recommend_prints_headlines_as_text(project, ntl):
    output = ntl(project, "recommend", "ann", "--exclude", "b2").stdout
    assert [line.split()[:2] for line in output.splitlines()[3:]] == [["1", "b1"], ["2", "a1"]]
    assert r"[red]Up\x1b[2J" in output


def test_explain_shows_inputs_as_of_the_release(project, ntl):
    cold = " ".join(ntl(project, "explain", "ann").stdout.split())
    for expected in ("is cold", "tools 5 ignored sports 2", "Neighbors: 2", "similarity of 0.750", "football 2.5"):
        assert expected in cold
    reads = ntl(project, "explain", "bob").stdout.split("Recent reads")[1].split("List")[0]
    assert ("Read before" in reads, "b1" in reads) == (True, False)


def test_sql_prints_csv_with_formulas_escaped(project, ntl):
    query = "SELECT '100%' AS a, E'x,\"y\"\\nz' AS a, -1.5, '+1555', NULL, true, '=1+1', '@SUM(A1)';"
    header, row = csv.reader(io.StringIO(ntl(project, "sql", query).stdout))
    assert header[:2] == ["a", "a"]
    assert row == ["100%", 'x,"y"\nz', "-1.5", "+1555", "", "t", "'=1+1", "'@SUM(A1)"]
    assert ntl(project, "sql", "--raw", "SELECT '=1' AS a").stdout == "a\n=1\n"


def test_sql_is_read_only_without_the_write_option(project, ntl):
    insert = "INSERT INTO ntl.blocks (article_id) VALUES ('z')"
    assert "--write" in ntl(project, "sql", insert, check=False).stderr
    assert execute_sql(project, "TABLE ntl.blocks") == []
    ntl(project, "sql", "--write", insert)
    assert len(execute_sql(project, "TABLE ntl.blocks")) == 1
    assert 'relation "nothing" does not exist' in ntl(project, "sql", "TABLE nothing", check=False).stderr


def test_status_reports_staleness_and_days_not_run(project, ntl):
    process = ntl(project, "status", "--check", check=False)
    assert process.returncode == 1
    for expected in (
        project.database.label,
        "release is stale",
        "newest event is stale",
        "not run: 2024-03-07, 2024-03-10.",
    ):
        assert expected in process.stdout
    assert execute_sql(project, "SELECT is_healthy, problem FROM ntl.health") == [
        (False, "the live release is stale; the newest event is stale")
    ]


def test_status_flags_the_embedded_database(project, ntl, tmp_path):
    (tmp_path / "ntl.toml").touch()
    assert "(embedded" in run_ntl_in(tmp_path, "status").stdout
    assert "(embedded" not in ntl(project, "status").stdout


def test_status_is_healthy_until_a_check_blocks_a_release(create_project, tmp_path, ntl):
    project = create_project(tmp_path, SOURCES + "[checks]\nmax_release_age_hours = 100\n")
    assert execute_sql(project, "SELECT is_healthy FROM ntl.health") == [(False,)]
    now = datetime.now(UTC)
    write_and_load_file(project, "reads/a.csv", READS, [f"ann,a1,{(now - timedelta(seconds=1)).isoformat()}"])
    earlier = RunSpec(RunKind.REFRESH, to_timestamp(now - timedelta(days=3)))
    publish_test_release(project, earlier, ARTICLES, {"ann": ["b1"]})
    ntl(project, "status", "--check")
    assert execute_sql(project, "SELECT is_healthy, problem FROM ntl.health") == [(True, None)]

    with pytest.raises(NtlError):
        publish_test_release(project, RunSpec(RunKind.REFRESH, to_timestamp(now)), ARTICLES, {"ann": []})
    assert [problem.is_error for problem in get_status(project).problems if "lists" in problem.message] == [True]
    publish_test_release(project, RunSpec(RunKind.REFRESH, to_timestamp(now) + 1), ARTICLES, {"ann": ["b1"]})
    assert get_status(project).is_healthy


def test_failed_check_of_a_backfilled_day_is_a_warning(create_project, tmp_path):
    project = create_project(tmp_path, SOURCES)
    publish_test_release(project, build_daily_spec(), ARTICLES, {"ann": ["b1"]})
    with pytest.raises(NtlError):
        check_day(project, date(2024, 1, 1))
    assert [
        problem.is_error
        for problem in get_status(project).problems
        if "arrival of 2024-01-01 failed" in problem.message
    ] == [False]


@pytest.mark.parametrize("command", [["status"], ["recommend", "ann"]])
def test_quick_commands_import_no_numeric_library(project, command):
    environment = os.environ | {"NTL_CONFIG": str(project.file.path), "NTL_DATABASE_URL": project.database.url}
    program = [sys.executable, "-X", "importtime", "-c", "from ntl_tasks.cli.main import main; main()", *command]
    process = subprocess.run(program, env=environment, capture_output=True, text=True, check=True)
    imported = {line.split()[-1] for line in process.stderr.splitlines()}
    assert "psycopg2" in imported
    assert not imported & {"numpy", "pandas", "pyarrow", "scipy", "numba", "airflow", "sqlalchemy", "alembic"}
