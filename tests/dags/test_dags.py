import json
import os
import subprocess
import sys

import pytest

DESCRIBE_SCRIPT = """
import json, sys
from ntl_dags import ntl_daily, ntl_refresh
described = {
    dag.dag_id: {
        "catchup": dag.catchup,
        "documented": bool(dag.doc_md) and all(task.doc_md for task in dag.tasks),
        "has_retries_and_timeouts": all(task.retries and task.execution_timeout for task in dag.tasks),
        "upstream": {task.task_id: sorted(task.upstream_task_ids) for task in dag.tasks},
        "shards": {
            task.task_id: task.op_kwargs_expand_input.value["shard"] for task in dag.tasks if task.is_mapped
        },
    }
    for dag in (ntl_daily.dag, ntl_refresh.dag)
}
print(json.dumps({**described, "modules": list(sys.modules)}))
"""


def parse_dags(directory, toml):
    (directory / "ntl.toml").write_text(toml)
    environment = {**os.environ, "AIRFLOW_HOME": str(directory), "NTL_CONFIG": str(directory / "ntl.toml")}
    return subprocess.run([sys.executable, "-c", DESCRIBE_SCRIPT], env=environment, capture_output=True, text=True)


@pytest.fixture(scope="module")
def parsed(tmp_path_factory):
    result = parse_dags(tmp_path_factory.mktemp("dags"), "[pipeline]\nshards = 3")
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout.splitlines()[-1])


def test_parsing_imports_nothing_numeric(parsed):
    assert not {"numba", "numpy", "pandas", "pyarrow", "scipy"} & set(parsed["modules"])


@pytest.mark.parametrize("dag_id", ["ntl_daily", "ntl_refresh"])
def test_dag_has_retries_timeouts_documentation_and_no_catchup(parsed, dag_id):
    assert parsed[dag_id]["has_retries_and_timeouts"] is True
    assert parsed[dag_id]["documented"] is True
    assert parsed[dag_id]["catchup"] is False


def test_publish_depends_on_check_evaluate_and_score(parsed):
    upstream = parsed["ntl_daily"]["upstream"]
    assert upstream["publish"] == ["check", "holdout.evaluate", "release.score"]
    assert upstream["holdout.evaluate"] == ["holdout.score", "load"]
    assert upstream["holdout.matrices"] == upstream["release.matrices"] == ["check"]
    assert parsed["ntl_refresh"]["upstream"]["publish"] == ["check", "refresh.score"]


def test_neighborhoods_and_scores_are_mapped_over_the_shards(parsed):
    assert parsed["ntl_refresh"]["shards"] == {"refresh.neighborhoods": [0, 1, 2], "refresh.score": [0, 1, 2]}


def test_unknown_notifier_is_named_in_the_error(tmp_path):
    result = parse_dags(tmp_path, '[pipeline]\nnotifier = "no.such.Notifier"')
    assert "pipeline.notifier: cannot construct no.such.Notifier" in result.stderr
