"""The quick start, with the wheel installed in its own virtual environment outside the checkout."""

import shutil
import subprocess
import sys
from pathlib import Path

import httpx
import pytest

from tests.support.airflow_runs import list_dag_runs, list_processes_in, run_ntl_in, start_ntl_up, wait_until

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def installed(checkout, tmp_path_factory):
    directory = tmp_path_factory.mktemp("wheel")
    # A copy, because a build leaves files behind and packs those of an earlier one.
    source = shutil.copytree(
        checkout, directory / "source", ignore=shutil.ignore_patterns(".*", "build", "demo", "*-info")
    )
    uv, python = Path(sys.executable).with_name("uv"), directory / "environment/bin/python"
    subprocess.run([uv, "build", "--quiet", "--wheel", "--out-dir", directory, source], check=True)
    subprocess.run([uv, "venv", "--quiet", "--python", sys.executable, directory / "environment"], check=True)
    options = ["--quiet", "--compile-bytecode", "--python", python, "--constraint", checkout / "constraints.txt"]
    subprocess.run([uv, "pip", "install", *options, *directory.glob("*.whl")], check=True)
    shutil.rmtree(source)
    return python.with_name("ntl")


@pytest.fixture(scope="module")
def demo(installed, tmp_path_factory):
    directory = tmp_path_factory.mktemp("demo")
    return directory, run_ntl_in(directory, "demo", "--days", 2, ntl=installed).stdout


def test_demo_prints_metrics_and_two_lists_and_leaves_only_its_directory(demo):
    directory, output = demo
    assert all(word in output.lower() for word in ("synthetic", "ndcg", "ntl_c2", "cold", "warm"))
    assert [path.name for path in directory.iterdir()] == ["demo"]
    assert list_processes_in(directory) == []


def test_commands_without_settings_use_the_demo(demo, installed):
    assert (
        run_ntl_in(demo[0], "sql", "SELECT count(*) FROM ntl.recommend('u1')", ntl=installed).stdout.split()[1] == "15"
    )


def test_up_serves_successful_runs_and_the_page_and_a_kill_leaves_no_airflow(demo, installed):
    directory, _ = demo
    with start_ntl_up(directory, installed) as (process, airflow):
        assert [(run["run_type"], run["state"]) for run in list_dag_runs(airflow)] == [("backfill", "success")] * 2
        login = {"username": airflow.username, "password": airflow.password}
        with httpx.Client(base_url=airflow.url, trust_env=False, timeout=120, follow_redirects=True) as client:
            token = client.post("/auth/token", json=login).json()["access_token"]
            assert client.get("/ntl/health", headers={"Authorization": f"Bearer {token}"}).is_success
        process.kill()
    wait_until(lambda: {process.name() for process in list_processes_in(directory)} <= {"postgres"}, timeout_seconds=60)
    run_ntl_in(directory, "status", ntl=installed)
    assert list_processes_in(directory) == []
