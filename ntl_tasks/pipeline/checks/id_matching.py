"""The checks `unmatched_reads` and `unmatched_installs`: referential integrity between the sources."""

from collections.abc import Sequence
from datetime import date

from ntl_tasks.common.timestamps import get_day_end, get_day_start, subtract_days
from ntl_tasks.config import Settings
from ntl_tasks.store.db.engine import Transaction
from ntl_tasks.store.monitoring.checks import Check, Outcome
from ntl_tasks.store.monitoring.id_matching import MatchCounts, match_installs, match_reads, sample_catalog_ids

# Real logs have a few percent of reads of articles that the catalog lacks, and more on some days.
_WARNING_TO_FAILURE_RATIO = 0.4
_MIN_SHARED_USER_SHARE = 0.01  # of the installers or the readers, whichever are fewer
_MAX_GENRELESS_SHARE = 0.5
_MIN_SIGNIFICANT_COUNT = 4  # of unmatched reads
_MAX_ID_LENGTH = 60


def classify_read_matches(matches: MatchCounts, settings: Settings) -> Outcome:
    max_share = settings.checks.max_unmatched_share
    is_significant = matches.unmatched_count >= _MIN_SIGNIFICANT_COUNT
    if matches.unmatched_share > max_share:
        return "failed" if is_significant else "warned"
    return "warned" if is_significant and matches.unmatched_share > _WARNING_TO_FAILURE_RATIO * max_share else "passed"


def check_unmatched_reads(transaction: Transaction, settings: Settings, day: date, until: int | None = None) -> Check:
    """Check the share of the reads of `day`, before `until` if given, whose article is not in the catalog."""
    start, end = get_day_start(day, settings.timezone), get_day_end(day, settings.timezone)
    matches = match_reads(transaction, settings.timezone, start, end if until is None else until)
    if not matches.unmatched_count:
        return Check("unmatched_reads", "passed", f"No read of {day} is of an article that the catalog lacks.")
    outcome = classify_read_matches(matches, settings)
    message = (
        f"{matches.unmatched_share:.1%} of the {matches.total_count:,} reads of {day} are unmatched: the catalog "
        f"lacks their article_id, such as {format_ids(matches.unmatched_ids)}."
    )
    if outcome != "passed":
        if catalog_ids := sample_catalog_ids(transaction):
            message += f" It has ids such as {format_ids(catalog_ids)}. Make both sources use the same ids, or look"
        else:
            message += " It is empty. Look"
        message += " for a missing or rejected file of articles."
    return Check("unmatched_reads", outcome, message)


def check_unmatched_installs(transaction: Transaction, settings: Settings, day: date) -> list[Check]:
    """Return one check, or none without installs. It never fails: an installer who has not read is a cold user."""
    until, window_days = get_day_end(day, settings.timezone), settings.history.window_days
    matches = match_installs(transaction, subtract_days(until, window_days, settings.timezone), until)
    if matches is None:
        return []
    genres = matches.genres
    message = (
        f"{1 - matches.shared_user_count / matches.installer_count:.1%} of the {matches.installer_count:,} users "
        f"with installs are unmatched: they have no read in the {window_days} days up to {day}."
    )
    min_shared_count = _MIN_SHARED_USER_SHARE * min(matches.installer_count, matches.reader_count)
    if has_disjoint_users := matches.shared_user_count < min_shared_count:
        message += " Make sources.installs and sources.reads use the same user_id, or installs cannot inform any list."
    if genres.unmatched_count:
        message += (
            f" {genres.unmatched_share:.1%} of the {genres.total_count:,} installs have no genre: sources.apps lacks "
            f"their app_id, such as {format_ids(genres.unmatched_ids)}."
        )
    is_suspect = has_disjoint_users or genres.unmatched_share > _MAX_GENRELESS_SHARE
    return [Check("unmatched_installs", "warned" if is_suspect else "passed", message)]


def format_ids(ids: Sequence[str]) -> str:
    return ", ".join(repr(value[:_MAX_ID_LENGTH]) for value in ids)
