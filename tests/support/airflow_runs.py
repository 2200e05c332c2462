"""Helpers for the tests that run a real Airflow."""

import os
import re
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from ipaddress import ip_address
from pathlib import Path
from urllib.parse import quote

import psutil

from ntl_tasks.local.airflow_api import AirflowClient

NTL_EXECUTABLE = Path(sys.executable).with_name("ntl")
RESULT_QUERIES = (
    "SELECT user_id, rank, article_id, score, model, reason, as_of FROM ntl.recommendations ORDER BY 1, 2",
    "SELECT day, protocol, segment, model, metric, value, users FROM ntl.metrics ORDER BY 1, 2, 3, 4, 5",
    "SELECT as_of, is_live FROM ntl.releases ORDER BY 1, 2",
)


def fetch_tuples(database, statement):
    with database.transaction() as transaction:
        transaction.cursor.execute(statement)
        return [tuple(row) for row in transaction.cursor]


def wait_until(predicate, timeout_seconds=600, poll_seconds=1):
    deadline = time.monotonic() + timeout_seconds
    while not (result := predicate()):
        assert time.monotonic() < deadline, f"timed out after {timeout_seconds} s"
        time.sleep(poll_seconds)
    return result


def run_ntl_in(directory, *arguments, ntl=NTL_EXECUTABLE, check=True):
    """Run the command in the project's directory, on its embedded server."""
    result = subprocess.run([ntl, *map(str, arguments)], cwd=directory, capture_output=True, text=True)
    assert "Traceback" not in result.stderr, result.stderr
    assert not check or result.returncode == 0, result.stderr
    return result


@contextmanager
def start_ntl_up(directory, ntl=NTL_EXECUTABLE):
    """Yield the process of `ntl up`, and a client for the URL and credentials that it printed."""
    # A shell's background job ignores Ctrl-C, and the command would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    with subprocess.Popen([ntl, "up"], cwd=directory, stdout=subprocess.PIPE, text=True) as process:
        try:
            output = "".join(process.stdout.readline() for _ in range(3))
            login = re.search(r"(http://\S+)\s+username: (\S+)\s+password: (\S+)", output)
            yield process, AirflowClient(*login.groups())
        finally:
            process.terminate()


def list_dag_runs(airflow, dag_id="ntl_daily"):
    return airflow.list_all(f"dags/{dag_id}/dagRuns", "dag_runs", order_by="logical_date")


def get_run_path(run):
    return f"dags/{run['dag_id']}/dagRuns/{quote(run['dag_run_id'])}"


def list_task_instances(airflow, run):
    return airflow.list_all(f"{get_run_path(run)}/taskInstances", "task_instances")


def wait_for_final_state(airflow, run):
    return wait_until(lambda: {airflow.call("GET", get_run_path(run))["state"]} & {"success", "failed"}).pop()


def list_processes_in(directory):
    """Match processes by working directory, which also finds orphans."""
    processes = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.pid != os.getpid() and Path(process.cwd()).is_relative_to(directory):
                processes.append(process)
    return processes


def assert_on_loopback(processes):
    addresses = set()
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            addresses |= {item.laddr.ip for item in process.net_connections() if item.status == psutil.CONN_LISTEN}
    assert addresses
    assert all(ip_address(address).is_loopback for address in addresses), addresses
