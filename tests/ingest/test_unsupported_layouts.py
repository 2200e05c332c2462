"""Exports that would load incorrectly are rejected with the cause."""

import json

import pytest

from ntl_tasks.config import read_project_file
from ntl_tasks.ingest.discovery import find_files
from ntl_tasks.ingest.source_schema import FileRejectedError
from ntl_tasks.pipeline.load import load_sources
from tests.support.log_files import (
    READS_HEADER,
    fetch_read_pairs,
    fetch_rows,
    get_rejected_rows,
    validate_content,
    write_log_file,
)

READ = json.dumps({"user_id": "u", "article_id": "a", "read_at": "2024-03-01", "note": "}{"})


@pytest.mark.parametrize(
    "content",
    [READ * 2, f"{READ} {READ}\n" * 3, f"{READ}\n" * 50 + READ * 11, READ * 60_000],
    ids=["one line", "every line", "last line", "over line_characters"],
)
def test_concatenated_json_objects_are_rejected_with_the_cause(content):
    with pytest.raises(FileRejectedError, match="concatenated JSON objects without line ends"):
        validate_content(content)


def test_one_missing_line_end_rejects_only_its_line():
    validated = validate_content(f"{READ}\n{READ}{READ}\n{READ[:-1]}\n")
    assert validated.accepted_count == 1
    assert get_rejected_rows(validated) == [
        (2, "it holds concatenated JSON objects without line ends between them"),
        (3, "it is not a whole JSON object"),
    ]


@pytest.mark.parametrize(
    ("marker", "format_name", "path"),
    [
        ("_delta_log/00000000000000000000.json", "Delta Lake", "lake/clicks"),
        ("_delta_log/00000000000000000000.json", "Delta Lake", "lake/**/part-*"),
        ("metadata/v2.metadata.json", "Iceberg", "lake/clicks/data/*"),
        (".hoodie/hoodie.properties", "Hudi", "lake"),
    ],
)
def test_table_directory_is_rejected_while_other_sources_load(create_project, tmp_path, marker, format_name, path):
    project = create_project(tmp_path, f'[sources.reads]\npath = "{path}"\n[sources.articles]\npath = "articles.csv"')
    write_log_file(project, "articles.csv", "article_id,category", "a,x")
    write_log_file(project, f"lake/clicks/{marker}", "{}")
    for name in ("part-0", "part-1"):
        write_log_file(project, f"lake/clicks/data/{name}", READS_HEADER, f"u,{name},2024-03-01")
    for _ in range(2):
        [rejected_file] = load_sources(project).rejected_files
        assert (rejected_file.file, f"table in {format_name} format" in rejected_file.problem) == ("lake/clicks", True)
    assert fetch_read_pairs(project) == []
    assert fetch_rows(project, "ntl.files", "file, state") == [("articles.csv", "loaded"), ("lake/clicks", "refused")]


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("logs", {"_a.csv", "_day=1/b.csv", "metadata/c.csv"}),
        ("logs/**/*.csv", {"_a.csv", "_day=1/b.csv", "metadata/c.csv"}),
        ("logs/_staging", {"_staging/d.csv"}),
        ("logs/*/_old/*.csv", {"web/_old/e.csv"}),
    ],
)
def test_underscore_directory_is_skipped_unless_it_is_a_partition_or_named_in_path(tmp_path, path, expected):
    for name in ("_a.csv", "_day=1/b.csv", "metadata/c.csv", "_staging/d.csv", "web/_old/e.csv"):
        (tmp_path / "logs" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "logs" / name).write_text(READS_HEADER)
    (tmp_path / "ntl.toml").write_text(f'[sources.reads]\npath = "{path}"')
    project_file = read_project_file(tmp_path / "ntl.toml")
    files = find_files(project_file, "reads", project_file.settings.sources.reads, None)
    assert {file.path.removeprefix("logs/") for file in files} == expected
