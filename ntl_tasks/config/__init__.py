"""Finds, parses and validates ntl.toml."""

import os
import tomllib
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from ntl_tasks.config.settings import ProjectFile, Settings
from ntl_tasks.errors import NtlError

__all__ = ["ProjectFile", "Settings", "find_settings_path", "parse_settings", "read_project_file"]


def find_settings_path(path: Path | None = None) -> Path:
    """Return `path`, else NTL_CONFIG, else ./ntl.toml, else the demo's file unless its data would reach a server."""
    explicit_path = path or os.environ.get("NTL_CONFIG")
    local_path, demo_path = Path("ntl.toml"), Path("demo/ntl.toml")
    use_demo = demo_path.exists() and not local_path.exists() and not os.environ.get("NTL_DATABASE_URL")
    return Path(explicit_path or (demo_path if use_demo else local_path)).expanduser().resolve()


def read_project_file(path: Path | None = None) -> ProjectFile:
    path = find_settings_path(path)
    try:
        tables = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except FileNotFoundError:
        raise NtlError(
            f"There is no {path}. Write one with `ntl init`, or pass its path with --config or NTL_CONFIG."
        ) from None
    except (OSError, ValueError) as error:
        raise NtlError(f"Cannot read {path}: {error}") from None
    home = Path(os.environ.get("NTL_HOME") or path.parent / ".ntl").expanduser().resolve()
    return ProjectFile(path=path, home=home, settings=parse_settings(tables, origin=str(path)))


def parse_settings(tables: dict[str, Any], origin: str) -> Settings:
    try:
        return Settings.model_validate(tables)
    except ValidationError as error:
        first_error = error.errors()[0]
        key = ".".join(map(str, first_error["loc"]))
        problem = first_error["msg"].removeprefix("Value error, ")
        raise NtlError(": ".join(filter(None, [origin, key, problem]))) from None
