"""The checks `arrival` and `volume`, which compare a day's reads with those of the week before."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from statistics import median

from ntl_tasks.common.timestamps import HOUR_US, get_day_end, get_day_start
from ntl_tasks.config import Settings
from ntl_tasks.config.settings import CheckSettings
from ntl_tasks.pipeline.checks.enforcement import is_below_threshold
from ntl_tasks.store.db.engine import Transaction
from ntl_tasks.store.monitoring.activity import ReadCount, fetch_daily_event_counts, fetch_read_counts
from ntl_tasks.store.monitoring.checks import Check, Outcome

_MIN_BASELINE_DAYS = 3
_SMALL_SITE_READS = 20  # per day; below it, a day without a read can be random
_BUSY_SITE_READS = 1000  # per day; above it, the time of a day's last read is stable
_MIN_PEAK_READS = 100  # a tenfold rise from fewer reads is not an anomaly


@dataclass(frozen=True)
class DailyInputStatistics:
    day: date
    read_count: int  # these three counts exclude crawlers
    earlier_read_counts: dict[date, int]  # of the week before, without the days that have none
    expected_read_count: float  # their median, or the same weekday's count if that is lower
    has_reads: bool  # these two flags include crawlers, and need more reads than clock skew explains
    has_later_reads: bool
    has_other_events: bool  # articles or installs
    ends_early: bool  # the reads stop much earlier in the day than on any day of the week before

    @property
    def is_complete(self) -> bool:
        return self.has_reads and not self.ends_early

    @property
    def has_arrived(self) -> bool:
        return self.has_later_reads or self.is_complete


def fetch_input_statistics(transaction: Transaction, settings: Settings, day: date) -> DailyInputStatistics:
    zone, week = settings.timezone, timedelta(weeks=1)
    *earlier, current = fetch_daily_event_counts(transaction, zone, day - week, day)
    earlier_counts = {item.day: item.reads - item.crawler_reads for item in earlier if item.reads > item.crawler_reads}
    read_count, median_count = current.reads - current.crawler_reads, median(earlier_counts.values() or [0])
    expected_count = min(median_count, earlier_counts.get(day - week, median_count))
    # A read over a week later is no evidence that the reads of `day` have arrived.
    read_counts = fetch_read_counts(transaction, get_day_start(day - week, zone), get_day_end(day + week, zone))
    later_count = sum(row.event_count for row in read_counts if row.starts_at >= get_day_end(day, zone))
    is_busy = len(earlier_counts) >= _MIN_BASELINE_DAYS and median_count >= _BUSY_SITE_READS
    is_short = is_below_threshold(read_count, expected_count, settings.checks.min_volume)
    spans = [(get_day_start(item, zone), get_day_end(item, zone)) for item in (*earlier_counts, day)]
    outlier_count = _estimate_outlier_count(expected_count)
    return DailyInputStatistics(
        day=day,
        read_count=read_count,
        earlier_read_counts=earlier_counts,
        expected_read_count=expected_count,
        has_reads=current.reads > outlier_count,
        has_later_reads=later_count > outlier_count,
        has_other_events=current.articles + current.installs > 0,
        ends_early=(is_busy or is_short) and _detect_early_end(read_counts, spans, current.reads),
    )


def _estimate_outlier_count(daily_read_count: float) -> int:
    """Return how many of a day's reads may carry a wrong time: 10 or 0.1%, whichever is more, but at most 5%."""
    return int(min(max(10, daily_read_count / 1000), daily_read_count / 20))


def _detect_early_end(read_counts: Sequence[ReadCount], spans: Sequence[tuple[int, int]], read_count: int) -> bool:
    """Return whether the `read_count` reads of the last span stop much earlier than those of every other span."""
    random_gap = 5 * 24 * HOUR_US // max(read_count, 1)  # five mean intervals between reads
    # Without the outliers the gap varies more from day to day, hence the wider margin.
    for ignores_outliers, margin in ((False, HOUR_US // 2), (True, 2 * HOUR_US)):
        *earlier_gaps, gap = (_measure_final_gap(read_counts, *span, ignores_outliers) for span in spans)
        if gap > 3 * max(earlier_gaps) + max(margin, random_gap):
            return True
    return False


def _measure_final_gap(read_counts: Sequence[ReadCount], start: int, end: int, ignores_outliers: bool) -> int:
    """Return the time from the last read of [start, end) to `end`."""
    read_counts = [row for row in read_counts if start <= row.starts_at < end]
    ignored_count = _estimate_outlier_count(sum(row.event_count for row in read_counts)) if ignores_outliers else 0
    for row in reversed(read_counts):
        if (ignored_count := ignored_count - row.event_count) < 0:
            return end - row.newest_at
    return end - start


def check_arrival(statistics: DailyInputStatistics) -> Check:
    day, read_count = statistics.day, statistics.read_count
    if statistics.has_arrived:
        return Check("arrival", "passed", f"The reads of {day} have arrived.")
    if statistics.has_reads:
        message = f"The reads of {day} stop earlier in the day than usual. If more arrive, run the day again."
        return Check("arrival", "warned", message)
    if statistics.has_other_events and 0 < statistics.expected_read_count < _SMALL_SITE_READS:
        return Check("arrival", "warned", f"There is no read on {day}, which on a site this small may be random.")
    message = f"No reads of {day} have arrived{f', except {read_count:,} outliers' if read_count else ''}."
    advice = "Check that the export ran and that sources.reads.path matches its files, then run again."
    return Check("arrival", "failed", f"{message} {advice}", cause="missing_reads", severity=1 / (read_count + 1))


def check_volume(statistics: DailyInputStatistics, limits: CheckSettings, *, is_finished: bool = True) -> Check:
    """A day that is not finished can have too many reads, but not too few."""
    if is_finished and check_arrival(statistics).outcome == "failed":
        return Check("volume", "warned", "There are no reads to count.")
    read_count, expected_count = statistics.read_count, statistics.expected_read_count
    day_count, peak = len(statistics.earlier_read_counts), max(statistics.earlier_read_counts.values(), default=0)
    message = f"{statistics.day} has {read_count:,} reads{'' if is_finished else ' so far'}"
    if is_finished and is_below_threshold(read_count, expected_count, limits.min_volume):
        message += f", where {expected_count:,.0f} is usual. Look for missing or rejected files, then run again."
        outcome: Outcome = "failed" if day_count > 1 or not read_count else "warned"
        return Check("volume", outcome, message, cause="missing_reads", severity=1 / (read_count + 1))
    if day_count and read_count > limits.max_volume * max(peak, _MIN_PEAK_READS):
        message += f", and no day of the week before had more than {peak:,}."
        advice = "If a file was bad, remove its rows with `ntl unload FILE`, then run again."
        outcome = "failed" if day_count >= _MIN_BASELINE_DAYS else "warned"
        return Check("volume", outcome, f"{message} {advice}", cause="flood", severity=read_count)
    return Check("volume", "passed", f"{message}.")
