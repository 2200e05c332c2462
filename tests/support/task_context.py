"""Runs the DAGs' task functions in process, with a stub Airflow context."""

import runpy
from datetime import UTC, datetime
from importlib.resources import files
from types import SimpleNamespace

from airflow.sdk.execution_time.context import set_current_context

from ntl_tasks.orchestration.connections import to_connection_json


def parse_dag(dag_id, project, monkeypatch):
    monkeypatch.setenv("NTL_CONFIG", str(project.file.path))
    monkeypatch.setenv("AIRFLOW_CONN_NTL_DEFAULT", to_connection_json(project.database))
    return runpy.run_path(str(files("ntl_dags") / f"{dag_id}.py"))["dag"]


def run_task(dag, task_id, *arguments, logical_date, try_number=1):
    task = dag.get_task(task_id)
    run = SimpleNamespace(logical_date=logical_date, run_type="backfill")
    run.run_after = run.start_date = datetime.now(UTC)
    instance = SimpleNamespace(dag_id=dag.dag_id, run_id="run", task_id=task_id, map_index=-1, try_number=try_number)
    context = {"ti": instance, "task": task, "dag_run": run, "params": {"day": None, "force": False}}
    with set_current_context(context):
        return task.python_callable(*arguments, **context)
