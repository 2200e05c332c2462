"""Starting and stopping the project's Airflow. `airflow standalone` would listen on every interface."""

import hashlib
import json
import logging
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from datetime import datetime
from typing import Any

from ntl_tasks.common.dag_ids import DAILY_DAG_ID, REFRESH_DAG_ID
from ntl_tasks.config import ProjectFile
from ntl_tasks.errors import NtlError
from ntl_tasks.local.airflow_api import AirflowClient
from ntl_tasks.local.airflow_home import AIRFLOW_COMMAND, USERNAME, AirflowHome, open_airflow_home
from ntl_tasks.local.backfill import cancel_unfinished_runs
from ntl_tasks.local.locks import acquire_lock, is_locked
from ntl_tasks.local.ports import reserve_port
from ntl_tasks.orchestration.connections import to_connection_json
from ntl_tasks.store.db.engine import Database

log = logging.getLogger(__name__)

START_TIMEOUT_SECONDS = 600


@contextmanager
def run_airflow(
    file: ProjectFile, database: Database, *, scheduled: bool, port: int | None = None
) -> Iterator[AirflowClient]:
    """Run Airflow with both DAGs parsed. Unless `scheduled`, it schedules no runs, or is the running `ntl up`."""
    with open_airflow_home(file, database) as home, ExitStack() as stack:
        turn_lock, up_lock = home.directory / "turn.lock", home.directory / "up.lock"
        fingerprint = hashlib.sha256(f"{file.path}{to_connection_json(database)}".encode()).hexdigest()
        # One command at a time holds turn.lock: a backfill throughout, and `ntl up` until Airflow has started.
        with ExitStack() as startup_stack:
            if is_locked(turn_lock):
                log.info("Waiting for another ntl command that is using this project's Airflow")
            (startup_stack if scheduled else stack).enter_context(acquire_lock(turn_lock))
            if is_locked(up_lock):
                url, running_fingerprint = json.loads(up_lock.read_text())
                if scheduled:
                    raise NtlError(f"`ntl up` is already running for this project, at {url}.")
                if running_fingerprint != fingerprint:
                    raise NtlError(f"`ntl up` at {url} has another settings file or database. Stop it first.")
                airflow = AirflowClient(url, USERNAME, home.password)
                _wait_for_dags(airflow, parsed_after=min(file.path.stat().st_mtime, time.time()))
            else:
                airflow = stack.enter_context(_start_airflow(home, scheduled, port))
                if scheduled:
                    up_lock.write_text(json.dumps([airflow.url, fingerprint]))
                    stack.enter_context(acquire_lock(up_lock))
        yield airflow


@contextmanager
def _start_airflow(home: AirflowHome, scheduled: bool, requested_port: int | None) -> Iterator[AirflowClient]:
    log.info("Starting Airflow")
    supervisors: dict[str, subprocess.Popen[bytes]] = {}

    def start_service(name: str, *options: str) -> None:
        command = [sys.executable, "-P", "-m", "ntl_tasks.local.supervisor", *AIRFLOW_COMMAND, name, *options]
        with (home.directory / f"{name}.log").open("w") as output:
            streams: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": output, "stderr": output}
            supervisors[name] = subprocess.Popen(
                command, env=environment, pass_fds=[lock], start_new_session=True, umask=0o077, **streams
            )

    def require_alive() -> None:
        for name, supervisor in supervisors.items():
            if supervisor.poll() is not None:
                raise NtlError(f"Airflow's {name} has stopped. Its output is in {home.directory / name}.log.")

    # The services inherit the lock, so this waits for those of a killed command to exit.
    with acquire_lock(home.directory / "services.lock") as lock, reserve_port(requested_port, for_ui=scheduled) as port:
        url, started_at = f"http://127.0.0.1:{port}", time.time()
        environment = {
            **home.environment,
            "AIRFLOW__API__PORT": str(port),
            "AIRFLOW__API__BASE_URL": url,
            "AIRFLOW__CORE__EXECUTION_API_SERVER_URL": f"{url}/execution/",
            "AIRFLOW__SCHEDULER__USE_JOB_SCHEDULE": str(scheduled),
        }
        try:
            start_service("api-server")
            start_service("dag-processor")
            airflow = AirflowClient(url, USERNAME, home.password, require_alive)
            _wait_until(airflow.is_responding, "Airflow's API startup")
            _wait_for_dags(airflow, parsed_after=started_at)
            if not scheduled:
                cancel_unfinished_runs(airflow)
            start_service("scheduler", "--skip-serve-logs")
            yield airflow
        finally:
            log.info("Stopping Airflow")
            # The API server stops last, so that interrupted tasks can still report their state.
            for supervisor in reversed(supervisors.values()):
                supervisor.communicate()


def _wait_for_dags(airflow: AirflowClient, parsed_after: float) -> None:
    """Wait for a parse later than `parsed_after`, in epoch seconds, since an earlier one may have other settings."""

    def is_new(timestamp: Any) -> bool:
        return bool(timestamp) and datetime.fromisoformat(timestamp).timestamp() > parsed_after

    def has_parsed_dags() -> bool:
        for error in airflow.list_all("importErrors", "import_errors"):
            if is_new(error["timestamp"]):
                raise NtlError(f"Airflow cannot read the DAGs: {error['stack_trace'].strip().splitlines()[-1]}")
        dags = airflow.list_all("dags", "dags")
        return {dag["dag_id"] for dag in dags if is_new(dag["last_parsed_time"])} >= {DAILY_DAG_ID, REFRESH_DAG_ID}

    _wait_until(has_parsed_dags, "Airflow's DAG parsing")


def _wait_until(predicate: Callable[[], bool], stage: str) -> None:
    deadline = time.monotonic() + START_TIMEOUT_SECONDS
    while not predicate():
        if time.monotonic() > deadline:
            raise NtlError(f"{stage} timed out after {START_TIMEOUT_SECONDS} s. See the logs in NTL_HOME/airflow.")
        time.sleep(0.3)
