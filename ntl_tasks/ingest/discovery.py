"""File discovery: lists the files that a source's `path` matches, in a directory or an object store."""

import glob
import os
import posixpath
import re
import stat
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cache, partial
from pathlib import Path
from typing import IO, Any, NoReturn

import pyarrow as pa

from ntl_tasks.config import ProjectFile
from ntl_tasks.config.sources import SourceSettings
from ntl_tasks.errors import NtlError
from ntl_tasks.ingest.source_schema import FileRejectedError
from ntl_tasks.store.filesystem import Credentials, ObjectStore

# Hidden files, exporters' markers, and partial files that will be renamed once complete.
_IGNORED_PATHS = re.compile(
    r"(^|/)(\.|_(SUCCESS|temporary|metadata|common_metadata|delta_log|started|committed))|\.(part|tmp|_COPYING_)$"
)
# An object store's mtime is in seconds and from its own clock, so a younger object can change with the same mtime.
_MIN_STABLE_AGE_SECONDS = 120
# Table formats, whose data files are only meaningful with the table's log.
# For each: a subdirectory of the table, and a pattern that a name in it must match, if any.
_TABLE_MARKERS = {
    "Delta Lake": ("_delta_log", None),
    "Hudi": (".hoodie", None),
    "Iceberg": ("metadata", re.compile(r"\.metadata\.json(\.gz)?$")),
}

CredentialsLookup = Callable[[str], Credentials]


@dataclass(frozen=True)
class SourceFile:
    source: str
    path: str  # relative to the settings file's directory where possible, so that a project can move
    size: int
    stat_fingerprint: str  # changes whenever the content may have; empty if the metadata cannot show that
    open: Callable[[], IO[Any]]  # raises FileRejectedError for a path that must not be read
    get_version: Callable[[], object] = lambda: None  # the result differs once the content has changed


def find_files(
    project: ProjectFile, name: str, source: SourceSettings, connections: CredentialsLookup | None
) -> list[SourceFile]:
    """Return the files of the source `name`, sorted by path."""
    pattern = source.path.removeprefix("file://")
    if "://" not in pattern:
        files = list(_find_local_files(project.path.parent, name, pattern))
    else:
        credentials = connections(source.connection) if connections and source.connection else None
        try:
            files = list(_find_objects(name, pattern, credentials))
        except pa.ArrowException as error:
            raise NtlError(f"sources.{name}: cannot use {pattern}: {error}") from None
        except OSError as error:  # not an NtlError, since a retry may help
            raise OSError(f"sources.{name}: cannot list {pattern}. Check the URL and credentials. {error}") from None
    return sorted({file.path: file for file in files}.values(), key=lambda file: file.path)


def format_local_path(directory: Path, path: Path) -> str:
    """Return `path` as it is stored: normalized, and relative to `directory` if it is inside it."""
    path = Path(os.path.normpath(directory / path.expanduser()))
    path = path.relative_to(directory) if path.is_relative_to(directory) else path
    return os.fsencode(path).decode(errors="backslashreplace")


def _find_local_files(directory: Path, source: str, pattern: str) -> Iterator[SourceFile]:
    pattern = str(Path(pattern).expanduser())
    is_literal = os.path.exists(directory / pattern)  # noqa: PTH110, as Path.exists raises for a name too long
    find_table = _create_table_finder(os.listdir)
    for match in [pattern] if is_literal else glob.glob(pattern, root_dir=directory, recursive=True):  # noqa: PTH207
        root = directory / match
        for path in root.rglob("*") if root.is_dir() else [root]:
            if _is_ignored(os.path.relpath(path, directory / _get_static_prefix(pattern)), pattern):
                continue
            name, opener = format_local_path(directory, path), partial(path.open, "rb")
            try:
                status = path.stat()
            except FileNotFoundError:
                continue
            except OSError:  # opening it fails in the same way, which rejects only this file
                yield SourceFile(source, name, 0, "", opener)
                continue
            if not stat.S_ISREG(status.st_mode):
                continue
            if table := find_table(os.path.normpath(path.parent)):
                table_directory, format_name = table
                yield _build_rejected_table(source, format_local_path(directory, Path(table_directory)), format_name)
            else:
                get_version = partial(_read_fingerprint, path)
                yield SourceFile(source, name, status.st_size, _format_fingerprint(status), opener, get_version)


def _format_fingerprint(status: os.stat_result) -> str:
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


def _read_fingerprint(path: Path) -> str:
    return _format_fingerprint(path.stat())


def _find_objects(source: str, url: str, credentials: Credentials | None) -> Iterator[SourceFile]:
    if re.match(r"\w+://[^/@]*:[^@]*@", url):
        raise NtlError(f"sources.{source}: take the password out of `path`. Use the environment or `connection`.")
    root_url = _get_static_prefix(url).rstrip("/")
    store, pattern = ObjectStore(source, root_url, credentials), url[len(root_url) :].strip("/")
    translate = partial(glob.translate, recursive=True, include_hidden=True, seps="/")
    regex = re.compile(f"{translate(pattern)}|{translate(pattern + '/**')}" if pattern else "")
    is_recursive = "/" in pattern or "." not in pattern  # "*.csv" matches no directory, so none needs listing
    entries = store.list_entries(recursive=is_recursive)
    names_by_directory: dict[str, list[str]] = {}
    for parent, name in (posixpath.split(entry.path) for entry in entries):
        names_by_directory.setdefault(parent, []).append(name)

    def list_names(directory: str) -> list[str]:
        """Make a request only for a directory that `entries` does not cover."""
        is_listed = is_recursive and directory.startswith(f"{store.root}/")
        return names_by_directory[directory] if is_listed else store.list_names(directory)

    find_table = _create_table_finder(list_names)
    for entry in entries:
        suffix = entry.path[len(store.root) :]
        if not entry.is_file or not regex.match(suffix.lstrip("/")) or _is_ignored(suffix, url):
            continue
        if table := find_table(entry.path.rpartition("/")[0]):
            table_directory, format_name = table
            table_url = (root_url + suffix).removesuffix(entry.path[len(table_directory) :])
            yield _build_rejected_table(source, table_url, format_name)
        else:
            is_stable = entry.mtime_ns and entry.mtime_ns / 1e9 < time.time() - _MIN_STABLE_AGE_SECONDS
            fingerprint = f"{entry.size} {entry.mtime_ns}" if is_stable else ""
            opener, get_version = partial(store.open_object, entry.path), partial(store.get_version, entry.path)
            yield SourceFile(source, root_url + suffix, entry.size, fingerprint, opener, get_version)


def _create_table_finder(list_names: Callable[[str], list[str]]) -> Callable[[str], tuple[str, str] | None]:
    """`list_names` returns the names in a directory, and raises OSError or KeyError if it cannot."""

    @cache
    def find_table(directory: str) -> tuple[str, str] | None:
        """Return the root and the format of the table whose root is `directory` or one of its ancestors."""
        if (parent := posixpath.dirname(directory)) not in ("", directory) and (table := find_table(parent)):
            return table
        for format_name, (marker, name_pattern) in _TABLE_MARKERS.items():
            with suppress(OSError, KeyError):
                names = list_names(posixpath.join(directory, marker))
                if name_pattern is None or any(map(name_pattern.search, names)):
                    return directory, format_name
        return None

    return find_table


def _build_rejected_table(source: str, path: str, format_name: str) -> SourceFile:
    """Return one entry for all the files of a table, which the load reports as rejected."""

    def reject_table() -> NoReturn:
        raise FileRejectedError(
            f"it is a table in {format_name} format, whose directory also holds the files of deleted and rewritten "
            f"rows. Export the current rows to plain Parquet or CSV, and point `path` in [sources.{source}] there."
        )

    return SourceFile(source, path, 0, "", reject_table)


def _get_static_prefix(pattern: str) -> str:
    """Return the directories before the first wildcard."""
    return re.sub(r"[^/]*[*?\[].*", "", pattern)


def _is_ignored(relative_path: str, pattern: str) -> bool:
    match = _IGNORED_PATHS.search(relative_path)
    if match and relative_path != "." and not pattern.endswith(match[0]):
        return True
    # As in Spark, `_logs` is metadata and `_date=2024-03-01` a partition. One that `pattern` names with `_` is read.
    metadata_names = [name for name in relative_path.split("/")[:-1] if name.startswith("_") and "=" not in name]
    requested = [part for part in pattern.split("/")[:-1] if part.startswith("_")]
    return not all(any(fnmatchcase(name, part) for part in requested) for name in metadata_names)
