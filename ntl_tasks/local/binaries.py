"""Finding installed PostgreSQL binaries, or else downloading conda-forge's build."""

import logging
import os
import pwd
import re
import shutil
import subprocess
from pathlib import Path
from typing import Any

from ntl_tasks.errors import NtlError
from ntl_tasks.local.locks import acquire_lock

log = logging.getLogger(__name__)

SUPPORTED_VERSIONS = range(14, 19)
FETCHED_VERSION = 17
# Debian, Red Hat, Homebrew and Postgres.app all keep the server off PATH.
SEARCH_PATTERNS = (
    "usr/lib/postgresql/*/bin",
    "usr/pgsql-*/bin",
    "opt/homebrew/opt/postgresql@*/bin",
    "usr/local/opt/postgresql@*/bin",
    "Applications/Postgres.app/Contents/Versions/*/bin",
)


def find_postgres_binaries(version: int | None = None, account: pwd.struct_passwd | None = None) -> Path:
    """Return a directory with postgres, initdb and pg_dump of major `version` that `account` can execute."""
    for directory in _list_installed_directories():
        if _get_major_version(directory, account) in ([version] if version else SUPPORTED_VERSIONS):
            return directory
    return _fetch_binaries(version or FETCHED_VERSION)


def build_subprocess_options(account: pwd.struct_passwd | None) -> dict[str, Any]:
    """Return the subprocess keyword arguments that run a program as `account`, without the PG* variables."""
    environment = {name: value for name, value in os.environ.items() if not name.startswith("PG")}
    identity = {"user": account.pw_uid, "group": account.pw_gid, "extra_groups": []} if account else {}
    return {"cwd": "/", "env": {**environment, "LC_ALL": "C"}, "stdin": subprocess.DEVNULL, **identity}


def _list_installed_directories() -> list[Path]:
    on_path = [Path(executable).resolve().parent] if (executable := shutil.which("postgres")) else []
    return on_path + [path for pattern in SEARCH_PATTERNS for path in sorted(Path("/").glob(pattern), reverse=True)]


def _get_major_version(directory: Path, account: pwd.struct_passwd | None) -> int | None:
    options = build_subprocess_options(account)
    try:
        result = subprocess.run([directory / "postgres", "--version"], capture_output=True, text=True, **options)
    except OSError:  # only the client is installed, or the account cannot access the directory
        return None
    match = re.search(r"\(PostgreSQL\) (\d+)", result.stdout)
    return int(match[1]) if match else None


def _fetch_binaries(version: int) -> Path:
    # Root's cache directory is unreadable for the account that runs the server.
    cache = Path("/var/cache" if os.geteuid() == 0 else os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    prefix = cache / "ntl" / f"postgresql-{version}"
    umask = os.umask(0o022)
    try:
        prefix.parent.mkdir(parents=True, exist_ok=True)
        with acquire_lock(prefix.with_suffix(".lock")):
            if not (prefix / "complete").exists():
                log.info("Fetching PostgreSQL %d from conda-forge into %s", version, prefix)
                shutil.rmtree(prefix, ignore_errors=True)
                _install_from_conda_forge(version, prefix)
                (prefix / "complete").touch()
    finally:
        os.umask(umask)
    return prefix / "bin"


def _install_from_conda_forge(version: int, prefix: Path) -> None:
    import asyncio
    from tempfile import TemporaryDirectory

    import rattler

    async def install_packages(downloads: Path) -> None:
        records = await rattler.solve(
            ["conda-forge"],
            [f"postgresql {version}.*"],
            gateway=rattler.Gateway(cache_dir=downloads),
            virtual_packages=rattler.VirtualPackage.detect(),
        )
        await rattler.install(records, prefix, cache_dir=downloads, show_progress=False)

    try:
        with TemporaryDirectory(dir=prefix.parent) as downloads:
            asyncio.run(install_packages(Path(downloads)))
    except Exception as error:  # rattler's errors share no base class
        raise NtlError(
            f"PostgreSQL {version} is not installed, and fetching it from conda-forge failed: {error}\n"
            "Install it, or name a server of your own with NTL_DATABASE_URL."
        ) from None
