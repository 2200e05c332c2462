import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

from ntl_tasks.errors import NtlError
from ntl_tasks.local import binaries
from ntl_tasks.local.postgres import remove_embedded_postgres, run_embedded_postgres
from ntl_tasks.store.db.engine import Database

CLIENT_SCRIPT = """
import sys, pathlib
from ntl_tasks.local.postgres import run_embedded_postgres
with run_embedded_postgres(pathlib.Path(sys.argv[1])) as url:
    print(url, flush=True)
    sys.stdin.read()
"""


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """A long path with special characters, under a directory that only its owner can enter."""
    return tmp_path_factory.mktemp("private") / ("a 'long', \"odd\" $name%20é" * 4) / "home"


def fetch_value(url, statement):
    with Database(url).transaction() as transaction:
        transaction.cursor.execute(statement)
        return transaction.cursor.fetchone()[0] if transaction.cursor.description else None


def get_server_process(home):
    return psutil.Process(int((home / "postgres/data/postmaster.pid").read_text().split()[0]))


def wait_for_exit(process):
    deadline = time.monotonic() + 30
    while time.monotonic() < deadline:
        try:
            if process.status() == psutil.STATUS_ZOMBIE:
                return True
        except psutil.NoSuchProcess:
            return True
        time.sleep(0.01)
    return False


def start_client_process(home):
    return subprocess.Popen(
        [sys.executable, "-c", CLIENT_SCRIPT, home], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    )


def test_data_persists_across_a_restart(home):
    with run_embedded_postgres(home) as url:
        fetch_value(url, "CREATE TABLE persisted AS SELECT 7 AS n")
        server = get_server_process(home)
    assert wait_for_exit(server)
    with run_embedded_postgres(home) as url:
        assert fetch_value(url, "SELECT n FROM persisted") == 7


def test_server_is_private_durable_and_uses_the_c_collation(home, monkeypatch):
    monkeypatch.setenv("PGPORT", "1")
    monkeypatch.setenv("LC_ALL", "xx_XX.ISO-8859-1")
    with run_embedded_postgres(home) as url:
        assert get_server_process(home).net_connections("inet") == []
        assert get_server_process(home).uids().effective != 0
        for directory in (home, home / "postgres", Path(Database(url).parameters["host"])):
            assert directory.stat().st_mode & 0o077 == 0
        assert [fetch_value(url, f"SHOW {name}") for name in ("fsync", "synchronous_commit")] == ["on", "on"]
        assert fetch_value(url, "SHOW server_encoding") == "UTF8"
        assert fetch_value(url, "SELECT 'B' < 'a'")
    assert home.parent.parent.stat().st_mode & 0o077 == 0


def test_concurrent_commands_share_a_server_and_the_last_stops_it(tmp_path):
    commands = [start_client_process(tmp_path) for _ in range(4)]
    (url,) = {command.stdout.readline().strip() for command in commands}
    server = get_server_process(tmp_path)
    for command in commands:
        assert fetch_value(url, "SELECT 1") == 1
        command.communicate()
        assert command.returncode == 0
    assert wait_for_exit(server)


def test_next_command_stops_the_server_of_a_killed_command(home):
    with start_client_process(home) as command:
        command.stdout.readline()
        server = get_server_process(home)
        command.kill()
    with run_embedded_postgres(home) as url:
        assert fetch_value(url, "SELECT 1") == 1
    assert wait_for_exit(server)


def test_committed_rows_survive_a_killed_server_whose_pid_is_reused(home):
    with run_embedded_postgres(home) as url:
        fetch_value(url, "CREATE TABLE committed AS SELECT 7 AS n")
        get_server_process(home).send_signal(signal.SIGKILL)
    pid_file = home / "postgres/data/postmaster.pid"
    pid_file.write_text("\n".join([str(os.getpid()), *pid_file.read_text().splitlines()[1:]]))
    with run_embedded_postgres(home) as url:
        assert fetch_value(url, "SELECT n FROM committed") == 7


def test_copied_home_is_independent_and_deleting_it_stops_its_server(home, tmp_path):
    with run_embedded_postgres(home) as url:
        fetch_value(url, "CREATE TABLE copied ()")
    copy = shutil.copytree(home, tmp_path / "copy")
    with run_embedded_postgres(home) as url, run_embedded_postgres(copy) as copy_url:
        fetch_value(url, "DROP TABLE copied")
        assert fetch_value(copy_url, "SELECT to_regclass('copied')") == "copied"
        server = get_server_process(copy)
        shutil.rmtree(copy)
    assert wait_for_exit(server)
    with run_embedded_postgres(copy) as url:
        assert fetch_value(url, "SELECT to_regclass('copied')") is None


def test_server_in_use_is_not_removed(home):
    with run_embedded_postgres(home), pytest.raises(NtlError, match="Another ntl command"):
        remove_embedded_postgres(home)


def test_startup_failure_reports_the_server_log(tmp_path):
    with run_embedded_postgres(tmp_path):
        pass
    (tmp_path / "postgres/data/postgresql.conf").write_text("no_such_setting = 1")
    with pytest.raises(NtlError, match="no_such_setting"), run_embedded_postgres(tmp_path):
        pass


@pytest.mark.slow
def test_missing_binaries_are_downloaded(tmp_path, monkeypatch):
    monkeypatch.setattr(binaries, "_list_installed_directories", list)
    with run_embedded_postgres(tmp_path) as url:
        assert fetch_value(url, "SHOW server_version").startswith(f"{binaries.FETCHED_VERSION}.")
