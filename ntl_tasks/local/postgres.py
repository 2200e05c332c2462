"""The embedded PostgreSQL: the first command that needs it starts it, and the last one to exit stops it.

Three locks in the project's home coordinate that. `postgres.gate` is held while the server is started or stopped,
`postgres.users` is shared by the commands that use it, and the server's processes inherit a lock on its directory.
"""

import os
import pwd
import shutil
import signal
import socket
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ntl_tasks.errors import NtlError, report_full_disk
from ntl_tasks.local.binaries import build_subprocess_options, find_postgres_binaries
from ntl_tasks.local.locks import acquire_lock, is_locked
from ntl_tasks.store.db.server_marker import get_socket_directory

PORT = 5432  # only names the socket
SETTINGS = {
    "listen_addresses": "",
    "port": PORT,
    "max_connections": 200,  # Airflow keeps its own tables here too
    "shared_buffers": "256MB",
    "work_mem": "32MB",
    "maintenance_work_mem": "256MB",
    "max_locks_per_transaction": 1024,
    # Without a replica, a table that is created and filled in one transaction is synced instead of written twice.
    "wal_level": "minimal",
    "max_wal_senders": 0,
    "max_wal_size": "2GB",
    "jit": "off",
    "dynamic_shared_memory_type": "sysv",  # a container's /dev/shm is too small for parallel queries
    "client_connection_check_interval": "2s",  # a killed command's query ends with it
    # Statements and their details can hold users' ids.
    "log_min_error_statement": "panic",
    "log_error_verbosity": "terse",
}


@contextmanager
def run_embedded_postgres(home: Path) -> Iterator[str]:
    """Yield the URL of the server in `home`, which runs at least until the block ends."""
    home.mkdir(mode=0o700, parents=True, exist_ok=True)
    lifecycle_lock, users_lock = home / "postgres.gate", home / "postgres.users"
    with acquire_lock(lifecycle_lock):
        server = _Server(home)
    process = None
    try:
        with acquire_lock(users_lock, shared=True):
            with acquire_lock(lifecycle_lock), report_full_disk(home):
                process = server.start()
            yield f"postgresql://ntl@/postgres?host={server.socket_directory}&port={PORT}"
    finally:
        if server.directory.exists():
            with acquire_lock(lifecycle_lock):
                if not is_locked(users_lock):
                    server.stop()
                    if process:
                        process.wait()
        elif process:  # the home was deleted while it ran, so there is nothing to save
            process.send_signal(signal.SIGQUIT)
            process.wait()


def remove_embedded_postgres(home: Path) -> None:
    """Delete the server's data. Raise NtlError if a command is using it."""
    if not (home / "postgres").exists():
        return
    with acquire_lock(home / "postgres.gate"):
        if is_locked(home / "postgres.users"):
            raise NtlError(f"Another ntl command is using {home}. Stop it first.")
        _Server(home).stop()
        shutil.rmtree(home / "postgres")


class _Server:
    def __init__(self, home: Path) -> None:
        self.directory = home.resolve() / "postgres"
        self.directory.mkdir(mode=0o700, exist_ok=True)
        self.account = _change_owner(self.directory) if os.geteuid() == 0 else None  # the server's OS user
        self.socket_directory = get_socket_directory(self.directory)  # depends on the owner
        self.log_path = self.directory.with_suffix(".log")

    def start(self) -> subprocess.Popen[bytes] | None:
        """Wait until the server accepts connections. Return its process if this call launched it."""
        process = None
        while not self._is_ready():
            if not is_locked(self.directory):
                if process:
                    raise self._build_error("did not start")
                process = self._launch()
            time.sleep(0.005)
        return process

    def stop(self) -> None:
        # The lock shows that the server is alive, so the pid in its pid file has not been reused.
        while is_locked(self.directory):
            with suppress(ProcessLookupError):
                if pid := self._read_pid_file()[:1]:
                    os.kill(abs(int(pid[0])), signal.SIGINT)  # a fast, clean shutdown
            time.sleep(0.005)
        shutil.rmtree(self.socket_directory, ignore_errors=True)

    def _build_error(self, outcome: str) -> NtlError:
        output = self.log_path.read_text(errors="replace").strip() or "Its log is empty. Check for a full disk."
        return NtlError(f"The embedded PostgreSQL in {self.directory} {outcome}:\n{output}")

    def _read_pid_file(self) -> list[str]:
        try:
            return (self.directory / "data" / "postmaster.pid").read_text(errors="replace").splitlines()
        except FileNotFoundError:
            return []

    def _is_ready(self) -> bool:
        with socket.socket(socket.AF_UNIX) as probe:
            ready = [line.strip() for line in self._read_pid_file()[-1:]] == ["ready"] and is_locked(self.directory)
            return ready and probe.connect_ex(f"{self.socket_directory}/.s.PGSQL.{PORT}") == 0

    def _launch(self) -> subprocess.Popen[bytes]:
        data = self.directory / "data"
        version = int((data / "PG_VERSION").read_text()) if data.exists() else None
        binaries = find_postgres_binaries(version, self.account)
        # The server uses trust authentication, so the socket directory's permissions are its access control.
        shutil.rmtree(self.socket_directory, ignore_errors=True)
        self.socket_directory.mkdir(mode=0o700)
        if self.account:
            os.chown(self.socket_directory, self.account.pw_uid, self.account.pw_gid)
        (data / "postmaster.pid").unlink(missing_ok=True)  # left by a crash
        self.log_path.touch(mode=0o600)
        with acquire_lock(self.directory) as descriptor, self.log_path.open("w") as log:
            # The server's account cannot traverse root's home, so it gets its directory as a file descriptor.
            directory = f"/proc/self/fd/{descriptor}" if self.account else self.directory
            options = build_subprocess_options(self.account)
            options.update(pass_fds=[descriptor], stdout=log, stderr=log)
            if version is None:
                shutil.rmtree(self.directory / "new", ignore_errors=True)
                flags = ["--username=ntl", "--auth=trust", "--encoding=UTF8", "--locale=C"]
                if subprocess.call([binaries / "initdb", f"--pgdata={directory}/new", *flags], **options):
                    raise self._build_error("could not be set up")
                (self.directory / "new").rename(data)
            settings = {**SETTINGS, "unix_socket_directories": self.socket_directory}
            command: list[str | Path] = [binaries / "postgres", "-D", f"{directory}/data"]
            command += [f"--{name}={value}" for name, value in settings.items()]
            # In its own session, so that Ctrl-C in this terminal does not stop it for other commands.
            return subprocess.Popen(command, start_new_session=True, **options)


def _change_owner(directory: Path) -> pwd.struct_passwd:
    """Return the owner of `directory`. PostgreSQL does not run as root, so a root-owned one is reassigned first."""
    with suppress(KeyError):
        if owner := directory.stat().st_uid:
            return pwd.getpwuid(owner)
    try:
        account = pwd.getpwnam("postgres")
    except KeyError:
        account = pwd.getpwnam("nobody")
    for path in (*directory.rglob("*"), directory):
        os.chown(path, account.pw_uid, account.pw_gid, follow_symlinks=False)
    return account
