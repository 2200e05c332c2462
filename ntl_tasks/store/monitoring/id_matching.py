"""Join coverage between the sources: reads to the article catalog, and installs to readers and genres."""

from typing import NamedTuple
from zoneinfo import ZoneInfo

import numpy as np

from ntl_tasks.common.timestamps import MAX_TIMESTAMP, list_days, to_date
from ntl_tasks.store.db.copy import decode_integers, fetch_raw_rows
from ntl_tasks.store.db.engine import Transaction
from ntl_tasks.store.events.event_types import APPS, INSTALLS, READS, TOTALS
from ntl_tasks.store.events.id_dictionary import fetch_external_ids, fetch_key_count
from ntl_tasks.store.events.partitions import scan_segments
from ntl_tasks.store.events.records import NULL_KEY, EventRecords
from ntl_tasks.store.events.statistics import fetch_first_read_times

_SAMPLE_SIZE = 3


class MatchCounts(NamedTuple):
    total_count: int
    unmatched_count: int
    unmatched_ids: list[str]  # a sample: the most frequent article or app ids

    @property
    def unmatched_share(self) -> float:
        return self.unmatched_count / max(self.total_count, 1)


class InstallMatches(NamedTuple):
    installer_count: int
    reader_count: int
    shared_user_count: int  # users with both an install and a read
    genres: MatchCounts  # an unmatched install has no genre, in its own row or in the app catalog


def match_reads(transaction: Transaction, zone: ZoneInfo, since: int, until: int) -> MatchCounts:
    """Match the reads of [since, until) to the article catalog. Crawlers' reads are excluded."""
    days = list_days(to_date(since, zone), to_date(until - 1, zone))
    crawlers = [row.user_key for row in transaction.fetch_all("id_matching.crawler_keys", days=days)]
    read_counts = np.zeros(fetch_key_count(transaction, "article"), np.int64)

    def count_reads(reads: EventRecords) -> None:
        is_counted = reads.mark_time_range(since, until) & ~np.isin(reads.entity_key, crawlers)
        np.add.at(read_counts, reads.item_key[is_counted], 1)

    scan_segments(transaction, READS, count_reads, since=since, until=until)
    total_count = int(read_counts.sum())
    read_counts[_read_catalog(transaction)[0]] = 0
    return _summarize_matches(transaction, "article", total_count, read_counts)


def match_installs(transaction: Transaction, reads_since: int, until: int) -> InstallMatches | None:
    """Match the installs before `until` to genres, and to the readers of [reads_since, until), if there are any."""
    is_installer, is_reader = np.zeros((2, fetch_key_count(transaction, "user")), bool)
    unmatched_counts = np.zeros(fetch_key_count(transaction, "app"), np.int64)

    def mark_installers(records: EventRecords) -> None:
        is_installer[records.entity_key[records.timestamp < until]] = True

    def count_installs(installs: EventRecords) -> int:
        mark_installers(installs)
        is_known = installs.timestamp < until
        np.add.at(unmatched_counts, installs.item_key[is_known & (installs.value == NULL_KEY)], 1)
        return int(is_known.sum())

    def mark_readers(reads: EventRecords) -> None:
        is_reader[reads.entity_key[reads.mark_time_range(reads_since, until)]] = True

    install_count = sum(scan_segments(transaction, INSTALLS, count_installs))
    scan_segments(transaction, TOTALS, mark_installers)
    if not is_installer.any():
        return None
    scan_segments(transaction, APPS, lambda apps: unmatched_counts.put(apps.entity_key, 0))
    scan_segments(transaction, READS, mark_readers, since=reads_since, until=until)
    genres = _summarize_matches(transaction, "app", install_count, unmatched_counts)
    return InstallMatches(int(is_installer.sum()), int(is_reader.sum()), int((is_installer & is_reader).sum()), genres)


def sample_catalog_ids(transaction: Transaction) -> list[str]:
    return [row.external_id for row in transaction.fetch_all("id_matching.newest_article_ids", limit=_SAMPLE_SIZE)]


def read_publication_times(transaction: Transaction) -> np.ndarray:
    """Return each catalog article's `published_at`, else its first read, else MAX_TIMESTAMP, in ascending order."""
    keys, published_at = _read_catalog(transaction)
    is_undated = published_at == MAX_TIMESTAMP
    published_at[is_undated] = fetch_first_read_times(transaction, keys[is_undated])
    return np.sort(published_at)


def _read_catalog(transaction: Transaction) -> tuple[np.ndarray, np.ndarray]:
    """Return the key of each catalog article, and its `published_at` or MAX_TIMESTAMP."""
    [(keys, published_at)] = fetch_raw_rows(transaction, "id_matching.articles")
    return decode_integers(keys, 4), decode_integers(published_at, 8)


def _summarize_matches(transaction: Transaction, kind: str, total_count: int, unmatched: np.ndarray) -> MatchCounts:
    """`unmatched` has the number of unmatched events by key."""
    keys = np.flatnonzero(unmatched)
    most_frequent = keys[np.argsort(-unmatched[keys], kind="stable")[:_SAMPLE_SIZE]]
    ids = fetch_external_ids(transaction, kind, np.sort(most_frequent)).to_pylist()
    return MatchCounts(total_count, int(unmatched.sum()), sorted(ids))
