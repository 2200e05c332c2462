"""Crawler (bot) detection: users with more than `history.crawler_reads_per_day` distinct reads on a local day."""

from typing import TYPE_CHECKING
from zoneinfo import ZoneInfo

import numpy as np

from ntl_tasks.common.arrays import BoolArray, IntArray
from ntl_tasks.common.timestamps import get_day_start, list_days, to_date

if TYPE_CHECKING:  # the load imports this module, and does not need numba
    from ntl_tasks.data.event_index import EventIndex


def find_crawler_days(groups: IntArray, reads_per_day: int) -> tuple[IntArray, IntArray]:
    """Return the `groups`, which number the (user, day) of each distinct read, that are crawlers, and their sizes."""
    read_counts = np.bincount(groups)
    over_limit = np.flatnonzero(read_counts > reads_per_day)
    return over_limit, read_counts[over_limit]


def find_crawlers(event_index: EventIndex, reads_per_day: int, zone: ZoneInfo) -> BoolArray:
    """Mark the crawlers of the index's window. ntl.crawlers counts whole days, so it would leak later reads."""
    reads, is_crawler = event_index.reads, np.zeros(len(event_index.user_ids), bool)
    for user in np.flatnonzero(np.diff(reads.indptr) > reads_per_day):
        entries = slice(reads.indptr[user], reads.indptr[user + 1])
        times = np.unique(np.stack([reads.timestamps[entries], reads.columns[entries]], axis=1), axis=0)[:, 0]
        if len(times := times[(event_index.since <= times) & (times < event_index.until)]) > reads_per_day:
            days = list_days(to_date(times[0], zone), to_date(times[-1], zone))
            day_indices = np.searchsorted([get_day_start(day, zone) for day in days], times, "right")
            is_crawler[user] = len(find_crawler_days(day_indices, reads_per_day)[0]) > 0
    return is_crawler
