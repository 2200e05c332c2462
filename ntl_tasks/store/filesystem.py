"""The filesystem layer for input files and artifacts: `pyarrow.fs`, with S3 credentials and roles."""

import io
import os
import re
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, BinaryIO

import pyarrow.fs

from ntl_tasks.errors import NtlError

_REQUEST_BYTES = 8 << 20  # pyarrow makes one ranged request for each read
_CLIENT_LIFETIME_SECONDS = 600  # less than the shortest session of an assumed role
_AWS_HOST = re.compile(r"\.amazonaws\.com(\.cn)?(:\d+)?(/|$)")


@dataclass(frozen=True)
class Credentials:
    """The fields of an Airflow connection. The defaults defer to the AWS environment."""

    login: str | None = None
    password: str | None = field(default=None, repr=False)
    extra: Mapping[str, Any] = field(default_factory=dict, repr=False)


def open_filesystem(url: str) -> tuple[pyarrow.fs.FileSystem, str]:
    """Return the filesystem of a path or URL, and the path in it.

    Every URL uses its fsspec driver, since s3fs follows region redirects and reads fsspec's configuration.
    Raises ValueError for an unknown scheme or a driver that is not installed.
    """
    if "://" not in (path := url.removeprefix("file://")):
        return pyarrow.fs.LocalFileSystem(), str(Path(path).expanduser().absolute())
    import fsspec

    try:
        driver, path = fsspec.url_to_fs(url, use_listings_cache=False)
    except ImportError as error:
        raise ValueError(error) from None
    return pyarrow.fs.PyFileSystem(pyarrow.fs.FSSpecHandler(driver)), path


class ObjectStore:
    """Lists and reads the objects of a source. Paths have no scheme, and `root` is the path of `url`."""

    def __init__(self, source: str, url: str, credentials: Credentials | None) -> None:
        self._credentials = credentials or Credentials()
        self._created_at = time.monotonic()
        if url.lower().startswith(("s3://", "s3a://")):
            self._client, self.root = _create_s3_client(self._credentials), url.partition("://")[2]
        elif credentials:
            raise NtlError(f"sources.{source}: `connection` is for s3:// URLs. Other stores use the environment.")
        else:
            self._client, self.root = pyarrow.fs.FileSystem.from_uri(url)

    def list_entries(self, *, recursive: bool) -> list[pyarrow.fs.FileInfo]:
        """Return `root` if it is an object, else the objects and directories under it."""
        client = self._get_client()
        if (entry := client.get_file_info(self.root)).is_file:
            return [entry]
        return client.get_file_info(pyarrow.fs.FileSelector(self.root, allow_not_found=True, recursive=recursive))

    def list_names(self, directory: str) -> list[str]:
        return [entry.base_name for entry in self._get_client().get_file_info(pyarrow.fs.FileSelector(directory))]

    def open_object(self, path: str) -> BinaryIO:
        return io.BufferedReader(self._get_client().open_input_file(path), _REQUEST_BYTES)

    def get_version(self, path: str) -> object:
        """Return the object's current size and headers, which include its ETag."""
        with self._get_client().open_input_file(path) as file:
            return file.size(), file.metadata()

    def _get_client(self) -> pyarrow.fs.FileSystem:
        """Assume the role again before its session expires, since a load can take hours."""
        if self._credentials.extra.get("role_arn") and time.monotonic() - self._created_at > _CLIENT_LIFETIME_SECONDS:
            self._client, self._created_at = _create_s3_client(self._credentials), time.monotonic()
        return self._client


def _create_s3_client(credentials: Credentials) -> pyarrow.fs.S3FileSystem:
    extra = credentials.extra
    endpoint = extra.get("endpoint_url") or os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL")
    keys = (
        credentials.login or extra.get("aws_access_key_id"),
        credentials.password or extra.get("aws_secret_access_key"),
        extra.get("aws_session_token"),
    )
    access_key, secret_key, session_token = _assume_role(keys, extra, endpoint) if extra.get("role_arn") else keys
    return pyarrow.fs.S3FileSystem(
        access_key=access_key,
        secret_key=secret_key,
        session_token=session_token,
        region=extra.get("region_name"),
        endpoint_override=endpoint,
    )


def _assume_role(keys: tuple[Any, Any, Any], extra: Mapping[str, Any], s3_endpoint: str | None) -> tuple[str, str, str]:
    """Exchange `keys`, or else the environment's, for those of `role_arn`. pyarrow cannot take both keys and a role."""
    import boto3  # type: ignore[import-untyped]
    from botocore.exceptions import BotoCoreError, ClientError  # type: ignore[import-untyped]

    # An S3-compatible server answers STS requests at the same endpoint. AWS has a separate one.
    shared_endpoint = s3_endpoint if s3_endpoint and not _AWS_HOST.search(s3_endpoint) else None
    endpoint = os.environ.get("AWS_ENDPOINT_URL_STS") or shared_endpoint
    if endpoint and "://" not in endpoint:  # pyarrow's default scheme
        endpoint = f"https://{endpoint}"
    arguments = {"RoleArn": extra["role_arn"], "RoleSessionName": "ntl", **extra.get("assume_role_kwargs", {})}
    try:
        session = boto3.Session(*keys, region_name=extra.get("region_name"))
        role = session.client("sts", endpoint_url=endpoint).assume_role(**arguments)["Credentials"]
    except (BotoCoreError, ClientError) as error:
        raise OSError(f"Cannot assume role_arn {extra['role_arn']}: {error}") from None
    return role["AccessKeyId"], role["SecretAccessKey"], role["SessionToken"]
