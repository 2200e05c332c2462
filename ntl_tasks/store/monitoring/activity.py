"""Summaries of the event store, fast at any size and without numeric imports. Date ranges include both ends."""

from datetime import date, datetime
from typing import NamedTuple
from zoneinfo import ZoneInfo

from ntl_tasks.common.timestamps import HOUR_US, get_day_end, get_day_start, list_days
from ntl_tasks.store.db.engine import Transaction


class DailyEventCounts(NamedTuple):
    """Distinct events, by the day of their timestamp."""

    day: date
    reads: int  # including crawler_reads
    installs: int
    articles: int  # whose published_at was supplied
    last_read_at: int | None
    crawlers: int
    crawler_reads: int


class ReadCount(NamedTuple):
    starts_at: int  # of a 15-minute bin
    event_count: int
    newest_at: int


class FutureReads(NamedTuple):
    read_count: int
    newest_at: datetime


class RejectedFile(NamedTuple):
    file: str
    source: str
    problem: str


class DailyLoadCounts(NamedTuple):
    day: date  # of the load
    source: str
    files: int
    accepted: int
    filtered: int
    rejected: int


class DailyRejectionCount(NamedTuple):
    day: date  # of the load
    source: str
    reason: str
    rows: int


class UserRead(NamedTuple):
    article_id: str
    read_at: datetime
    title: str | None
    category: str | None
    subcategory: str | None


def fetch_daily_event_counts(
    transaction: Transaction, zone: ZoneInfo, first: date, last: date
) -> list[DailyEventCounts]:
    days = list_days(first, last)
    starts, ends = [get_day_start(day, zone) for day in days], [get_day_end(day, zone) for day in days]
    rows = transaction.fetch_all("activity.daily_event_counts", days=days, starts=starts, ends=ends)
    return [DailyEventCounts(*row) for row in rows]


def fetch_newest_read_time(transaction: Transaction) -> int | None:
    """Ignores future timestamps and outliers, so that a wrong clock cannot hide stale input."""
    return transaction.fetch_value("activity.newest_read_time")


def fetch_oldest_read_time(transaction: Transaction) -> int | None:
    """Return the start of the first 15-minute bin that has a read."""
    return transaction.fetch_value("activity.oldest_read_time")


def fetch_read_counts(transaction: Transaction, since: int, until: int) -> list[ReadCount]:
    """Return the bins that start in [since, until), ascending, without future reads."""
    return [ReadCount(*row) for row in transaction.fetch_all("activity.read_counts", since=since, until=until)]


def count_future_reads(transaction: Transaction) -> FutureReads | None:
    """Count the reads whose timestamp is after the latest load of reads."""
    return FutureReads(*row) if (row := transaction.fetch_one("activity.future_reads")) else None


def fetch_rejected_files(transaction: Transaction) -> list[RejectedFile]:
    return [RejectedFile(*row) for row in transaction.fetch_all("activity.rejected_files")]


def fetch_daily_load_counts(transaction: Transaction, zone: ZoneInfo, first: date, last: date) -> list[DailyLoadCounts]:
    rows = transaction.fetch_all("activity.daily_load_counts", zone=zone.key, first=first, last=last)
    return [DailyLoadCounts(*row) for row in rows]


def fetch_daily_rejection_counts(
    transaction: Transaction, zone: ZoneInfo, first: date, last: date
) -> list[DailyRejectionCount]:
    rows = transaction.fetch_all("activity.daily_rejection_counts", zone=zone.key, first=first, last=last)
    return [DailyRejectionCount(*row) for row in rows]


def fetch_outdated_days(transaction: Transaction) -> list[date]:
    """Return the days whose stored metrics were computed before some of their events were loaded."""
    return [row.day for row in transaction.fetch_all("activity.outdated_days")]


def fetch_user_reads(transaction: Transaction, user_id: str, since: int, until: int, limit: int = 20) -> list[UserRead]:
    """Return the user's latest read of each article in [since, until), newest first."""
    parameters = {"user_id": user_id, "since": since, "until": until, "limit": limit, "day_us": 24 * HOUR_US}
    return [UserRead(*row) for row in transaction.fetch_all("activity.user_reads", **parameters)]
