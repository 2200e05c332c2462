"""The tasks of the two DAGs, in DAG order, in one process: `ntl run` and `ntl refresh`."""

from datetime import date, datetime

from ntl_tasks.pipeline.check import check_day, check_refresh
from ntl_tasks.pipeline.context import PipelineContext
from ntl_tasks.pipeline.evaluate import evaluate_day
from ntl_tasks.pipeline.load import load_sources
from ntl_tasks.pipeline.matrices import build_matrices
from ntl_tasks.pipeline.neighborhoods import compute_neighborhoods
from ntl_tasks.pipeline.publish import publish_release
from ntl_tasks.pipeline.run_spec import RunSpec
from ntl_tasks.pipeline.score import score_shard
from ntl_tasks.pipeline.scoring_inputs import InputCache
from ntl_tasks.pipeline.step_recording import record_step


def run_day(context: PipelineContext, day: date, force: bool = False) -> None:
    zone, cache = context.settings.timezone, InputCache()
    holdout, release = RunSpec.for_holdout(day, zone), RunSpec.for_release(day, zone)
    with record_step(context, "load"):
        load_sources(context)
    with record_step(context, "check"):
        check_day(context, day, force)
    _run_scoring_tasks(context, holdout, cache)
    with record_step(context, "holdout.evaluate"):
        evaluate_day(context, day, cache)
    cache.inputs = None  # the release reuses only the events
    _run_scoring_tasks(context, release, cache)
    del cache  # publishing reads only artifacts
    with record_step(context, "publish"):
        publish_release(context, release, force)


def run_refresh(context: PipelineContext, as_of: datetime, force: bool = False) -> None:
    spec = RunSpec.for_refresh(as_of)
    with record_step(context, "load"):
        load_sources(context)
    with record_step(context, "check"):
        check_refresh(context, spec, force)
    _run_scoring_tasks(context, spec, InputCache())
    with record_step(context, "publish"):
        publish_release(context, spec, force)


def _run_scoring_tasks(context: PipelineContext, spec: RunSpec, cache: InputCache) -> None:
    with record_step(context, f"{spec.kind}.matrices"):
        build_matrices(context, spec, cache.loader)
    for task_id, run_task in (("neighborhoods", compute_neighborhoods), ("score", score_shard)):
        with record_step(context, f"{spec.kind}.{task_id}"):
            for shard in range(context.settings.pipeline.shards):
                run_task(context, spec, shard, cache)
