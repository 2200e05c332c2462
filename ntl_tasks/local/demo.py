"""The demo directory: synthetic logs, settings and state, separate from any project of the user's."""

import logging
import os
import shutil
from datetime import date
from pathlib import Path
from zoneinfo import ZoneInfo

from ntl_tasks.common.timestamps import get_last_finished_day
from ntl_tasks.errors import NtlError
from ntl_tasks.local.postgres import remove_embedded_postgres
from ntl_tasks.synthetic import write_sample

log = logging.getLogger(__name__)

MARKER_NAME = "SYNTHETIC.txt"
MARKER_TEXT = "All data here is synthetic. `ntl demo` wrote it, and replaces this directory when it runs again.\n"


def create_demo(directory: Path, config_path: Path | None = None) -> tuple[Path, Path, date]:
    """Replace any previous demo in `directory`. Return the settings file, the home and the last day of the logs."""
    if not _is_demo_or_empty(directory):
        raise NtlError(f"{directory} holds files that are not the demo's. Choose another directory with --folder.")
    home = _select_home(directory, config_path)
    for previous_home in (home, directory / ".ntl"):
        remove_embedded_postgres(previous_home)
    _reset_directory(directory, mode=0o777)
    _reset_directory(home, mode=0o700)
    log.info("Writing synthetic sample logs to %s", directory)
    last_day = get_last_finished_day(ZoneInfo("UTC"))
    return write_sample(directory, last_day=last_day), home, last_day


def _select_home(directory: Path, config_path: Path | None) -> Path:
    """Return NTL_HOME, unless it is or may become the home of the user's own project, such as that of `config_path`."""
    if configured_home := os.environ.get("NTL_HOME"):
        home = Path(configured_home).expanduser().resolve()
        has_project = config_path or os.environ.get("NTL_CONFIG") or Path("ntl.toml").exists()
        if _is_demo_or_empty(home) and not has_project:
            return home
        log.info("The demo keeps its synthetic data out of NTL_HOME. Unset that to inspect the demo later.")
    return directory / ".ntl"


def _is_demo_or_empty(directory: Path) -> bool:
    return (directory / MARKER_NAME).exists() or not directory.exists() or not any(directory.iterdir())


def _reset_directory(directory: Path, mode: int) -> None:
    directory.mkdir(mode, parents=True, exist_ok=True)
    (directory / MARKER_NAME).write_text(MARKER_TEXT)
    for entry in directory.iterdir():
        if entry.is_dir() and not entry.is_symlink():
            shutil.rmtree(entry)
        elif entry.name != MARKER_NAME:
            entry.unlink()
