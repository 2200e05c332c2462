"""Files and objects that change or fail while they are read, and S3 roles."""

import errno
import hashlib
import io
from dataclasses import replace

import pytest
from moto.s3.exceptions import AccessForbidden
from moto.s3.responses import S3Response
from moto.sts.responses import TokenResponse

from ntl_tasks.config import read_project_file
from ntl_tasks.ingest.discovery import find_files
from ntl_tasks.ingest.file_copy import copy_file
from ntl_tasks.ingest.source_schema import FileRejectedError
from ntl_tasks.pipeline.load import load_sources
from ntl_tasks.store.filesystem import Credentials
from tests.support.log_files import READS_HEADER, fetch_read_pairs, write_log_file

MEGABYTE = 1 << 20


def find_reads(tmp_path, path):
    (tmp_path / "ntl.toml").write_text(f'[sources.reads]\npath = "{path}"')
    project_file = read_project_file(tmp_path / "ntl.toml")
    return find_files(project_file, "reads", project_file.settings.sources.reads, None)


def copy_content(file):
    copy = io.BytesIO()
    digests = copy_file(file, copy, [])
    content = copy.read()
    assert (max(digests), digests[len(content)]) == (len(content), hashlib.sha256(content).hexdigest())
    return content


def hook_first_read(file, callback):
    """Return `file`, changed to call `callback` after the first read of each handle."""

    def open_file():
        handle = file.open()

        class HookedReader(io.RawIOBase):
            callbacks = [callback]

            def read(self, size):
                part = handle.read(size)
                while self.callbacks:
                    self.callbacks.pop()()
                return part

            def close(self):
                handle.close()

        return HookedReader()

    return replace(file, open=open_file)


def get_access_key(request):
    return request.headers["Authorization"].partition("Credential=")[2].partition("/")[0]


@pytest.mark.parametrize("new_size", [9 * MEGABYTE, 10 * MEGABYTE, 100])
def test_object_replaced_mid_read_is_copied_as_one_version(s3_client, tmp_path, new_size):
    s3_client.put_object(Bucket="logs", Key="replaced/a", Body=b"o" * 9 * MEGABYTE)
    pending = [b"n" * new_size]

    def replace_object():
        while pending:
            s3_client.put_object(Bucket="logs", Key="replaced/a", Body=pending.pop())

    [file] = find_reads(tmp_path, "s3://logs/replaced/a")
    content = copy_content(hook_first_read(file, replace_object))
    assert (set(content), len(content)) == (set(b"n"), new_size)


def test_local_file_that_is_overwritten_during_every_read_is_rejected(tmp_path):
    (path := tmp_path / "a").write_bytes(bytes(MEGABYTE))
    versions = iter(range(1, 10))

    def overwrite_file():
        version = next(versions)
        path.write_bytes(bytes([version]) * (MEGABYTE + version))

    with pytest.raises(FileRejectedError, match="overwritten during each"):
        copy_content(hook_first_read(find_reads(tmp_path, "a")[0], overwrite_file))


def test_local_file_that_is_appended_to_during_every_read_is_copied(tmp_path):
    (path := tmp_path / "a").write_bytes(b"first\n")

    def append_line():
        with path.open("ab") as handle:
            handle.write(b"more\n")

    assert copy_content(hook_first_read(find_reads(tmp_path, "a")[0], append_line)) == b"first\nmore\n"


def test_write_error_and_deleted_file_raise_os_errors(tmp_path):
    class FullDisk(io.BytesIO):
        def write(self, _):
            raise OSError(errno.ENOSPC, "No space left on device")

    (tmp_path / "a").write_text(READS_HEADER)
    [file] = find_reads(tmp_path, "a")
    with pytest.raises(OSError, match="No space"):
        copy_file(file, FullDisk(), [])
    (tmp_path / "a").unlink()
    with pytest.raises(FileNotFoundError):
        copy_content(file)


def test_unreadable_local_file_is_rejected_alone(create_project, tmp_path):
    project = create_project(tmp_path, '[sources.reads]\npath = "reads"')
    write_log_file(project, "reads/good.csv", READS_HEADER, "u,a,2024-03-01")
    (tmp_path / "reads/loop.csv").symlink_to("loop.csv")
    [rejected_file] = load_sources(project).rejected_files
    assert (rejected_file.file, fetch_read_pairs(project)) == ("reads/loop.csv", [("u", "a")])
    assert "cannot be read" in rejected_file.problem


def test_unreadable_object_is_rejected_alone_and_loads_once_readable(put_read, create_project, tmp_path, monkeypatch):
    put_read("denied/a", "a")
    put_read("denied/b", "b")
    project = create_project(tmp_path, '[sources.reads]\npath = "s3://logs/denied"')
    get_key = S3Response._key_response

    def deny_one_key(self, request, full_url, *arguments):
        if full_url.endswith("denied/a") and request.method == "GET":
            raise AccessForbidden("Access denied")
        return get_key(self, request, full_url, *arguments)

    with monkeypatch.context() as patch:
        patch.setattr(S3Response, "_key_response", deny_one_key)
        [rejected_file] = load_sources(project).rejected_files
    assert (rejected_file.file, fetch_read_pairs(project)) == ("s3://logs/denied/a", [("u", "b")])
    assert "cannot be read" in rejected_file.problem
    assert (load_sources(project).rejected_files, fetch_read_pairs(project)) == ([], [("u", "a"), ("u", "b")])


@pytest.mark.parametrize("marker", ["_delta_log/0.json", "metadata/v1.metadata.json", ".hoodie/hoodie.properties"])
def test_table_in_an_object_store_is_rejected_from_any_path(put_read, tmp_path, marker):
    lake = f"lake-{marker[1:4]}"
    for key in (f"clicks/{marker}", "clicks/day=1/a.parquet", "clicks/b.parquet", "plain/c.parquet"):
        put_read(f"{lake}/{key}", "a")
    for path in ("", "clicks", "clicks/*.parquet", "clicks/day=1/*.parquet", "clicks/day=1/a.parquet"):
        table, *others = find_reads(tmp_path, f"s3://logs/{lake}/{path}")
        assert table.path == f"s3://logs/{lake}/clicks"
        assert [file.path for file in others] == ([] if path else [f"s3://logs/{lake}/plain/c.parquet"])
        with pytest.raises(FileRejectedError, match="it is a table in"):
            copy_content(table)


def test_keys_with_role_arn_sign_sts_and_the_role_signs_s3(
    put_read, s3_endpoint, create_project, tmp_path, monkeypatch
):
    put_read("role/a", "a")
    monkeypatch.delenv("AWS_ENDPOINT_URL_STS")
    sts_keys, s3_keys = set(), set()
    for response_class, access_keys in ((TokenResponse, sts_keys), (S3Response, s3_keys)):

        def record_key(
            self, request, *arguments, keys=access_keys, original_setup=response_class.setup_class, **options
        ):
            keys.add(get_access_key(request))
            original_setup(self, request, *arguments, **options)

        monkeypatch.setattr(response_class, "setup_class", record_key)
    project = create_project(tmp_path, '[sources.reads]\npath = "s3://logs/role"\nconnection = "exports"')
    extra = {"endpoint_url": s3_endpoint, "role_arn": "arn:aws:iam::123456789012:role/log-reader"}
    load_sources(project, {"exports": Credentials("from-connection", "made-up", extra)}.__getitem__)
    assert (fetch_read_pairs(project), sts_keys) == ([("u", "a")], {"from-connection"})
    assert [key[:4] for key in s3_keys] == ["ASIA"]  # the prefix of temporary credentials
