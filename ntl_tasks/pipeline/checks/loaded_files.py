"""The checks `files`, `future_reads` and `crawlers`, which only warn. `ntl status` needs them without NumPy."""

from datetime import date

from ntl_tasks.config import Settings
from ntl_tasks.store.db.engine import Transaction
from ntl_tasks.store.monitoring.activity import count_future_reads, fetch_daily_event_counts, fetch_rejected_files
from ntl_tasks.store.monitoring.checks import Check


def check_loaded_files(transaction: Transaction, settings: Settings, day: date) -> list[Check]:
    crawlers_check = _check_crawlers(transaction, settings, day)
    return [check_files(transaction), check_future_reads(transaction, settings), crawlers_check]


def check_files(transaction: Transaction) -> Check:
    if rejected := fetch_rejected_files(transaction):
        others = f" So were {len(rejected) - 1:,} more: see ntl.files." if len(rejected) > 1 else ""
        return Check("files", "warned", f"{rejected[0].file} was rejected: {rejected[0].problem}{others}")
    return Check("files", "passed", "No file was rejected.")


def check_future_reads(transaction: Transaction, settings: Settings) -> Check:
    if not (future := count_future_reads(transaction)):
        return Check("future_reads", "passed", "No read is stamped in the future.")
    newest = future.newest_at.astimezone(settings.timezone).isoformat(timespec="minutes")
    message = f"Reads stamped in the future when they were loaded: {future.read_count:,}, up to {newest}."
    advice = 'If their times have no offset, set sources.reads.timezone, such as "UTC". Otherwise some clocks run fast.'
    return Check("future_reads", "warned", f"{message} {advice}")


def _check_crawlers(transaction: Transaction, settings: Settings, day: date) -> Check:
    limit = f"more than {settings.history.crawler_reads_per_day:,} reads on {day}"
    (counts,) = fetch_daily_event_counts(transaction, settings.timezone, day, day)
    if not counts.crawlers:
        return Check("crawlers", "passed", f"No user has {limit}.")
    message = f"Crawlers, with {limit}, are left out of training: {counts.crawlers:,}"
    return Check("crawlers", "warned", f"{message}, with {counts.crawler_reads:,} reads in all. See ntl.crawlers.")
