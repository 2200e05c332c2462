"""The `prune` step of the `publish` task: delete releases, reads, records and artifacts past their retention."""

import logging
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta

from ntl_tasks.common.timestamps import floor_to_midnight, get_day_end, subtract_days, to_date, to_timestamp
from ntl_tasks.config.settings import RetentionSettings
from ntl_tasks.data.snapshot import get_earliest_required_time
from ntl_tasks.pipeline.context import PipelineContext
from ntl_tasks.store.artifacts import ArtifactStore
from ntl_tasks.store.events.erasure import delete_reads_before, prune_rejected_rows
from ntl_tasks.store.events.versions import fetch_data_version, record_expiry
from ntl_tasks.store.monitoring.checks import prune_run_records
from ntl_tasks.store.releases.lifecycle import Release, delete_expired_releases, fetch_live_release

log = logging.getLogger(__name__)

_MAX_VERSIONS_PER_TIMESTAMP = 2  # the latest, and one to return to if a change of settings went wrong


def select_expired_releases(releases: Sequence[Release], live: Release, retention: RetentionSettings) -> list[Release]:
    """Return those of `releases`, given newest first, that exceed `retention`.

    Each kind has its own limit of distinct `as_of` times, so refreshes, reruns and backfills evict no recent day.
    """
    retained: dict[str, dict[datetime, list[Release]]] = {"daily": {}, "refresh": {}}
    max_counts = {"daily": retention.daily_releases, "refresh": retention.refresh_releases}
    expired = []
    for release in releases:
        versions_by_time = retained[release.kind]
        versions = versions_by_time.setdefault(release.as_of, [])
        if (
            len(versions_by_time) <= max_counts[release.kind]
            and len(versions) < _MAX_VERSIONS_PER_TIMESTAMP
            and not any(release.has_same_inputs(other) for other in versions)
        ):
            versions.append(release)
        elif release.release_id != live.release_id:
            expired.append(release)
    return expired


def prune_expired_data(context: PipelineContext) -> None:
    retention, now = context.settings.retention, datetime.now(UTC)
    if deleted_count := delete_expired_releases(context.database):
        log.info("Old releases pruned: %d", deleted_count)
    _prune_reads(context)
    with context.database.transaction() as transaction:
        prune_rejected_rows(transaction, to_timestamp(now - timedelta(days=retention.rejected_rows_days)))
        prune_run_records(transaction, now - timedelta(days=retention.run_records_days))
        epoch = fetch_data_version(transaction, to_timestamp(now)).epoch
    ArtifactStore(context.artifacts_url).prune(now - timedelta(days=retention.artifacts_days), epoch)


def _prune_reads(context: PipelineContext) -> None:
    settings, zone = context.settings, context.settings.timezone
    if settings.retention.reads_days is None:
        return
    with context.database.transaction() as transaction:
        if (live := fetch_live_release(transaction)) is None:
            return
        # Counted from the live release and not the clock, so a pipeline that was stopped keeps what it needs.
        midnight = floor_to_midnight(to_timestamp(live.as_of), zone)
        requested_cutoff = subtract_days(midnight, settings.retention.reads_days, zone)
        # The day that ended at `midnight` can be run again, and its holdout is as of that day's start.
        cutoff = min(requested_cutoff, get_earliest_required_time(subtract_days(midnight, 1, zone), settings))
        if cutoff < requested_cutoff:
            log.warning(
                f"retention.reads_days is {settings.retention.reads_days}, but history.window_days and "
                f"serving.candidate_hours need the reads from {to_date(cutoff, zone)} on, so those are kept"
            )
        if deleted_count := delete_reads_before(transaction, cutoff):
            unaffected_from = floor_to_midnight(cutoff, zone)  # the first midnight whose fit needs no deleted read
            while get_earliest_required_time(unaffected_from, settings) < cutoff:
                unaffected_from = get_day_end(to_date(unaffected_from, zone), zone)
            record_expiry(transaction, unaffected_from)
            log.info("Deleted %s reads from before %s", f"{deleted_count:,}", to_date(cutoff, zone))
