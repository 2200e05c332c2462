"""The `score` task: rank the candidates for one shard of the users.

The scores come from each model's `score_users`. The paper's equations are in `ntl_tasks.models.ntl`.
"""

import logging
from collections.abc import Iterator

from ntl_tasks.common.memory import release_unused_memory
from ntl_tasks.common.parallel import map_blocks
from ntl_tasks.evaluation.scoring import generate_evaluation_lists
from ntl_tasks.models.registry import PAPER_MODELS
from ntl_tasks.pipeline.artifact_cache import fetch_artifact_keys
from ntl_tasks.pipeline.context import PipelineContext
from ntl_tasks.pipeline.neighborhoods import get_neighbors
from ntl_tasks.pipeline.run_spec import RunSpec
from ntl_tasks.pipeline.scoring_inputs import InputCache, ScoringInputs, load_scoring_inputs
from ntl_tasks.serving.release import RankedLists, RecommendationBatch, ReleaseMetadata
from ntl_tasks.store.artifacts import ArtifactStore
from ntl_tasks.store.events.versions import DataVersion

log = logging.getLogger(__name__)


class StaleDataVersionError(RuntimeError):
    """The events changed after a release's lists were scored. A retry scores the current ones."""


def score_shard(context: PipelineContext, spec: RunSpec, shard: int = 0, cache: InputCache | None = None) -> None:
    inputs = load_scoring_inputs(context, spec, cache)
    batch_indices, candidate_count = inputs.get_batch_indices(shard), len(inputs.snapshot.context.candidates)
    get_lists = get_holdout_lists if spec.is_holdout else _get_release_batch
    if not spec.is_holdout:
        _ = inputs.release_builder  # before the threads, which would each build one
        if shard == 0:
            _get_release_metadata(inputs)

    def score_batch(block: slice) -> None:
        (index,) = batch_indices[block]
        get_lists(inputs, index)
        log.info(f"Scored {candidate_count:,} candidates for {len(inputs.user_batches[index]):,} users, for the {spec}")

    map_blocks(score_batch, len(batch_indices), 1, thread_count=2)  # one batch computes while the other is saved


def get_holdout_lists(inputs: ScoringInputs, batch_index: int) -> dict[str, RankedLists]:
    """Return a batch's lists by model: the paper's five, and `serving.cold_model`."""

    def build_lists() -> dict[str, RankedLists]:
        users, neighbors = inputs.user_batches[batch_index], get_neighbors(inputs, batch_index)
        trained, settings = inputs.trained_models, inputs.settings
        return {
            model: generate_evaluation_lists(model, trained, inputs.snapshot, users, settings, neighbors)
            for model in dict.fromkeys([*PAPER_MODELS, settings.serving.cold_model])
        }

    return inputs.artifacts.get_or_build(f"{inputs.keys.list_prefix}lists.{batch_index}", build_lists)


def _get_release_batch(inputs: ScoringInputs, batch_index: int) -> RecommendationBatch:
    def build_batch() -> RecommendationBatch:
        return inputs.release_builder.build_batch(inputs.user_batches[batch_index], get_neighbors(inputs, batch_index))

    return inputs.artifacts.get_or_build(f"{inputs.keys.list_prefix}lists.{batch_index}", build_batch)


def _get_release_metadata(inputs: ScoringInputs) -> ReleaseMetadata:
    return inputs.artifacts.get_or_build(f"{inputs.keys.list_prefix}metadata", inputs.release_builder.build_metadata)


def load_scored_release(
    context: PipelineContext, spec: RunSpec
) -> tuple[ReleaseMetadata, Iterator[RecommendationBatch], DataVersion]:
    """Return what to publish. Events are read only if an artifact of the `score` task is missing or outdated."""
    release_unused_memory()
    artifacts, cache = ArtifactStore(context.artifacts_url), InputCache()
    with context.database.transaction(snapshot=True) as transaction:
        keys = fetch_artifact_keys(transaction, context, spec)
    if (metadata := artifacts.load(f"{keys.list_prefix}metadata")) is None:
        inputs = load_scoring_inputs(context, spec, cache)
        metadata, keys = _get_release_metadata(inputs), inputs.keys

    def load_batch(batch_index: int) -> RecommendationBatch:
        if batch := artifacts.load(f"{keys.list_prefix}lists.{batch_index}"):
            return batch
        inputs = load_scoring_inputs(context, spec, cache)
        if inputs.keys != keys:
            raise StaleDataVersionError(f"The events changed while the {spec} was being published.")
        return _get_release_batch(inputs, batch_index)

    return metadata, map(load_batch, range(metadata.batch_count)), keys.data_version
