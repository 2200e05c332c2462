"""File discovery in an object store, against a local S3-compatible server."""

import pytest

from ntl_tasks.admin.unload import unload_files
from ntl_tasks.errors import NtlError
from ntl_tasks.ingest.discovery import find_files
from ntl_tasks.pipeline.load import load_sources
from ntl_tasks.store.filesystem import Credentials
from tests.support.log_files import fetch_read_pairs


def test_objects_load_with_environment_credentials_and_reload_when_overwritten(put_read, create_project, tmp_path):
    project = create_project(tmp_path, '[sources.reads]\npath = "s3://logs/one/day=*/*.csv.gz"')
    put_read("one/day=1/a b.csv.gz", "a")
    put_read("one/other/a.csv.gz", "not matched")
    assert [file.file for file in load_sources(project).loaded] == ["s3://logs/one/day=1/a b.csv.gz"]
    assert load_sources(project).loaded == []
    put_read("one/day=1/a b.csv.gz", "b")
    load_sources(project)
    assert fetch_read_pairs(project) == [("u", "a"), ("u", "b")]
    unload_files(project, ["s3://logs/one/day=1/a b.csv.gz"])
    assert fetch_read_pairs(project) == [("u", "a")]


@pytest.mark.parametrize(
    ("path", "keys"),
    [
        ("two", ["x/b.gz", "a.gz"]),
        ("two/", ["x/b.gz", "a.gz"]),
        ("two/*.gz", ["a.gz"]),
        ("two/a.gz", ["a.gz"]),
        ("two/**/b.gz", ["x/b.gz"]),
        ("two/[ab].g?", ["a.gz"]),
        ("two/*", ["x/b.gz", "a.gz"]),
        ("none/*", []),
    ],
)
def test_url_matches_a_directory_a_file_or_a_glob_pattern(put_read, create_project, tmp_path, path, keys):
    for key in ("a.gz", "x/b.gz", "_SUCCESS"):
        put_read(f"two/{key}", "a")
    project = create_project(tmp_path, f'[sources.reads]\npath = "s3://logs/{path}"')
    actual = find_files(project.file, "reads", project.settings.sources.reads, None)
    assert {file.path for file in actual} == {f"s3://logs/two/{key}" for key in keys}


def test_connection_credentials_sign_the_requests(put_read, s3_endpoint, create_project, tmp_path, monkeypatch):
    from moto.s3.responses import S3Response

    put_read("three/a", "a")
    signatures, original_setup = set(), S3Response.setup_class

    def record_signature(self, request, *arguments, **options):
        signatures.add(request.headers["Authorization"].partition("Credential=")[2].partition("/")[0])
        original_setup(self, request, *arguments, **options)

    monkeypatch.setattr(S3Response, "setup_class", record_signature)
    project = create_project(tmp_path, '[sources.reads]\npath = "s3://logs/three"\nconnection = "exports"')
    load_sources(
        project, {"exports": Credentials("from-connection", "made-up", {"endpoint_url": s3_endpoint})}.__getitem__
    )
    assert (fetch_read_pairs(project), signatures) == ([("u", "a")], {"from-connection"})


def test_password_in_url_is_rejected_and_not_quoted(put_read, create_project, tmp_path):
    project = create_project(tmp_path, '[sources.reads]\npath = "s3://key:hunter/2@logs/*"')
    with pytest.raises(NtlError, match="take the password out") as error:
        load_sources(project)
    assert "hunter" not in str(error.value)
