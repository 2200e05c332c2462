"""Timestamp parsing: ISO 8601, epoch numbers, strptime patterns and free-form text."""

import re
from contextlib import suppress
from functools import lru_cache
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ntl_tasks.common.timestamps import HOUR_US, MAX_TIMESTAMP, to_datetime, to_timestamp
from ntl_tasks.config.sources import EPOCH_UNITS
from ntl_tasks.ingest.source_schema import FileRejectedError

_NAIVE, _UTC = pa.timestamp("us"), pa.timestamp("us", "UTC")
_MAX_LOOKUP_US = 10**16  # from 1970: beyond any plausible date, and within the range of datetime
# A spreadsheet's 1.50691E+12 has lost the time of day, so it is not accepted as an epoch number.
_EPOCH_NUMBER = r"^-?\d{1,19}(\.\d+)?$|^\d\.\d{9,}[eE]\+?\d\d?$"
_ISO_NAIVE = r"(19|20)\d\d-(0\d|1[0-2])-[0-3]\d[T ]([01]\d|2[0-3]):[0-5]\d(:[0-5]\d(\.\d{1,9})?)?"
# Splits off the date, which pandas parses. On whole values, its format="mixed" is 10 times slower, inverts the sign of
# GMT+0100, and invents a missing year or date.
_FREE_FORM = re.compile(
    r"""(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,?\s+)?
    (?P<date>.+?)
    (?:(?:[T_:]|,?\s+(?:at\s+)?)
       (?P<hour>\d\d?)(?::(?P<minute>\d\d)(?::(?P<second>\d\d)(?:[.,](?P<fraction>\d+))?)?|(?=\s*[ap]\.?m))
       \s*(?:(?P<meridiem>[ap])\.?m\.?)?
       \s*(?P<utc>z|utc|gmt)?\s*(?:(?P<sign>[-+−])(?P<hours>\d\d?)(?::?(?P<minutes>\d\d))?)?
       (?:\s*(?(sign)(?:\[[\w/+-]+\]|\([\w\s]+\)|[a-z]{3,5})|\[utc\]))?
    )?""",
    re.IGNORECASE | re.VERBOSE,
)
_DATE_FORMATS = ("%Y %m %d", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%Y %b %d")
_NUMERIC_DATE = re.compile(r"(\d\d?)([-/.]) ?(\d\d?)\2 ?(\d{4}|\d\d)")

# Literal text of a strptime pattern that fixes the offset: Z, UTC, GMT, GMT+1, or +00:00 after the time of day.
_LITERAL_UTC = re.compile(r"(?<![a-z])(?:z|utc|gmt)(?![a-z])", re.IGNORECASE)
_LITERAL_OFFSET = re.compile(
    r"(?:utc|gmt|%[SfpXT](?:[.,]\d+)?|:(?:%M|00))\s*([-+])(\d\d?)(?::?(\d\d))?(?![\d-])", re.IGNORECASE
)

_INVALID = "is not a time"
_AMBIGUOUS_DATE = "could have its day or its month first"
_UNKNOWN_UNIT = "is a number of no stated unit"


def parse_timestamps(
    column: pa.Array, time_format: str | None, zone: ZoneInfo, label: str | None
) -> tuple[pa.Array, dict[str, np.ndarray]]:
    """Return epoch microseconds, null where parsing fails, and a row mask for each rejection reason.

    Raises a FileRejectedError that names the column as `label` if most of it is ambiguous, unless `label` is None.
    """
    if not pa.types.is_string(column.type):
        return _to_epoch_us(column, zone), {}
    if time_format is None:
        timestamps = _parse_iso(column, zone)
    elif time_format in EPOCH_UNITS:
        timestamps = _parse_epoch(column, EPOCH_UNITS[time_format])
    else:
        timestamps = _parse_pattern(column, time_format, zone)
    if timestamps.null_count == column.null_count:
        return timestamps, {}
    unparsed = pc.if_else(timestamps.is_null(), column, None).dictionary_encode()
    texts, indices = unparsed.dictionary.to_pylist(), unparsed.indices.fill_null(-1).to_numpy()
    parsed, reasons = _parse_free_form(texts, zone)
    is_numeric_date = np.array([bool(_NUMERIC_DATE.match(text)) for text in texts])
    if time_format is not None:  # a value may be ISO 8601 instead, but only the format decides a numeric date
        reasons = np.where((reasons != "") | is_numeric_date, f"does not fit time_format {time_format}", "")
    elif label:
        shares = np.bincount(indices[indices >= 0]) / (len(column) - column.null_count)
        _check_ambiguity(texts, reasons, shares, is_numeric_date, label)
    errors = {reason: np.append(reasons == reason, False)[indices] for reason in sorted({*reasons.tolist()} - {""})}
    return pc.coalesce(timestamps, pc.if_else(reasons == "", parsed, None).take(unparsed.indices)), errors


def _to_epoch_us(times: pa.Array, zone: ZoneInfo) -> pa.Array:
    """Convert Arrow timestamps or dates. An ambiguous or skipped local time takes the offset before the transition."""
    if getattr(times.type, "tz", None):
        return times.cast(_UTC, safe=False).cast(pa.int64())
    # Uses zoneinfo, since Arrow's zone database comes from the machine and could disagree with the rest of ntl.
    local_us = times.cast(_NAIVE, safe=False).cast(pa.int64())
    quarters = pc.divide(local_us, HOUR_US // 4).dictionary_encode()
    offsets = pa.array([_get_utc_offset(quarter, zone) for quarter in quarters.dictionary.to_pylist()], pa.int64())
    return pc.subtract(local_us, offsets.take(quarters.indices))


@lru_cache(maxsize=1 << 16)
def _get_utc_offset(quarter_hour: int, zone: ZoneInfo) -> int:
    local_us = max(-_MAX_LOOKUP_US, min(quarter_hour * HOUR_US // 4, _MAX_LOOKUP_US))
    return local_us - to_timestamp(to_datetime(local_us).replace(tzinfo=zone))


def _parse_iso(column: pa.Array, zone: ZoneInfo) -> pa.Array:
    """The fast path. Arrow casts a whole column or fails, so values of other forms are first set to null."""
    for dtype in (_UTC, _NAIVE):
        with suppress(pa.ArrowInvalid):
            column[:20].cast(dtype)  # a cast that fails is slow
            return _to_epoch_us(column.cast(dtype), zone)
    column = pc.replace_substring(pc.replace_substring(column, " UTC", "Z"), "/", "-")
    timestamps = pa.nulls(len(column), pa.int64())
    for offset, dtype in ((r"(Z|[-+](0\d|1[0-4])(:?[0-5]\d)?)", pa.timestamp("ns", "UTC")), ("", pa.timestamp("ns"))):
        with suppress(pa.ArrowInvalid):
            matching = pc.if_else(pc.match_substring_regex(column, f"^{_ISO_NAIVE}{offset}$"), column, None)
            timestamps = pc.coalesce(timestamps, _to_epoch_us(matching.cast(dtype), zone))
    return timestamps


def _parse_epoch(column: pa.Array, unit_us: int) -> pa.Array:
    if not pc.all(pc.ascii_is_decimal(column)).as_py():
        column = pc.if_else(pc.match_substring_regex(column, _EPOCH_NUMBER), column, None)
    values = column.cast(pa.float64()).to_numpy(zero_copy_only=False)
    is_null, limit = np.isnan(values), MAX_TIMESTAMP / unit_us
    return pa.array(np.rint(np.where(is_null, 0, values).clip(-limit, limit) * unit_us).astype(np.int64), mask=is_null)


def _parse_pattern(column: pa.Array, pattern: str, zone: ZoneInfo) -> pa.Array:
    import pandas  # Arrow's strptime has no %f, and reads 30 February as a day in March

    try:
        parsed = pandas.to_datetime(column.to_pandas(), format=pattern, errors="coerce", utc="%z" in pattern.lower())
    except (ValueError, re.error) as error:
        raise FileRejectedError(f"`time_format` is not a strptime pattern: {error}") from None
    times = pa.array(parsed)
    if times.type.tz or (offset_us := _parse_literal_offset(pattern)) is None:
        timestamps = _to_epoch_us(times, zone)
    else:
        timestamps = pc.subtract(times.cast(_NAIVE, safe=False).cast(pa.int64()), offset_us)
    # Whatever the pattern, pandas reads these two words as the current time.
    return pc.if_else(pc.is_in(column, pa.array(["now", "today"])), None, timestamps)


def _parse_literal_offset(pattern: str) -> int | None:
    """Return the UTC offset in microseconds that the literal text of `pattern` states, if it states one."""
    if match := _LITERAL_OFFSET.search(pattern):
        sign, hours, minutes = match.groups("0")
        return int(f"{sign}1") * (int(hours) * 60 + int(minutes)) * HOUR_US // 60
    return 0 if _LITERAL_UTC.search(re.sub("%.", " ", pattern)) else None


def _check_ambiguity(
    texts: list[str], reasons: np.ndarray, shares: np.ndarray, is_numeric_date: np.ndarray, label: str
) -> None:
    """Reject the file if most rows have an ambiguous form. `shares` is the share of rows of each distinct text."""
    if shares[reasons == _UNKNOWN_UNIT].sum() > 0.5:
        advice = 'Set `time_format` to "epoch_s" or "epoch_ms".'
        raise FileRejectedError(f"{label} holds numbers of no stated unit. {advice}")
    if _AMBIGUOUS_DATE in reasons and shares[is_numeric_date].sum() > 0.5:
        match = _NUMERIC_DATE.search(text := texts[reasons.tolist().index(_AMBIGUOUS_DATE)])
        assert match
        separator, year = match[2], "%Y" if len(match[4]) == 4 else "%y"
        suffix = year + (" " + ":".join(["%H", "%M", "%S"][: text.count(":") + 1]) if ":" in text else "")
        raise FileRejectedError(
            f"{label} has dates such as {match[0]}, whose order of day and month is ambiguous. Set `time_format`, "
            f'such as "%d{separator}%m{separator}{suffix}" or "%m{separator}%d{separator}{suffix}".'
        )


def _parse_free_form(texts: list[str], zone: ZoneInfo) -> tuple[pa.Array, np.ndarray]:
    """Return the epoch microseconds of each text, and its rejection reason, which is "" if it is valid."""
    dates, times, offsets, reasons = zip(*map(_split_timestamp, texts), strict=True)
    encoded, midnights_us = pa.array(dates, pa.string()).dictionary_encode(), pa.nulls(len(dates), pa.int64())
    if any(dates):  # pandas takes a millisecond for each format, however few the values
        parsed = (_parse_pattern(encoded.dictionary, pattern, ZoneInfo("UTC")) for pattern in _DATE_FORMATS)
        midnights_us = pc.coalesce(*parsed).take(encoded.indices)
    local_us = pc.add(midnights_us, pa.array(times, pa.int64()))
    timestamps = pc.subtract(local_us, pa.array(offsets, pa.int64()))
    is_invalid = local_us.is_null().to_numpy(zero_copy_only=False) & (np.array(reasons) == "")
    return pc.coalesce(timestamps, _to_epoch_us(local_us.cast(_NAIVE), zone)), np.where(is_invalid, _INVALID, reasons)


def _split_timestamp(text: str) -> tuple[str, int | None, int | None, str]:
    """Return the normalized date, the time of day and any UTC offset in microseconds, and any ambiguity as a reason."""
    if len(text) >= 100:
        return "", None, None, ""
    if re.fullmatch(r"(19|20)\d{6}(T\d{4}.*|\d{6})?", text):  # ISO 8601 without separators
        text = re.sub(r"^(\d{4})(\d\d)(\d\d)", r"\1-\2-\3", text)
        text = re.sub(r"(?<=^.{10})T?(\d\d)(\d\d)(\d\d)?", lambda m: f"T{m[1]}:{m[2]}:{m[3] or '00'}", text)
    elif re.fullmatch(r"\d{9,}(\.\d+)?", text):
        return "", None, None, _UNKNOWN_UNIT
    if not (match := _FREE_FORM.fullmatch(text)):
        return "", None, None, ""
    if (date_text := _normalize_date(match["date"])) is None:
        return "", None, None, _AMBIGUOUS_DATE
    fields = match.group("hour", "minute", "second", "hours", "minutes")
    hour, minute, second, offset_hours, offset_minutes = [int(field or 0) for field in fields]
    if hour > (12 if match["meridiem"] else 23) or max(minute, offset_minutes) > 59 or second > 60 or offset_hours > 18:
        return "", None, None, ""
    if match["meridiem"]:
        hour = hour % 12 + 12 * (match["meridiem"] in "pP")
    time_us = hour * HOUR_US + (minute * 60 + second) * 1_000_000 + int((match["fraction"] or "")[:6].ljust(6, "0"))
    offset_us = (offset_hours * 60 + offset_minutes) * HOUR_US // 60 * (1 if match["sign"] == "+" else -1)
    return date_text, time_us, offset_us if match["sign"] or match["utc"] else None, ""


@lru_cache(maxsize=1 << 15)
def _normalize_date(text: str) -> str | None:
    """Return a date's fields separated by spaces: "" without a year, None if its day and month could be swapped."""
    if match := _NUMERIC_DATE.fullmatch(text):
        month, day = sorted([int(match[1]), int(match[3])])
        if len(match[4]) == 2 or month < day <= 12:
            return None
        text = f"{match[4]} {month} {day}"
    fields = " ".join(re.findall(r"\d+|[a-z]+", re.sub(r"(?<=\d)(st|nd|rd|th)\b|(?<=sep)t\b", "", text.lower())))
    return fields if re.search(r"\b(?!0000)\d{4}\b", fields) else ""  # pandas would accept the year 0
