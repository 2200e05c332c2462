"""The `evaluate` task: one day's metrics under the paper's protocol and in hourly replay, stored in ntl.metrics."""

import logging
from collections.abc import Iterator
from dataclasses import asdict
from datetime import date
from typing import cast

import numpy as np

from ntl_tasks.common.timestamps import to_datetime
from ntl_tasks.evaluation.intervals import estimate_metric, group_metric_sums
from ntl_tasks.evaluation.protocols import run_replay_protocol
from ntl_tasks.evaluation.scoring import EvaluatedLists, aggregate_metrics, select_segment_rows
from ntl_tasks.pipeline.artifact_cache import discard_lists
from ntl_tasks.pipeline.context import PipelineContext
from ntl_tasks.pipeline.run_spec import RunSpec
from ntl_tasks.pipeline.score import get_holdout_lists
from ntl_tasks.pipeline.scoring_inputs import HoldoutInputs, InputCache, load_scoring_inputs
from ntl_tasks.pipeline.step_recording import record_step
from ntl_tasks.serving.release_builder import get_served_models
from ntl_tasks.store.monitoring.metrics import has_expired_history, replace_metrics

log = logging.getLogger(__name__)


def evaluate_day(context: PipelineContext, day: date, cache: InputCache | None = None) -> None:
    settings, spec = context.settings, RunSpec.for_holdout(day, context.settings.timezone)
    inputs = cast(HoldoutInputs, load_scoring_inputs(context, spec, cache))
    served = get_served_models(settings)
    segments_by_model = {model: tuple(key for key in served if served[key] == model) for model in served.values()}
    segments_by_model["trending"] = ("cold", "warm")

    sums = [row for lists in _concatenate_holdout_lists(inputs) for row in aggregate_metrics(lists, settings)]
    with record_step(context, "holdout.evaluate.replay"):
        for lists in run_replay_protocol(inputs.events, day, inputs.trained_models, segments_by_model, settings):
            sums += aggregate_metrics(lists, settings)
    estimates = [estimate_metric(rows) for rows in group_metric_sums(sums).values()]
    with context.database.transaction() as transaction:
        if has_expired_history(transaction, day, spec.as_of):
            log.warning("%s keeps its stored metrics, since retention.reads_days has deleted part of its history", day)
        else:
            ends_at, revision = to_datetime(inputs.keys.events_until), inputs.keys.data_version.revision
            replace_metrics(transaction, day, ends_at, revision, map(asdict, estimates))
    discard_lists(context, spec)

    if not estimates:
        log.info("%s has no held-out reads, so no metrics", day)
    for row in estimates:
        if row.metric == "ndcg":
            log.info(f"{day} {row.protocol}, {row.users:,} {row.segment}: {row.model} has NDCG {row.value:.4f}")


def _concatenate_holdout_lists(inputs: HoldoutInputs) -> Iterator[EvaluatedLists]:
    split, batches = inputs.split, [get_holdout_lists(inputs, index) for index in range(len(inputs.user_batches))]
    for model in batches[0]:
        candidates = np.concatenate([batch[model].candidates for batch in batches])
        scores = np.concatenate([batch[model].scores for batch in batches])
        yield EvaluatedLists("paper", model, split, select_segment_rows(split, ("cold",)), candidates, scores)
