"""The project's AIRFLOW_HOME: its secrets, its metadata database and the environment of its commands."""

import base64
import json
import logging
import os
import secrets
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from importlib.metadata import version
from importlib.resources import files
from pathlib import Path
from urllib.parse import urlencode

from ntl_tasks.config import ProjectFile
from ntl_tasks.errors import NtlError
from ntl_tasks.local.airflow_queries import create_airflow_database
from ntl_tasks.local.locks import acquire_lock
from ntl_tasks.local.postgres import run_embedded_postgres
from ntl_tasks.orchestration.connections import CONNECTION_ID, to_connection_json
from ntl_tasks.store.db.engine import Database

log = logging.getLogger(__name__)

# -P: a dags/ or an airflow/ in the user's working directory must not be imported.
AIRFLOW_COMMAND = [sys.executable, "-P", "-m", "airflow"]
USERNAME = "admin"
# The user's own AIRFLOW__… variables override these.
DEFAULT_ENVIRONMENT = {
    "AIRFLOW__CORE__PARALLELISM": str(min(max(os.cpu_count() or 1, 2), 4)),  # a task uses every core itself
    "AIRFLOW__CORE__MIN_SERIALIZED_DAG_UPDATE_INTERVAL": "0",
    "AIRFLOW__CORE__HOSTNAME_CALLABLE": "socket.gethostname",  # the default asks DNS, which can hang offline
    "AIRFLOW__CORE__DAGBAG_IMPORT_ERROR_TRACEBACKS": "False",
    "AIRFLOW__DAG_PROCESSOR__PRINT_STATS_INTERVAL": "0",
    "AIRFLOW__API__INSTANCE_NAME": "ntl",
    "AIRFLOW__SCHEDULER__SCHEDULER_IDLE_SLEEP_TIME": "0.5",
    "AIRFLOW__SCHEDULER__ORPHANED_TASKS_CHECK_INTERVAL": "15",  # quickly resumes tasks that Ctrl-C interrupted
    "AIRFLOW__WORKERS__EXECUTION_API_TIMEOUT": "30",  # the API shares its cores with the tasks
    "AIRFLOW__WORKERS__MIN_HEARTBEAT_INTERVAL": "1",  # also how long Airflow can take to see that a task has ended
    "AIRFLOW__LOGGING__NAMESPACE_LEVELS": "http.access=WARNING",
    "AIRFLOW__LOGGING__COLORED_CONSOLE_LOG": "False",
}


@dataclass(frozen=True)
class AirflowHome:
    directory: Path
    environment: dict[str, str] = field(repr=False)

    @property
    def password(self) -> str:
        return json.loads((self.directory / "passwords.json").read_text())[USERNAME]

    def run_once(self, cache_key: str, arguments: list[str], description: str) -> None:
        """Run an Airflow command, unless it has already succeeded with this `cache_key`."""
        marker_path = self.directory / f"{'-'.join(arguments)}.done"
        with acquire_lock(self.directory / "setup.lock"):
            if marker_path.exists() and marker_path.read_text() == cache_key:
                return
            log.info(description)
            log_path = marker_path.with_suffix(".log")
            with log_path.open("w") as stream:
                if subprocess.call([*AIRFLOW_COMMAND, *arguments], env=self.environment, stdout=stream, stderr=stream):
                    raise NtlError(f"`airflow {' '.join(arguments)}` failed. Its output is in {log_path}.")
            marker_path.write_text(cache_key)


@contextmanager
def open_airflow_home(file: ProjectFile, database: Database) -> Iterator[AirflowHome]:
    """Set up Airflow. Its tables are always in the embedded server, so an external one gets only ntl's schemas."""
    with run_embedded_postgres(file.home) as url:
        directory, server = file.home / "airflow", Database(url)
        directory.mkdir(mode=0o700, exist_ok=True)
        with acquire_lock(directory / "setup.lock"):
            _write_secrets(directory)
            if create_airflow_database(server):
                for marker_path in directory.glob("*.done"):
                    marker_path.unlink()
        home = AirflowHome(directory, _build_environment(file, directory, server, database))
        home.run_once(version("apache-airflow"), ["db", "migrate"], "Setting up Airflow's database")
        yield home


def _write_secrets(directory: Path) -> None:
    """Write missing secrets. Airflow's own airflow.cfg would hold absolute paths, so the project could not move."""
    fernet_key = base64.urlsafe_b64encode(secrets.token_bytes(32)).decode()
    contents = {
        "passwords.json": json.dumps({USERNAME: secrets.token_urlsafe(12)}),
        "airflow.cfg": f"[core]\nfernet_key = {fernet_key}\n\n[api]\nsecret_key = {secrets.token_hex(32)}\n\n"
        f"[api_auth]\njwt_secret = {secrets.token_hex(64)}\n",
    }
    for name, text in contents.items():
        if not (directory / name).exists():
            (directory / name).touch(mode=0o600)
            (directory / name).write_text(text)


def _build_environment(file: ProjectFile, directory: Path, server: Database, database: Database) -> dict[str, str]:
    # Inherited variables must not point this Airflow at another installation's database or DAGs.
    excluded = ("AIRFLOW__DATABASE__", "AIRFLOW__DAG_PROCESSOR__DAG_BUNDLE", "AIRFLOW_CONFIG", "NTL_DATABASE_URL")
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(excluded)}
    query = urlencode({name: server.parameters[name] for name in ("host", "port")}, safe="/")
    return {
        **DEFAULT_ENVIRONMENT,
        **inherited,
        "no_proxy": ",".join(filter(None, ["127.0.0.1", inherited.get("no_proxy") or inherited.get("NO_PROXY")])),
        "NTL_CONFIG": str(file.path),
        "NTL_HOME": str(file.home),
        f"AIRFLOW_CONN_{CONNECTION_ID.upper()}": to_connection_json(database),
        "AIRFLOW_HOME": str(directory),
        "AIRFLOW__DATABASE__SQL_ALCHEMY_CONN": f"postgresql+psycopg2://{server.parameters['user']}@/airflow?{query}",
        "AIRFLOW__CORE__DAGS_FOLDER": str(files("ntl_dags")),
        "AIRFLOW__CORE__DAGS_ARE_PAUSED_AT_CREATION": "False",
        "AIRFLOW__CORE__DEFAULT_TIMEZONE": file.settings.timezone.key,  # so that a bare date is a local day
        "AIRFLOW__CORE__EXECUTOR": "LocalExecutor",
        "AIRFLOW__CORE__LOAD_EXAMPLES": "False",
        "AIRFLOW__CORE__AUTH_MANAGER": "airflow.api_fastapi.auth.managers.simple.simple_auth_manager.SimpleAuthManager",
        "AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_ALL_ADMINS": "False",
        "AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_USERS": f"{USERNAME}:admin",
        "AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_PASSWORDS_FILE": str(directory / "passwords.json"),
        "AIRFLOW__API__HOST": "127.0.0.1",
        "AIRFLOW__SCHEDULER__ENABLE_HEALTH_CHECK": "False",
    }
