"""The DAGs and the in-process runner define the task order separately, so they must agree."""

from datetime import UTC, date, datetime

import pytest

from ntl_tasks.common.dag_ids import DAILY_DAG_ID, REFRESH_DAG_ID
from ntl_tasks.pipeline.runner import run_day, run_refresh
from ntl_tasks.synthetic import TINY, write_sample
from tests.support.airflow_runs import fetch_tuples
from tests.support.task_context import parse_dag

DAY = date(2024, 3, 7)
SUBSTEPS = {"holdout.evaluate.replay", "prune"}  # recorded as steps, but run inside a task
SERVING_SETTINGS = '[serving]\ncold_model = "trending"\nwarm_model = "trending"'


@pytest.mark.parametrize(
    ("dag_id", "run", "argument"),
    [(DAILY_DAG_ID, run_day, DAY), (REFRESH_DAG_ID, run_refresh, datetime(2024, 3, 7, 12, tzinfo=UTC))],
)
def test_runner_executes_the_dags_tasks_in_a_topological_order(
    create_project, tmp_path, monkeypatch, dag_id, run, argument
):
    settings_path = write_sample(tmp_path, TINY, last_day=DAY)
    project = create_project(tmp_path, f"{settings_path.read_text()}\n{SERVING_SETTINGS}")
    dag = parse_dag(dag_id, project, monkeypatch)
    run(project, argument)
    rows = fetch_tuples(project.database, "SELECT step FROM ntl.steps ORDER BY started_at")
    steps = [step for (step,) in rows if step not in SUBSTEPS]
    assert sorted(steps) == sorted(dag.task_ids)
    for index, step in enumerate(steps):
        assert dag.get_task(step).upstream_task_ids <= set(steps[:index])
