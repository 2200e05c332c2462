"""Timestamps as microseconds since the Unix epoch, and calendar days in a time zone. Imports nothing heavy."""

from datetime import UTC, date, datetime, time, timedelta
from zoneinfo import ZoneInfo

HOUR_US = 3_600_000_000
MIN_TIMESTAMP = -(2**62)  # before every timestamp; also marks an unknown time
MAX_TIMESTAMP = 2**62

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def to_timestamp(value: datetime) -> int:
    return (value - _EPOCH) // timedelta(microseconds=1)


def to_datetime(timestamp: int, zone: ZoneInfo | None = None) -> datetime:
    return (_EPOCH + timedelta(microseconds=int(timestamp))).astimezone(zone or UTC)


def to_date(timestamp: int, zone: ZoneInfo) -> date:
    return to_datetime(timestamp, zone).date()


def get_day_start(day: date, zone: ZoneInfo) -> int:
    """Return the first timestamp of `day`, also where a daylight saving change skips or repeats midnight."""
    return to_timestamp(datetime.combine(day, time(), zone))


def get_day_end(day: date, zone: ZoneInfo) -> int:
    return get_day_start(day + timedelta(days=1), zone)


def floor_to_midnight(timestamp: int, zone: ZoneInfo) -> int:
    return get_day_start(to_date(timestamp, zone), zone)


def subtract_days(timestamp: int, days: int, zone: ZoneInfo) -> int:
    """Return the same local time `days` days earlier. The start of a day maps to the start of a day."""
    if timestamp == floor_to_midnight(timestamp, zone):
        return get_day_start(to_date(timestamp, zone) - timedelta(days=days), zone)
    return to_timestamp(to_datetime(timestamp, zone) - timedelta(days=days))


def list_days(first: date, last: date) -> list[date]:
    """Return the days from `first` to `last`, inclusive."""
    return [first + timedelta(days=offset) for offset in range((last - first).days + 1)]


def get_last_finished_day(zone: ZoneInfo) -> date:
    return datetime.now(zone).date() - timedelta(days=1)
