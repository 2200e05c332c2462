"""Daily files of reads and articles with given counts, for the tests of the checks."""

from datetime import UTC, date, datetime, time, timedelta

from ntl_tasks.pipeline.load import load_sources
from tests.support.log_files import READS_HEADER, write_log_file

DAY = date(2024, 3, 9)  # a Saturday, which tests.support.releases.build_daily_spec() ends
ARTICLES = "article_id,category,published_at"


def shift_day(offset):
    return DAY + timedelta(days=offset)


def generate_times(day, count, hours=24):
    start = datetime.combine(day, time(), UTC)
    return [f"{start + timedelta(hours=hours * (index + 0.5) / count):%Y-%m-%dT%H:%M:%S}" for index in range(count)]


def write_reads(project, day, count, article_ids=("a1",), hours=24, suffix=""):
    rows = [
        f"reader-{index}{suffix},{article_ids[index % len(article_ids)]},{read_at}"
        for index, read_at in enumerate(generate_times(day, count, hours))
    ]
    return write_log_file(project, f"reads/{day}{suffix}.csv", READS_HEADER, *rows)


def load_days(project, read_counts, last_day=DAY):
    """Load a catalog of one old article, `a1`, and its reads on consecutive days. A count of 0 writes no file."""
    write_log_file(project, "articles/archive.csv", ARTICLES, "a1,news,2020-01-01")
    for offset, count in enumerate(reversed(read_counts)):
        if count:
            write_reads(project, last_day - timedelta(days=offset), count)
    load_sources(project)
