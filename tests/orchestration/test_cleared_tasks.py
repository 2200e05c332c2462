from datetime import UTC, date, datetime

import pytest
from airflow.providers.common.compat.sdk import AirflowFailException

from ntl_tasks.pipeline.load import load_sources
from ntl_tasks.pipeline.publish import publish_release
from ntl_tasks.pipeline.run_spec import RunSpec
from ntl_tasks.synthetic import TINY, write_sample
from tests.support.airflow_runs import fetch_tuples
from tests.support.task_context import parse_dag, run_task

DAY = date(2024, 3, 7)
DAY_START, DAY_END = datetime(2024, 3, 7, tzinfo=UTC), datetime(2024, 3, 8, tzinfo=UTC)


@pytest.fixture
def project(create_project, tmp_path):
    write_sample(tmp_path, TINY, last_day=DAY)
    return create_project(tmp_path)


def load_without(project, relative_path):
    """Load every file but one, which arrives afterwards."""
    path = project.file.path.parent / relative_path
    content = path.read_bytes()
    path.unlink()
    load_sources(project)
    path.write_bytes(content)


def test_cleared_daily_check_loads_the_late_file(project, monkeypatch):
    dag = parse_dag("ntl_daily", project, monkeypatch)
    load_without(project, f"reads/{DAY}.csv")
    with pytest.raises(AirflowFailException, match="arrival"):
        run_task(dag, "check", str(DAY), logical_date=DAY_START)
    run_specs = run_task(dag, "check", str(DAY), logical_date=DAY_START, try_number=2)
    assert run_specs["release"] == f"release as of {DAY_END.isoformat()}"


def test_cleared_refresh_check_loads_the_late_file(project, monkeypatch):
    dag = parse_dag("ntl_refresh", project, monkeypatch)
    load_without(project, f"reads/{DAY}.csv")
    run_spec = run_task(dag, "check", logical_date=DAY_END, try_number=2)
    assert run_spec == f"refresh as of {DAY_END.isoformat()}"
    assert fetch_tuples(project.database, f"SELECT FROM ntl.reads WHERE read_at >= '{DAY_START}' LIMIT 1")


def test_cleared_publish_loads_the_late_articles(create_project, tmp_path, monkeypatch):
    settings_path = write_sample(tmp_path, TINY, last_day=DAY)
    serving = '[serving]\ncandidate_hours = 24\ncold_model = "trending"\nwarm_model = "trending"'
    project = create_project(tmp_path, f"{settings_path.read_text()}\n{serving}")
    dag = parse_dag("ntl_daily", project, monkeypatch)
    load_without(project, f"articles/{DAY}.csv")
    publish_release(project, RunSpec.parse(f"release as of {DAY_START.isoformat()}"))
    run_spec = f"release as of {DAY_END.isoformat()}"
    with pytest.raises(AirflowFailException, match="Check candidates failed"):
        run_task(dag, "publish", run_spec, logical_date=DAY_START)
    run_task(dag, "publish", run_spec, logical_date=DAY_START, try_number=2)
    assert fetch_tuples(project.database, "SELECT as_of FROM ntl.releases WHERE is_live") == [(DAY_END,)]
