"""The stored config hash, prefetching, and the absence of side effects at import."""

import subprocess
import sys
import tomllib
from contextlib import closing

import pytest

from ntl_tasks.config import parse_settings, read_project_file
from ntl_tasks.ingest import loader
from ntl_tasks.ingest.discovery import SourceFile
from ntl_tasks.ingest.loader import build_source_schemas, compute_config_hash

EVERY_SETTING = """
timezone = "Asia/Tokyo"
[sources.reads]
path = "s3://logs/reads"
connection = "exports"
columns = { user_id = "usuário.id", rating = "" }
time_format = "epoch_ms"
timezone = "UTC"
null_values = ["-", 0]
where = { event.type = ["open", 1], is_bot = false }
header = ["a", "b"]
delimiter = "::"
encoding = "cp1252"
[limits]
name_characters = 1
field_characters = 2
line_characters = 3
file_gigabytes = 4
compression_ratio = 5
rejected_rows = 6
genres = 7
categories = 8
earliest_day = 1990-01-01
latest_day = 2050-01-01
"""


def test_config_hash_of_every_setting_equals_the_stored_value():
    schemas = build_source_schemas(parse_settings(tomllib.loads(EVERY_SETTING), "ntl.toml"))
    assert compute_config_hash(schemas["reads"]) == "de310d0fc1c9bc1d"  # as stored by schema 8; a change reloads files


def test_config_hash_changes_only_when_a_new_setting_is_used(tmp_path):
    def hash_settings(extra_line):
        (tmp_path / "ntl.toml").write_text(f'timezone = "Asia/Tokyo"\n[sources.reads]\npath = "r"\n{extra_line}')
        return compute_config_hash(build_source_schemas(read_project_file(tmp_path / "ntl.toml").settings)["reads"])

    hashes = [hash_settings(line) for line in ("", 'timezone = "UTC"', 'null_values = ["-"]')]
    assert hashes[0] == "03e8ae9a635f48c0"  # as stored by schema 4
    assert len(set(hashes)) == 3


@pytest.mark.parametrize(("file_size", "max_started_count"), [(1, 33), (32 << 20, 9), (1 << 30, 5)])
def test_prefetching_preserves_order_and_is_bounded_by_count_and_size(monkeypatch, file_size, max_started_count):
    started = []

    def record_start(file, *_, **__):
        started.append(file)
        return file

    monkeypatch.setattr(loader, "_copy_and_validate", record_start)
    batch = [SourceFile("reads", str(index), file_size, "", open) for index in range(100)]
    with closing(loader._validate_files(batch, {"reads": None}, None)) as results:
        assert next(results) == batch[0]
    assert len(started) <= max_started_count
    assert list(loader._validate_files(batch, {"reads": None}, None)) == batch


def test_import_changes_neither_csv_field_limit_nor_codec_handlers():
    script = """
import codecs, csv
limit, handlers = csv.field_size_limit(), []
codecs.register_error = lambda name, handler: handlers.append(name)
import ntl_tasks.ingest.loader
print(csv.field_size_limit() == limit, handlers)
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "True []\n"
