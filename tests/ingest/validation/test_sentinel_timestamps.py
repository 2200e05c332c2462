"""Zero times, and a `withdrawn_at` that cannot be read."""

import io
from datetime import date

import pyarrow as pa
import pyarrow.parquet
import pytest

from ntl_tasks.ingest.source_schema import FileRejectedError
from ntl_tasks.pipeline.load import load_sources
from tests.support.log_files import (
    READS_HEADER,
    fetch_rows,
    get_accepted_rows,
    get_rejected_rows,
    parse_timestamp,
    validate_content,
    write_log_file,
)

ZERO_TIMES = [
    ("1970-01-01 00:00:00", None),
    ("1970-01-01T00:00:00.000Z", None),
    ("1970-01-01 00:00:01", None),
    ("1969-12-31T21:00:00-03:00", None),
    ("0001-01-01T00:00:00Z", None),
    ("0000-12-31T19:03:58-04:56", None),
    ("1/1/0001 12:00:00 AM", None),
    ("0000-00-00 00:00:00.000000", None),
    ("0000-00-00T00:00:00Z", None),
    ("-0001-11-30 00:00:00", None),
    ("1900-01-01 00:00:00.000", None),
    ("0", None),
    ("0", "epoch_ms"),
    ("0.0", "epoch_s"),
    ("-62135596800", "epoch_s"),
    ("01/01/1970 01:00", "%d/%m/%Y %H:%M"),
    ("01/01/0001 00:00", "%d/%m/%Y %H:%M"),
    ("00/00/0000 00:00", "%d/%m/%Y %H:%M"),
]


def read_withdrawal_times(values, **options):
    content = "article_id,category,withdrawn_at" + "".join(f"\na{n},x,{value}" for n, value in enumerate(values))
    validated = validate_content(content, "articles", **options)
    assert get_rejected_rows(validated) == []
    return [withdrawn_at for (withdrawn_at,) in get_accepted_rows(validated, "withdrawn_at")]


@pytest.mark.parametrize("zone", ["Pacific/Kiritimati", "America/Los_Angeles"])
def test_zero_time_is_missing_in_every_optional_column(zone):
    columns = ["published_at", "withdrawn_at", "updated_at"]
    for text, time_format in ZERO_TIMES:
        content = f"article_id,category,{','.join(columns)}\na,x,{text},{text},{text}"
        validated = validate_content(content, "articles", zone, time_format=time_format)
        assert get_accepted_rows(validated, *columns) == [(None, None, None)], text


def test_zero_time_withdraws_nothing_when_earliest_day_is_lowered():
    assert read_withdrawal_times(["1970-01-01"], limits={"earliest_day": date(1900, 1, 1)}) == [None]


def test_zero_time_is_rejected_where_a_time_is_required():
    assert [line for line, _ in get_rejected_rows(validate_content(f"{READS_HEADER}\nu,a,1970-01-01\nu,a,0"))] == [2, 3]


@pytest.mark.parametrize(
    "column",
    [
        pa.array([0], pa.timestamp("ns")),
        pa.array([-62135596800000], pa.timestamp("ms", "UTC")),
        pa.array([date(1, 1, 1)]),
        pa.array([0]),
        pa.array([False]),
    ],
    ids=lambda column: str(column.type),
)
def test_typed_parquet_zero_is_not_a_withdrawal(column):
    content = io.BytesIO()
    pyarrow.parquet.write_table(pa.table({"article_id": ["a"], "category": ["x"], "withdrawn_at": column}), content)
    assert get_accepted_rows(validate_content(content.getvalue(), "articles", "Asia/Tokyo"), "withdrawn_at") == [
        (None,)
    ]


@pytest.mark.parametrize("time_format", [None, "epoch_s", "%m/%d/%Y"])
def test_false_and_far_future_values_are_not_withdrawals(time_format):
    values = ["false", "FALSE", "no", "never", "-1", "31/12/9999", "9999-99-99", "253402300799", "+292278994-08-17"]
    assert read_withdrawal_times(values, time_format=time_format) == [None] * len(values)


@pytest.mark.parametrize(
    ("text", "time_format"),
    [
        *((text, None) for text in ("yesterday", "2024-02-30", "03/04/2024", "1711386240", "true")),
        ("1711386240", "epoch_ms"),
        ("1", "epoch_s"),
    ],
)
def test_unreadable_time_withdraws_from_updated_at_else_published_at_else_earliest_day(text, time_format, caplog):
    rows = [f"a,x,2024-03-01,2024-03-02,{text}", f"b,x,2024-03-01,,{text}", f"c,x,,,{text}", "d,x,,,"]
    content = "\n".join(["article_id,category,published_at,updated_at,withdrawn_at", *rows])
    expected = [
        (parse_timestamp("2024-03-02"),),
        (parse_timestamp("2024-03-01"),),
        (parse_timestamp("1980-01-01"),),
        (None,),
    ]
    assert get_accepted_rows(validate_content(content, "articles", time_format=time_format), "withdrawn_at") == expected
    assert "in 3 of 4 rows, the first on line 2. Those articles count as withdrawn" in caplog.text


@pytest.mark.parametrize("values", [["active"] * 4, ["03/04/2031"] * 11 + [""] * 50])
def test_column_of_unreadable_times_is_rejected_with_the_cause(values):
    with pytest.raises(FileRejectedError, match=r"withdrawn_at .* would withdraw.*`time_format`.*`null_values`"):
        read_withdrawal_times(values)


def test_null_values_setting_applies_to_withdrawn_at():
    assert read_withdrawal_times(["active"] * 4, null_values=["active"]) == [None] * 4


def test_load_replaces_the_live_row_with_a_withdrawal_whose_time_is_unreadable(create_project, tmp_path):
    project = create_project(tmp_path, '[sources.articles]\npath = "articles/"')
    header = "article_id,category,updated_at,withdrawn_at"
    write_log_file(project, "articles/1.csv", header, "a,x,2024-03-01,", "b,x,2024-03-01,")
    write_log_file(project, "articles/2.csv", header, "a,x,2024-03-02,this morning")
    load_sources(project)
    assert fetch_rows(project, "ntl.articles", "article_id, withdrawn_at IS NOT NULL") == [("a", True), ("b", False)]
