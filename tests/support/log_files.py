"""Helpers that write and validate input files, and query the loaded rows."""

import io
from datetime import datetime
from threading import Event
from zoneinfo import ZoneInfo

from ntl_tasks.common.timestamps import to_timestamp
from ntl_tasks.config.sources import LimitSettings, SourceSettings
from ntl_tasks.ingest.source_schema import SourceSchema
from ntl_tasks.ingest.validation.file_validation import validate_file
from tests.support.releases import execute_sql

ALL_SOURCES = "".join(f'[sources.{name}]\npath = "{name}/*"\n' for name in ("apps", "articles", "installs", "reads"))
READS_HEADER = "user_id,article_id,read_at"


def parse_timestamp(text):
    """Return the epoch microseconds of an ISO 8601 time, which is in UTC unless it has an offset."""
    value = datetime.fromisoformat(text)
    return to_timestamp(value if value.tzinfo else value.replace(tzinfo=ZoneInfo("UTC")))


def write_log_file(project, name, *lines):
    """Write lines of text, or one bytes object, to `name` in the project's directory."""
    path = project.file.path.parent / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(lines[0] if lines and isinstance(lines[0], bytes) else "".join(f"{x}\n" for x in lines).encode())
    return path


def fetch_rows(project, view, columns="*"):
    return sorted((tuple(row) for row in execute_sql(project, f"SELECT {columns} FROM {view}")), key=repr)


def fetch_read_pairs(project):
    return fetch_rows(project, "ntl.reads", "user_id, article_id")


def validate_content(content, name="reads", zone="UTC", limits=None, **source):
    """Run file validation on `content`, without storing it."""
    content = content.encode() if isinstance(content, str) else content
    schema = SourceSchema(name, SourceSettings(path="unused", **source), ZoneInfo(zone), LimitSettings(**limits or {}))
    return validate_file(io.BytesIO(content), len(content), schema, Event())


def get_accepted_rows(validated, *columns):
    return [tuple(row[name] for name in columns) for _, batch in validated.iter_batches() for row in batch.to_pylist()]


def get_rejected_rows(validated):
    rows = validated.get_rejected_rows().to_pylist() if validated.rejected_count else []
    return [(row["line"], row["reason"]) for row in rows]
