from datetime import UTC, datetime, timedelta, timezone

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ntl_tasks.common.timestamps import to_timestamp
from ntl_tasks.ingest.source_schema import FileRejectedError
from tests.support.log_files import (
    READS_HEADER,
    get_accepted_rows,
    get_rejected_rows,
    parse_timestamp,
    validate_content,
)


def parse_read_times(*times, **source):
    content = READS_HEADER + "".join(f'\nu,a,"{time}"' for time in times)
    validated = validate_content(content, zone="America/New_York", **source)
    timestamps = [read_at for (read_at,) in get_accepted_rows(validated, "read_at")]
    return timestamps, [reason for _, reason in get_rejected_rows(validated)]


TIMESTAMP_FORMS = [
    "2024-03-25T17:04:00Z",
    "2024-03-25 13:04",
    "2024-03-25t17:04:00z",
    "2024-03-25 14:04:00-03",
    "2024-03-25 22:34:00 +0530",
    "2024-03-25T17:04:00.000000000+00:00",
    "2024-03-25 17:04:00,000 UTC",
    "2024-03-25T18:04+01:00[Europe/Paris]",
    "2024-03-25 17:04:00 +0000 UTC",
    "20240325T170400Z",
    "20240325130400",
    "2024/3/25 1:04 PM",
    "25/03/2024 13:04",
    "3/25/2024 1:04:00 p.m.",
    "25.03.2024 13:04",
    "25-Mar-2024 13:04",
    "March 25th, 2024 at 1:04pm",
    "Mon, 25 Mar 2024 17:04:00 GMT",
    "Mon Mar 25 2024 18:04:00 GMT+0100 (Central European Time)",
    "25/Mar/2024:17:04:00 +0000",
]


def test_timestamp_forms_parse_to_the_same_value_alone_and_mixed():
    expected = parse_timestamp("2024-03-25T17:04")
    assert {text: parse_read_times(text) for text in TIMESTAMP_FORMS} == {
        text: ([expected], []) for text in TIMESTAMP_FORMS
    }
    assert parse_read_times(*TIMESTAMP_FORMS) == ([expected] * len(TIMESTAMP_FORMS), [])


@pytest.mark.parametrize(
    ("time_format", "text", "expected"),
    [
        ("epoch_s", "1711386240.25", "2024-03-25T17:04:00.25"),
        ("epoch_ms", "1711386240001", "2024-03-25T17:04:00.001"),
        ("epoch_ms", "2024-03-25T17:04Z", "2024-03-25T17:04"),
        ("%d/%m/%Y %H:%M", "03/04/2017 10:00", "2017-04-03T14:00"),
        ("%m/%d/%y %H:%M:%S.%f%z", "03/04/17 10:00:00.5+0100", "2017-03-04T09:00:00.5"),
        (None, "2024-11-03 01:30", "2024-11-03T05:30"),  # occurs twice
        (None, "2024-03-10 02:30", "2024-03-10T07:30"),  # never occurs
    ],
)
def test_timestamp_is_parsed_with_its_format_and_zone(time_format, text, expected):
    assert parse_read_times(text, time_format=time_format) == ([parse_timestamp(expected)], [])


@pytest.mark.parametrize(
    ("time_format", "text", "reason"),
    [
        (None, "2024-02-30", "is not a time"),
        (None, "2024-03-25 25:00", "is not a time"),
        (None, "2024-03-25 10:00 CST", "is not a time"),  # the name of several zones
        (None, "25 March", "is not a time"),
        (None, "1st of 2024", "is not a time"),
        (None, "10:00", "is not a time"),
        (None, "today", "is not a time"),
        (None, "today 10:00", "is not a time"),
        (None, "Jan 1 0000", "is not a time"),
        (None, "1" * 98 + ".5", "is not a time"),
        (None, "9999-12-31", "is after 2099-12-31"),
        (None, "0001-01-01", "is before 1980-01-01"),
        ("epoch_ms", "1711386240", "is before 1980-01-01"),
        ("epoch_s", "9" * 30, "is after 2099-12-31"),
        ("epoch_ms", "1.71139E+12", "does not fit time_format"),
        ("%d/%m/%Y", "03/25/2024", "does not fit time_format"),
        ("%d/%m/%Y", "now", "does not fit time_format"),
    ],
)
def test_invalid_timestamp_is_rejected(time_format, text, reason):
    times, [actual] = parse_read_times(text, time_format=time_format)
    assert times == []
    assert reason in actual


@pytest.mark.parametrize(
    ("times", "message"),
    [
        (["13/04/2017 10:00", "03/04/2017 10:00"], '03/04/2017.*`time_format`, such as "%d/%m/%Y %H:%M"'),
        (["25/03/24"], '"%d/%m/%y" or "%m/%d/%y"'),
        (["1711386240"], '`time_format` to "epoch_s" or "epoch_ms"'),
    ],
)
def test_ambiguous_form_rejects_the_file_if_frequent_else_its_row(times, message):
    with pytest.raises(FileRejectedError, match=message):
        parse_read_times(*times)
    for valid_text in ("2024-03-01", "2024-03-01T10:00Z"):
        actual, reasons = parse_read_times(valid_text, valid_text, times[-1])
        assert (len(actual), len(reasons)) == (2, 1)


def test_far_future_withdrawal_is_null():
    validated = validate_content("article_id,category,withdrawn_at\na,x,9999-12-31\nb,x,NULL\nc,x,infinity", "articles")
    assert get_accepted_rows(validated, "withdrawn_at") == [(None,)] * 3


@given(st.integers(10**15, 4 * 10**15), st.integers(-48, 56), st.booleans())
def test_iso_timestamp_round_trips_with_or_without_an_invalid_row(microseconds, quarters, has_invalid_row):
    value = datetime.fromtimestamp(0, UTC) + timedelta(microseconds=microseconds)
    text = value.astimezone(timezone(timedelta(minutes=15 * quarters))).isoformat()
    assert parse_read_times(text, *["bad"] * has_invalid_row)[0] == [to_timestamp(value)]
