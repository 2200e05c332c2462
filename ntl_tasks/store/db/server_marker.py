"""The marker file in NTL_HOME that records that a project uses an external PostgreSQL, not the embedded one."""

from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from ntl_tasks.config import ProjectFile
from ntl_tasks.errors import NtlError
from ntl_tasks.store.db.engine import Database
from ntl_tasks.store.db.migrations import fetch_schema_version
from ntl_tasks.store.monitoring.checks import fetch_last_activity

_MARKER_NAME = "external_database"
_FIRST_VERSION_WITH_EPOCH = 2


def get_socket_directory(server_directory: Path) -> Path:
    """Return an embedded server's socket directory. It is under /tmp, as a socket path is limited to ~100 bytes."""
    status = server_directory.stat()
    return Path(f"/tmp/ntl-{status.st_uid}-{status.st_dev:x}-{status.st_ino:x}")


def record_external_database(file: ProjectFile, database: Database) -> None:
    """Write the label of `database`, which has no password, to the marker, unless it is the embedded one."""
    with suppress(OSError):  # the home may have no embedded server
        if database.parameters.get("host") == str(get_socket_directory(file.home / "postgres")):
            return
    # A shell that lacks NTL_DATABASE_URL may lack NTL_HOME too, and would then find the default home.
    default_home = file.path.parent / ".ntl"
    for home in {file.home, default_home}:
        with suppress(OSError):  # a worker's home may be read-only
            if home == file.home:
                home.mkdir(mode=0o700, parents=True, exist_ok=True)
            (home / _MARKER_NAME).write_text(f"{database.label}\n", encoding="utf-8")


def require_no_marker(file: ProjectFile) -> None:
    """Raise NtlError if the project has used an external database."""
    marker = file.home / _MARKER_NAME
    if marker.exists():
        label = marker.read_text(encoding="utf-8", errors="replace").strip() or "a server of your own"
        raise _build_error(label, f"{marker} and the cache {file.home / 'artifacts'}")


def require_no_external_artifacts(file: ProjectFile, embedded_database: Database) -> None:
    """Raise NtlError if the home has an artifact of another epoch, written after the embedded database's last step."""
    directory, epoch, last_step_at = file.home / "artifacts", None, None
    if not (paths := list(directory.glob("*.ntl.npz"))):
        return
    with embedded_database.transaction() as transaction:
        if fetch_schema_version(transaction) >= _FIRST_VERSION_WITH_EPOCH:
            epoch, last_step_at = fetch_last_activity(transaction)
    for path in paths:
        with suppress(FileNotFoundError):  # pruned meanwhile
            modified_at = datetime.fromtimestamp(path.stat().st_mtime, UTC)
            if not path.name.startswith(f"{epoch}.") and (last_step_at is None or modified_at > last_step_at):
                raise _build_error("another database, as its artifacts show", f"the cache {directory}")


def _build_error(label: str, paths_to_delete: str) -> NtlError:
    return NtlError(
        f"NTL_DATABASE_URL is not set, but this project has used {label}. Set NTL_DATABASE_URL to that database. "
        f"To return to the embedded database instead, delete {paths_to_delete}."
    )
