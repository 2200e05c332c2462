"""The services of docker-compose.yaml, with its commands and settings, as processes on loopback.

Only addresses and directories are changed, and how soon a dead worker is noticed. This is also an Airflow that `ntl up`
has no part in: the DAG files are copied into its directory, and the database is its connection.
"""

import json
import os
import shutil
import socket
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path
from types import SimpleNamespace
from zoneinfo import ZoneInfo

import psutil
import pytest

from ntl_tasks.common.timestamps import get_last_finished_day
from ntl_tasks.local.airflow_api import AirflowClient
from ntl_tasks.local.binaries import find_postgres_binaries
from ntl_tasks.local.postgres import run_embedded_postgres
from ntl_tasks.store.db.engine import Database
from ntl_tasks.store.db.migrations import migrate_schema
from ntl_tasks.synthetic import TINY, write_sample
from tests.support.airflow_runs import (
    RESULT_QUERIES,
    assert_on_loopback,
    fetch_tuples,
    list_dag_runs,
    list_processes_in,
    list_task_instances,
    wait_for_final_state,
    wait_until,
)

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not shutil.which("redis-server"), reason="no redis-server on PATH")]

KILLED_STEP = "release.score[1]"
# While the test holds the lock, the task to be killed can do its work but not record it, so the kill is never too late.
BLOCKING_TRIGGER = f"""
CREATE FUNCTION block_update() RETURNS trigger LANGUAGE plpgsql
AS 'BEGIN PERFORM pg_advisory_xact_lock(42); RETURN NEW; END';
CREATE TRIGGER block_update BEFORE UPDATE ON ntl.steps FOR EACH ROW
WHEN (NEW.step = '{KILLED_STEP}') EXECUTE FUNCTION block_update();
"""


def find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def localize_services(compose, replacements):
    text = json.dumps(compose["services"])
    for old, new in replacements.items():
        assert old in text
        text = text.replace(old, str(new))
    return json.loads(text)


def find_killed_task(airflow, run):
    tasks = {f"{task['task_id']}[{task['map_index']}]": task for task in list_task_instances(airflow, run)}
    return tasks.get(KILLED_STEP, {})


def create_databases(compose, url):
    """Runs the file's own script. The embedded server's superuser has the name that it gives to ntl's plain role."""
    psql = find_postgres_binaries() / "psql"
    environment = {**os.environ, **compose["services"]["postgres"]["environment"]}
    renamed = url.replace("ntl@", "postgres@")
    for target, script in (
        (url, "CREATE ROLE postgres SUPERUSER LOGIN"),
        (renamed, "ALTER ROLE ntl RENAME TO embedded;\n" + compose["configs"]["databases"]["content"]),
    ):
        subprocess.run(
            [psql, "-Xq", "-v", "ON_ERROR_STOP=1", target], input=script, env=environment, text=True, check=True
        )


@pytest.fixture(scope="module")
def cluster(tmp_path_factory, checkout, compose, variables):
    directory, api_port, redis_port = tmp_path_factory.mktemp("celery"), find_free_port(), find_free_port()
    settings = write_sample(directory / "project", TINY)
    settings.write_text(f'{settings.read_text()}\n[pipeline]\nshards = 2\nrefresh_schedule = "0 0 1 7 *"')
    shutil.copytree(checkout / "dags", directory / "dags", ignore=shutil.ignore_patterns("__*"))
    (directory / "state").mkdir()
    with ExitStack() as stack:
        url = stack.enter_context(run_embedded_postgres(directory / "server"))
        create_databases(compose, url)
        socket_query = url.partition("?")[2]
        services = localize_services(
            compose,
            {
                "/project/": f"{directory}/project/",
                "/opt/ntl/dags": directory / "dags",
                "/var/lib/ntl": directory / "state",
                "@postgres:5432/airflow": f"@/airflow?{socket_query}",
                "@postgres:5432/ntl": f"@/ntl?{socket_query}",
                "redis:6379": f"127.0.0.1:{redis_port}",
                "redis-cli": f"redis-cli -p {redis_port}",
                "127.0.0.1:8080": f"127.0.0.1:{api_port}",
                "api-server:8080": f"127.0.0.1:{api_port}",
            },
        )
        services["redis"]["command"] += ["--bind", "127.0.0.1", "--port", str(redis_port)]

        running = {}

        def get_service(name):
            return services[name.partition("_")[0]]

        def build_process_options(name):
            (directory / name).mkdir(exist_ok=True)
            environment = {
                **os.environ,
                **get_service(name)["environment"],
                "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
                "HOSTNAME": name,
                "AIRFLOW_HOME": str(directory / name),
                "AIRFLOW__API__HOST": "127.0.0.1",
                "AIRFLOW__API__PORT": str(api_port),
                "AIRFLOW__SCHEDULER__TASK_INSTANCE_HEARTBEAT_TIMEOUT": "20",
            }
            environment.pop("NUMBA_CACHE_DIR", None)  # reuse the kernels that other tests compiled
            output = stack.enter_context((directory / f"{name}.log").open("a"))
            return {"cwd": directory / name, "env": environment, "stdout": output, "stderr": output}

        def start_service(name):
            command = [sys.executable, "-m", "ntl_tasks.local.supervisor", *get_service(name)["command"]]
            options = {**build_process_options(name), "stdin": subprocess.PIPE, "start_new_session": True}
            running[name] = stack.enter_context(subprocess.Popen(command, **options))

        def require_alive():
            for name, supervisor in running.items():
                assert supervisor.poll() is None, (directory / f"{name}.log").read_text()

        def is_healthy(name):
            kind, *test = get_service(name)["healthcheck"]["test"]
            return subprocess.call(test, shell=kind == "CMD-SHELL", **build_process_options(name)) == 0

        subprocess.run(services["setup"]["command"], check=True, **build_process_options("setup"))
        for name in ("redis", "api-server", "dag-processor"):
            start_service(name)
        wait_until(lambda: is_healthy("api-server"))
        for number in range(services["worker"]["deploy"]["replicas"]):
            start_service(f"worker_{number}")
        yield SimpleNamespace(
            directory=directory,
            running=running,
            start_service=start_service,
            is_healthy=is_healthy,
            airflow=AirflowClient(
                f"http://127.0.0.1:{api_port}", "admin", variables["AIRFLOW_ADMIN_PASSWORD"], require_alive
            ),
            database=Database(services["ntl"]["environment"]["NTL_DATABASE_URL"]),
        )


def test_two_workers_match_a_single_process_although_one_is_killed_mid_task(cluster, create_project, ntl, tmp_path):
    airflow = cluster.airflow
    migrate_schema(cluster.database)
    with cluster.database.transaction() as transaction:
        transaction.cursor.execute(BLOCKING_TRIGGER)
    with cluster.database.transaction() as transaction:
        transaction.cursor.execute("SELECT pg_advisory_xact_lock(42)")
        cluster.start_service("scheduler")
        (run,) = wait_until(lambda: list_dag_runs(airflow))
        wait_until(lambda: find_killed_task(airflow, run).get("state") == "running")
        wait_until(
            lambda: fetch_tuples(cluster.database, f"SELECT FROM ntl.steps WHERE step = '{KILLED_STEP}'"),
            poll_seconds=0.05,
        )
        session = os.getsid(find_killed_task(airflow, run)["pid"])
        (worker,) = [name for name, supervisor in cluster.running.items() if supervisor.pid == session]
        for process in psutil.Process(cluster.running.pop(worker).pid).children(recursive=True):
            process.kill()
    assert_on_loopback(list_processes_in(cluster.directory))
    assert [name for name in cluster.running if not cluster.is_healthy(name)] == []

    assert wait_for_final_state(airflow, run) == "success"
    assert find_killed_task(airflow, run)["try_number"] == 2
    write_sample(tmp_path, TINY)
    reference_project = create_project(tmp_path)
    ntl(reference_project, "run", "--day", get_last_finished_day(ZoneInfo("UTC")))
    for table in RESULT_QUERIES:
        assert fetch_tuples(cluster.database, table) == fetch_tuples(reference_project.database, table) != []

    logs = "".join(path.read_text() for path in cluster.directory.rglob("*.log"))
    assert cluster.database.parameters["password"] not in logs
