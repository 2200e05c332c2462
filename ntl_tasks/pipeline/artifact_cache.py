"""A run's artifact keys and cached events. A task builds any artifact that is missing, so it can run on its own."""

import hashlib
import json
import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import timedelta

from ntl_tasks.common.memory import release_unused_memory
from ntl_tasks.common.timestamps import MIN_TIMESTAMP, get_day_end, to_date, to_datetime
from ntl_tasks.common.version import get_code_version
from ntl_tasks.config import Settings
from ntl_tasks.data.event_index import EventIndex, build_event_index
from ntl_tasks.data.snapshot import get_candidate_window_start, get_earliest_required_time
from ntl_tasks.models.registry import get_model_class
from ntl_tasks.pipeline.check import find_fit_day
from ntl_tasks.pipeline.context import PipelineContext
from ntl_tasks.pipeline.run_spec import RunSpec
from ntl_tasks.store.artifacts import ArtifactStore
from ntl_tasks.store.db.engine import Transaction
from ntl_tasks.store.events.reader import read_events
from ntl_tasks.store.events.versions import DataVersion, fetch_data_version
from ntl_tasks.store.monitoring.activity import fetch_daily_event_counts

log = logging.getLogger(__name__)

# A refresh reuses a fit that has at least this share of the reads that its last day has now.
_MIN_FITTED_READ_SHARE = 0.9


@dataclass(frozen=True)
class ArtifactKeys:
    """The keys cover the time, settings, code and data. Model names occur only inside a hash."""

    fitted_at: int  # a midnight
    events_until: int  # the run depends on the events before this time
    data_version: DataVersion  # of those events
    fit: str
    list_prefix: str  # of the neighborhoods, the lists and the release's metadata


def fetch_artifact_keys(transaction: Transaction, context: PipelineContext, spec: RunSpec) -> ArtifactKeys:
    settings, zone = context.settings, context.settings.timezone
    day = to_date(spec.as_of, zone)
    fit_day = find_fit_day(transaction, settings, day) if spec.is_refresh else day - timedelta(days=1)
    fitted_at, events_until = get_day_end(fit_day, zone), get_day_end(day, zone) if spec.is_holdout else spec.as_of
    version = fetch_data_version(transaction, events_until)
    config = json.dumps([get_served_code_version(settings), settings.dump_ranking_settings()])
    root = f"{version.epoch}.{hashlib.sha256(config.encode()).hexdigest()[:12]}"

    read_count = fetch_daily_event_counts(transaction, zone, fit_day, fit_day)[0].reads
    fit_prefix = f"{root}.fit.{_format_timestamp(fitted_at)}."
    fit = f"{fit_prefix}{fetch_data_version(transaction, fitted_at).revision:020}.{read_count}"
    if spec.is_refresh:  # tolerates a few late events, or it would refit every hour
        stored = ArtifactStore(context.artifacts_url).list_keys(fit_prefix)
        min_count = _MIN_FITTED_READ_SHARE * read_count
        fit = max((key for key in stored if int(key.rpartition(".")[2]) >= min_count), default=fit)
    dependencies = f"{fit.removeprefix(f'{root}.fit.')}.{version.revision}.{settings.pipeline.shards}"
    return ArtifactKeys(fitted_at, events_until, version, fit, f"{root}{_format_spec(spec)}{dependencies}.")


def get_served_code_version(settings: Settings) -> str:
    """Return the code version of ntl and of the top-level package of each served "package.module:Class"."""
    plugins = [name for name in (settings.serving.cold_model, settings.serving.warm_model) if ":" in name]
    return get_code_version(*sorted({name.partition(":")[0].partition(".")[0] for name in plugins}))


def discard_lists(context: PipelineContext, spec: RunSpec) -> None:
    """Delete the artifacts of `spec` except its fit, which is the only one that later runs reuse."""
    artifacts = ArtifactStore(context.artifacts_url)
    artifacts.delete(key for key in artifacts.list_keys() if _format_spec(spec) in key)


def _format_spec(spec: RunSpec) -> str:
    return f".{spec.kind}.{_format_timestamp(spec.as_of)}."


def _format_timestamp(timestamp: int) -> str:
    return f"{to_datetime(timestamp):%Y%m%dT%H%M%S%f}"


class EventLoader:
    """Caches its last result, so that one process reads the events once for a day's holdout and its release."""

    def __init__(self) -> None:
        self._event_index: EventIndex | None = None
        self._cache_key: object = None
        self._since = self._text_since = 0

    def load(
        self, transaction: Transaction, as_of: int, until: int, variants: Sequence[Settings], models: Iterable[str]
    ) -> EventIndex:
        """Return the events before `until` that `models` need for lists from `as_of` on, under any of `variants`."""
        since = min(get_earliest_required_time(as_of, settings) for settings in variants)
        text_since = min(get_candidate_window_start(as_of, settings) for settings in variants)
        if any("article_text" in get_model_class(name).inputs for name in models):
            text_since = MIN_TIMESTAMP
        cache_key = (until, fetch_data_version(transaction, until))
        is_cached = cache_key == self._cache_key and self._since <= since and self._text_since <= text_since
        if self._event_index is None or not is_cached:
            self._event_index = None  # frees its memory before the read
            self._event_index = index = build_event_index(read_events(transaction, since, until, text_since))
            self._cache_key, self._since, self._text_since = cache_key, since, text_since
            release_unused_memory()
            log.info(f"Read the logs of {len(index.user_ids):,} users, with {len(index.reads.timestamps):,} reads")
        return self._event_index
