"""JSON Lines and Parquet."""

import gzip
import io
import json
from contextlib import suppress
from datetime import UTC, date, datetime
from decimal import Decimal
from uuid import UUID

import pyarrow as pa
import pyarrow.parquet
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ntl_tasks.ingest.source_schema import FileRejectedError
from tests.support.log_files import get_accepted_rows, get_rejected_rows, parse_timestamp, validate_content

NOON = parse_timestamp("2024-03-01T12:00")
STREAM = [
    {"event": {"type": "open"}, "user": {"id": 7}, "props": {"article": "a"}, "ts": NOON // 1000},
    {"event": {"type": "install"}, "user": {"id": 7}, "props": {"app": "p"}, "ts": NOON // 1000},
    {"event": {"type": "open"}, "user": None, "props": {"article": "b"}, "ts": NOON // 1000},
]
OPENS = {
    "columns": {"user_id": "user.id", "article_id": "props.article", "read_at": "ts"},
    "where": {"event": {"type": ["open", "view"]}},
    "time_format": "epoch_ms",
}


def encode_parquet(table, **options):
    content = io.BytesIO()
    pyarrow.parquet.write_table(table, content, **options)
    return content.getvalue()


def encode_read(**columns):
    return encode_parquet(pa.table({"user_id": ["u"], "article_id": ["a"], "read_at": ["2024-03-01T12:00"]} | columns))


@pytest.mark.parametrize("compress", [bytes, gzip.compress])
@pytest.mark.parametrize(
    "content",
    ["\n".join(map(json.dumps, STREAM)).encode(), encode_parquet(pa.Table.from_pylist(STREAM), row_group_size=2)],
    ids=["json", "parquet"],
)
def test_mixed_stream_is_read_with_where_and_dotted_paths(content, compress):
    validated = validate_content(compress(content), **OPENS)
    assert get_accepted_rows(validated, "user_id", "article_id", "read_at") == [("7", "a", NOON)]
    assert (validated.filtered_count, get_rejected_rows(validated)) == (1, [(3, "user_id (user.id) is missing")])


def test_stream_with_unmapped_fields_is_rejected_with_a_columns_hint():
    with pytest.raises(FileRejectedError, match=r"user_id is missing.*set `columns`"):
        validate_content("\n".join(map(json.dumps, STREAM * 4)))


def test_json_ids_keep_their_digits_and_invalid_lines_are_rejected_alone():
    ids = ["7", '"007"', "7.0", "123456789012345678901234567890", "1e3", "[1]", '"a\\u0000"', '"cut']
    lines = [f'{{"userId": {user_id}, "article_id": "a", "read_at": "2024-03-01"}}' for user_id in ids]
    validated = validate_content("\r\n".join([*lines, "", "5", "[" * 100_000]))
    assert get_accepted_rows(validated, "user_id") == [("7",), ("007",), ("7",), (ids[3],), ("1e3",)]
    assert [line for line, _ in get_rejected_rows(validated)] == [6, 7, 8, 10, 11]


def test_json_array_is_rejected_with_the_cause():
    with pytest.raises(FileRejectedError, match="one JSON array"):
        validate_content(json.dumps(STREAM, indent=2))


@pytest.mark.parametrize(
    ("column", "text"),
    [
        (pa.array([7], pa.uint8()), "7"),
        (pa.array([1e15]), "1000000000000000"),
        (pa.array([Decimal("7.00")]), "7"),
        (pa.array([b"u"]), "u"),
        (pa.array(["u"], pa.large_string()), "u"),
        (pa.array(["u"]).dictionary_encode(), "u"),
        (pa.array([UUID(int=1).bytes], pa.uuid()), str(UUID(int=1))),
    ],
)
def test_parquet_id_of_any_type_equals_its_csv_text(column, text):
    assert get_accepted_rows(validate_content(encode_read(user_id=column)), "user_id") == [(text,)]


@pytest.mark.parametrize("column", [[2.0**60], [float("nan")], [b"\xff"], pa.nulls(1)])
def test_missing_or_inexact_parquet_id_is_rejected(column):
    assert [line for line, _ in get_rejected_rows(validate_content(encode_read(user_id=column)))] == [1]


@pytest.mark.parametrize(
    ("column", "expected"),
    [
        (pa.array([datetime(2024, 3, 1, 12, tzinfo=UTC)], pa.timestamp("ns", "America/Lima")), NOON),
        (pa.array([NOON // 1000], pa.timestamp("ms")), parse_timestamp("2024-03-01T12:00+09:00")),
        (pa.array([date(2024, 3, 1)]), parse_timestamp("2024-03-01T00:00+09:00")),
    ],
)
def test_naive_parquet_timestamp_is_in_the_project_zone(column, expected):
    assert get_accepted_rows(validate_content(encode_read(read_at=column), zone="Asia/Tokyo"), "read_at") == [
        (expected,)
    ]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (encode_read()[:-9], "Parquet container is corrupt"),
        (gzip.compress(encode_read())[:-9], "gzip container is corrupt"),
    ],
    ids=["parquet", "gzip"],
)
def test_truncated_container_is_rejected(content, message):
    with pytest.raises(FileRejectedError, match=message):
        validate_content(content)


def test_empty_parquet_file_is_valid_and_list_column_is_rejected():
    assert (
        validate_content(
            encode_parquet(pyarrow.parquet.read_table(io.BytesIO(encode_read())).slice(0, 0))
        ).accepted_count
        == 0
    )
    with pytest.raises(FileRejectedError, match="user_id"):
        validate_content(encode_read(user_id=[["u"]]))


@given(st.integers(0, len(encode_read()) - 1), st.integers(1, 255))
def test_parquet_file_with_a_corrupt_byte_is_read_or_rejected(index, xor_mask):
    content = bytearray(encode_read())
    content[index] ^= xor_mask
    with suppress(FileRejectedError):
        validated = validate_content(bytes(content))
        assert validated.accepted_count + validated.rejected_count <= 1
