"""The `publish` task: write a release, check it and make it live, in one transaction."""

import logging
from collections.abc import Iterable

from ntl_tasks.pipeline.artifact_cache import discard_lists, get_served_code_version
from ntl_tasks.pipeline.checks.enforcement import CheckFailedError, enforce_checks
from ntl_tasks.pipeline.checks.release import ReleaseStatistics, check_candidates, check_lists, select_baseline_release
from ntl_tasks.pipeline.context import PipelineContext
from ntl_tasks.pipeline.prune import prune_expired_data, select_expired_releases
from ntl_tasks.pipeline.run_spec import RunSpec, get_release_kind
from ntl_tasks.pipeline.score import StaleDataVersionError, load_scored_release
from ntl_tasks.pipeline.step_recording import record_step
from ntl_tasks.serving.release import RecommendationBatch, ReleaseMetadata
from ntl_tasks.store.db.engine import Transaction
from ntl_tasks.store.events.versions import DataVersion, fetch_data_version
from ntl_tasks.store.releases.lifecycle import activate_release, expire_releases, fetch_retained_releases, lock_releases
from ntl_tasks.store.releases.writer import insert_release, write_release_contents

log = logging.getLogger(__name__)

_MAX_ATTEMPTS = 3


def publish_release(context: PipelineContext, spec: RunSpec, force: bool = False) -> None:
    for attempt in range(1, _MAX_ATTEMPTS + 1):
        try:
            publish_lists(context, spec, *load_scored_release(context, spec), force=force)
            break
        except CheckFailedError:
            discard_lists(context, spec)  # so that the next run rebuilds them
            raise
        except StaleDataVersionError:
            if attempt == _MAX_ATTEMPTS:
                raise
            log.warning("The events changed while the lists were being published, so they are scored again")
    try:
        with record_step(context, "prune"):
            discard_lists(context, spec)
            prune_expired_data(context)
    except Exception as error:  # the release is committed, `ntl status` shows this, and the next publish prunes again
        log.warning("Pruning failed with %s", type(error).__name__)


def publish_lists(
    context: PipelineContext,
    spec: RunSpec,
    metadata: ReleaseMetadata,
    batches: Iterable[RecommendationBatch],
    version: DataVersion,
    *,
    force: bool = False,
) -> None:
    """Publish `batches`, scored from `version` of the events. After any failure, readers see none of them."""
    settings, statistics, candidate_count = context.settings, ReleaseStatistics(metadata), len(metadata.article_ids)
    with context.database.transaction(snapshot=True) as transaction:
        baseline = select_baseline_release(fetch_retained_releases(transaction), spec.as_of)
        candidates_check, should_skip = check_candidates(transaction, spec, candidate_count, baseline, settings)
    enforce_checks(context, spec, [candidates_check], force=force)
    if not candidate_count or (should_skip and not force):
        log.warning("Nothing was published, so the live release stays")
        return
    with context.database.transaction() as transaction:
        release_id = write_release_contents(transaction, metadata, statistics.accumulate(batches))
        enforce_checks(context, spec, check_lists(statistics, baseline, settings), force=force)
        lock_releases(transaction)  # `erase_users` takes this lock too, so it either comes first or finds these lists
        if fetch_data_version(transaction, spec.as_of).epoch != version.epoch:
            raise StaleDataVersionError(f"Events were erased after the {spec} was scored.")
        warm_count, cold_count = statistics.warm_user_count, statistics.user_count - statistics.warm_user_count
        insert_release(
            transaction,
            release_id,
            metadata,
            settings,
            kind=get_release_kind(spec),
            listed_articles=statistics.listed_article_count,
            cold_users=cold_count,
            warm_users=warm_count,
            fallback_users=statistics.fallback_user_count,
            code_version=get_served_code_version(settings),
            data_version=f"{version.epoch}/{version.revision}",
            dag_id=context.run.dag_id,
            run_id=context.run.run_id,
        )
        outcome = _switch_live_release(transaction, context, release_id)
    log.info(
        f"Release {release_id} holds {candidate_count:,} candidates for {warm_count:,} warm and {cold_count:,} cold "
        f"users. {outcome}"
    )


def _switch_live_release(transaction: Transaction, context: PipelineContext, release_id: int) -> str:
    """Make the latest release live unless a rollback holds another. Return a sentence on the state of `release_id`."""
    releases = fetch_retained_releases(transaction)
    held = next((release for release in releases if release.held_since), None)
    live = held or releases[0]
    if not live.is_live:
        activate_release(transaction, live)
    expire_releases(transaction, select_expired_releases(releases, live, context.settings.retention))
    if held:
        return f"It is not live: a rollback holds release {held.release_id} until `ntl resume`."
    if live.release_id != release_id:
        return f"It is not live: release {live.release_id} is as of a later instant."
    return "It is live."
