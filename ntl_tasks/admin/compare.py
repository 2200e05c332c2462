"""Offline evaluation of models on the loaded logs, for `ntl evaluate`. Nothing is stored or published."""

import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from statistics import median

from ntl_tasks.common import timestamps
from ntl_tasks.config import Settings
from ntl_tasks.data.event_index import build_event_index
from ntl_tasks.errors import NtlError
from ntl_tasks.evaluation.intervals import MetricSum
from ntl_tasks.evaluation.protocols import run_paper_protocol, run_replay_protocol
from ntl_tasks.evaluation.ratings import RATING_MODELS, run_ratings_protocol
from ntl_tasks.evaluation.scoring import EvaluatedLists, aggregate_metrics
from ntl_tasks.models.registry import PAPER_MODELS, get_model_class
from ntl_tasks.models.trainer import train_models
from ntl_tasks.pipeline.artifact_cache import EventLoader
from ntl_tasks.pipeline.context import PipelineContext
from ntl_tasks.pipeline.run_spec import require_finished_day, require_ordered_days
from ntl_tasks.store.events.reader import read_events
from ntl_tasks.store.monitoring.activity import fetch_daily_event_counts
from ntl_tasks.store.monitoring.checks import fetch_days_with_reads

log = logging.getLogger(__name__)

_BASELINE_DAYS = 14


@dataclass(frozen=True)
class ExperimentConfig:
    protocol: str
    models: Sequence[str]
    variants: Mapping[str, Settings]  # by label
    days: Sequence[date] = ()
    lag_us: int = 0


def get_default_models(protocol: str, settings: Settings) -> list[str]:
    if protocol == "ratings":
        return list(RATING_MODELS)
    served = [settings.serving.cold_model, settings.serving.warm_model]
    return [*PAPER_MODELS, served[0]] if protocol == "paper" else ["trending", *served]


def select_evaluation_days(context: PipelineContext, first: date | None, last: date | None) -> list[date]:
    zone = context.settings.timezone
    latest = _find_last_complete_day(context)
    last = require_finished_day(last, zone) if last else max(latest, first or latest)
    first = require_finished_day(first or last - timedelta(days=6), zone)
    require_ordered_days(first, last)
    return timestamps.list_days(first, last)


def _find_last_complete_day(context: PipelineContext) -> date:
    """Return the last finished day with a plausible read count, so that an outlier timestamp does not move it."""
    zone = context.settings.timezone
    yesterday = timestamps.get_last_finished_day(zone)
    with context.database.transaction(snapshot=True) as transaction:
        if not (days := fetch_days_with_reads(transaction, zone)):
            raise NtlError("No reads are loaded. Run `ntl load` first.")
        latest = sorted(day for day in days if day <= yesterday)[-_BASELINE_DAYS:]
        daily_counts = [fetch_daily_event_counts(transaction, zone, day, day)[0] for day in latest]
    read_counts = {row.day: row.reads - row.crawler_reads for row in daily_counts}
    threshold = context.settings.checks.min_volume * median(read_counts.values() or [0])
    return max((day for day in read_counts if read_counts[day] >= threshold), default=yesterday)


def run_experiment(
    context: PipelineContext, config: ExperimentConfig, on_lists: Callable[[str, EvaluatedLists], None]
) -> dict[str, list[MetricSum]]:
    """Return the metric sums by variant. `on_lists` is called with the variant's label and each set of lists."""
    for model in config.models:
        if "cold" not in get_model_class(model).segments and config.protocol == "paper":
            raise NtlError(f"{model} scores warm users only, and the paper protocol has none. Use --protocol replay.")
    sums: dict[str, list[MetricSum]] = {label: [] for label in config.variants}
    if config.protocol == "ratings":
        start, end = timestamps.MIN_TIMESTAMP, timestamps.MAX_TIMESTAMP
        with context.database.transaction(snapshot=True) as transaction:
            events = build_event_index(read_events(transaction, start, end, start))
        for label, settings in config.variants.items():
            sums[label] += run_ratings_protocol(events, config.models, settings)
        return sums

    zone, variants, loader = context.settings.timezone, list(config.variants.values()), EventLoader()
    segments_by_model = {model: get_model_class(model).segments for model in config.models}
    for day in config.days:  # one day's window at a time, so that memory does not grow with the range
        log.info("Evaluating %s", day)
        midnight, day_end = timestamps.get_day_start(day, zone), timestamps.get_day_end(day, zone)
        with context.database.transaction(snapshot=True) as transaction:
            if not fetch_daily_event_counts(transaction, zone, day, day)[0].reads:
                continue
            events = loader.load(transaction, midnight, day_end, variants, config.models)
        for label, settings in config.variants.items():
            trained = train_models(events, midnight, config.models, settings)
            if config.protocol == "paper":
                lists = run_paper_protocol(events, day, trained, segments_by_model, settings)
            else:
                lists = run_replay_protocol(events, day, trained, segments_by_model, settings, config.lag_us)
            for model_lists in lists:
                on_lists(label, model_lists)
                sums[label] += aggregate_metrics(model_lists, settings)
    return sums
