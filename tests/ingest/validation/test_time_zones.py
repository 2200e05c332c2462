"""The zone in which a time without an offset is read."""

import io
from datetime import datetime

import pyarrow as pa
import pyarrow.parquet
import pytest

from tests.support.log_files import READS_HEADER, get_accepted_rows, parse_timestamp, validate_content

NOON_UTC = parse_timestamp("2024-07-09T12:00")
NAIVE_NOON = pa.array([datetime.fromisoformat("2024-07-09T12:00")])


def encode_read(read_at, **options):
    content = io.BytesIO()
    table = pa.table({"user_id": ["u"], "article_id": ["a"], "read_at": read_at})
    pyarrow.parquet.write_table(table, content, **options)
    return content.getvalue()


def read_time(content, **source):
    [(read_at,)] = get_accepted_rows(validate_content(content, zone="Asia/Tokyo", **source), "read_at")
    return read_at


@pytest.mark.parametrize("store_schema", [True, False])
def test_int96_timestamp_is_utc(store_schema):
    options = {"use_deprecated_int96_timestamps": True, "store_schema": store_schema}
    assert read_time(encode_read(NAIVE_NOON, **options)) == NOON_UTC
    nested = encode_read(pa.StructArray.from_arrays([NAIVE_NOON], ["sent"]), **options)
    assert read_time(nested, columns={"read_at": "read_at.sent"}) == NOON_UTC


@pytest.mark.parametrize(
    ("time_format", "text"),
    [
        ("%Y-%m-%dT%H:%M:%SZ", "2024-07-09T12:00:00Z"),
        ("%Y-%m-%dT%H:%M:%S.%fZ", "2024-07-09T12:00:00.000Z"),
        ("%d/%m/%Y %H:%M UTC", "09/07/2024 12:00 UTC"),
        ("%d/%m/%Y %H:%M (GMT)", "09/07/2024 12:00 (GMT)"),
        ("UTC %d/%m/%Y %H:%M", "UTC 09/07/2024 12:00"),
        ("%d/%m/%Y %H:%M:%S+00:00", "09/07/2024 12:00:00+00:00"),
        ("%d/%m/%Y %H:%M -0330", "09/07/2024 08:30 -0330"),
        ("%d/%m/%Y %H:%M GMT+2", "09/07/2024 14:00 GMT+2"),
        ("%d/%m/%Y %H:%M GMT%z", "09/07/2024 14:00 GMT+0200"),
        ("%d/%m/%Y %H:%M %Z", "09/07/2024 12:00 UTC"),
        ("%d.%m.%Y Zeit %H:%M", "09.07.2024 Zeit 21:00"),
        ("%Y-%m-%d-%H-%M-00", "2024-07-09-21-00-00"),
    ],
)
def test_literal_zone_in_time_format_sets_the_offset(time_format, text):
    assert read_time(f"{READS_HEADER}\nu,a,{text}", time_format=time_format) == NOON_UTC


@pytest.mark.parametrize(
    ("content", "time_format"),
    [
        (f"{READS_HEADER}\nu,a,2024-07-09 12:00:00", None),
        (f"{READS_HEADER}\nu,a,9 Jul 2024 12:00", None),
        (f"{READS_HEADER}\nu,a,09/07/2024 12:00", "%d/%m/%Y %H:%M"),
        (f"{READS_HEADER}\nu,a,2024-07-09T14:00+02:00", None),
        (encode_read(NAIVE_NOON), None),
    ],
    ids=["iso", "words", "pattern", "offset", "parquet"],
)
def test_source_timezone_applies_to_times_without_an_offset(content, time_format):
    assert read_time(content, time_format=time_format, timezone="UTC") == NOON_UTC
