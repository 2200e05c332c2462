"""A real Airflow UI, set up as a team's own might be, and a real browser."""

import json
import os
import shutil
import signal
import subprocess
from contextlib import contextmanager

import httpx
import pytest
from playwright.sync_api import sync_playwright

from ntl_tasks.local.airflow_api import AirflowClient
from ntl_tasks.local.airflow_home import AIRFLOW_COMMAND, open_airflow_home
from ntl_tasks.local.ports import reserve_port
from ntl_tasks.orchestration.connections import CONNECTION_ID, to_connection_json
from tests.support.airflow_runs import wait_until

ROLES = {"admin": "admin", "user": "user", "viewer": "viewer", "guest": ""}  # by login
OFFLINE_FLAGS = ["--disable-quic", "--disable-background-networking", "--disable-component-update", "--disable-sync"]


@contextmanager
def run_airflow_ui(project):
    """Under a base URL, with several roles and no connection yet. It has no scheduler, which the page does not need."""
    with open_airflow_home(project.file, project.database) as home, reserve_port(None, for_ui=False) as port:
        url = f"http://127.0.0.1:{port}/team/airflow"
        (home.directory / "passwords.json").write_text(json.dumps(dict.fromkeys(ROLES, home.password)))
        environment = {
            **home.environment,
            "AIRFLOW__API__PORT": str(port),
            "AIRFLOW__API__BASE_URL": url,
            "AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_USERS": ",".join(map(":".join, ROLES.items())),
        }
        del environment[f"AIRFLOW_CONN_{CONNECTION_ID.upper()}"]
        with (home.directory / "api-server.log").open("w") as log:
            options = {"env": environment, "stdout": log, "stderr": log}
            with subprocess.Popen([*AIRFLOW_COMMAND, "api-server"], start_new_session=True, **options) as server:
                try:
                    subprocess.run([*AIRFLOW_COMMAND, "dags", "reserialize"], check=True, **options)
                    airflow = AirflowClient(url, "admin", home.password)
                    wait_until(lambda: server.poll() is not None or airflow.is_responding())
                    yield airflow
                finally:
                    os.killpg(server.pid, signal.SIGTERM)


def set_connection(airflow, database):
    """Store `database` as the connection in Airflow's metadata database, or delete it if None."""
    if airflow.list_all("connections", "connections"):
        airflow.call("DELETE", f"connections/{CONNECTION_ID}")
    if database:
        fields = json.loads(to_connection_json(database))
        airflow.call(
            "POST", "connections", {**fields, "connection_id": CONNECTION_ID, "extra": json.dumps(fields["extra"])}
        )


def create_client(airflow, role=None):
    client = httpx.Client(base_url=f"{airflow.url}/ntl/", trust_env=False, timeout=120)
    if role:
        login = client.post(f"{airflow.url}/auth/token", json={"username": role, "password": airflow.password})
        client.headers["Authorization"] = f"Bearer {login.json()['access_token']}"
    return client


@contextmanager
def launch_chromium():
    if not (path := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("there is no chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=OFFLINE_FLAGS)


def log_in(tab, airflow, role):
    tab.goto(f"{airflow.url}/")
    tab.locator("input[name=username]").fill(role)
    tab.locator("input[name=password]").fill(airflow.password)
    tab.locator("button[type=submit]").click()
    tab.get_by_role("link", name="Recommendations").wait_for()


@contextmanager
def open_monitored_tab(browser, allowed, **options):
    """Yield a tab that fails the test on a script error, or on a request for a URL outside `allowed`."""
    errors = []
    context = browser.new_context(viewport={"width": 1400, "height": 900}, **options)
    context.set_default_timeout(90_000)
    tab = context.new_page()
    tab.on("pageerror", errors.append)
    tab.on("console", lambda message: "Content Security Policy" in message.text and errors.append(message.text))
    tab.on("request", lambda request: request.url.startswith((allowed, "data:", "blob:")) or errors.append(request.url))
    yield tab
    context.close()
    assert not errors
