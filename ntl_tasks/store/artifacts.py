"""A cache of matrices, trained models and lists, in a directory or at a URL. Any entry can be deleted at any time.

A key starts with the epoch of the data.
"""

import io
import logging
import posixpath
import uuid
from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import pyarrow.fs

from ntl_tasks.errors import NtlError, report_full_disk
from ntl_tasks.store.filesystem import open_filesystem
from ntl_tasks.store.npz import read_npz, write_npz

log = logging.getLogger(__name__)

_SUFFIX = ".ntl.npz"  # other files in the directory are never deleted
_REMOTE_READ_BYTES = 8 << 20  # each read from an object store is a request


class ArtifactStore:
    def __init__(self, url: str) -> None:
        try:
            self._filesystem, self._root = open_filesystem(url)
        except ValueError as error:
            raise NtlError(f"Cannot use pipeline.artifacts: {error}") from None
        self._is_local = isinstance(self._filesystem, pyarrow.fs.LocalFileSystem)

    def get_or_build[Value](self, key: str, build: Callable[[], Value]) -> Value:
        if (value := self.load(key)) is None:
            self.save(key, value := build())
        return value

    def save(self, key: str, value: object) -> None:
        """Write to a temporary key and rename it, so that a reader never sees a partial file."""
        draft_key = f"{key}.{uuid.uuid4().hex}.draft"
        try:
            with report_full_disk(self._root, "Free some space there, or change pipeline.artifacts."):
                if self._is_local:
                    Path(self._root).mkdir(mode=0o700, parents=True, exist_ok=True)
                with self._filesystem.open_output_stream(self._get_path(draft_key)) as file:
                    write_npz(value, file)
                with suppress(FileNotFoundError):  # the cache was cleared meanwhile
                    self._filesystem.move(self._get_path(draft_key), self._get_path(key))
        except BaseException as error:
            with suppress(OSError):
                self.delete([draft_key])
                if isinstance(error.__context__, OSError):  # on a full disk, no publish prunes killed tasks' drafts
                    self.delete(other for other in self._list_files() if other.endswith(".draft"))
            raise

    def load(self, key: str) -> Any:
        """Return None if the artifact is missing or corrupt."""
        try:
            with self._filesystem.open_input_file(self._get_path(key)) as file:
                return read_npz(file if self._is_local else io.BufferedReader(file, _REMOTE_READ_BYTES))
        except FileNotFoundError:
            return None
        except (BadZipFile, EOFError, KeyError, OSError, ValueError) as error:
            log.warning("Artifact %s cannot be read (%s), so it will be built again", key, type(error).__name__)
            return None

    def list_keys(self, prefix: str = "") -> list[str]:
        """Return the sorted keys of the complete artifacts that start with `prefix`."""
        return sorted(key for key in self._list_files() if key.startswith(prefix) and not key.endswith(".draft"))

    def delete(self, keys: Iterable[str]) -> None:
        for key in keys:
            with suppress(FileNotFoundError):
                self._filesystem.delete_file(self._get_path(key))

    def clear(self) -> None:
        self.delete(self._list_files())

    def prune(self, older_than: datetime, keep_epoch: str) -> None:
        for key, file in self._list_files().items():
            with suppress(FileNotFoundError):
                if not key.startswith(f"{keep_epoch}.") or self._get_modified_time(file) < older_than:
                    self.delete([key])

    def _get_modified_time(self, file: pyarrow.fs.FileInfo) -> datetime:
        return file.mtime or self._filesystem.handler.fs.modified(file.path)  # most fsspec drivers list no `mtime`

    def _list_files(self) -> dict[str, pyarrow.fs.FileInfo]:
        files = self._filesystem.get_file_info(pyarrow.fs.FileSelector(self._root, allow_not_found=True))
        return {file.base_name.removesuffix(_SUFFIX): file for file in files if file.base_name.endswith(_SUFFIX)}

    def _get_path(self, key: str) -> str:
        return posixpath.join(self._root, key + _SUFFIX)
