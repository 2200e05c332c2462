"""The inputs of the tasks after `matrices`: the trained models, and the users and candidates as of the run's time."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from ntl_tasks.common.arrays import IndexArray
from ntl_tasks.common.memory import release_unused_memory
from ntl_tasks.common.timestamps import to_date
from ntl_tasks.config import Settings
from ntl_tasks.data.event_index import EventIndex
from ntl_tasks.data.snapshot import Snapshot, build_snapshot
from ntl_tasks.data.splits import EvaluationSplit, build_paper_split
from ntl_tasks.models.trainer import TrainedModels
from ntl_tasks.pipeline.artifact_cache import ArtifactKeys, EventLoader, fetch_artifact_keys
from ntl_tasks.pipeline.context import PipelineContext
from ntl_tasks.pipeline.matrices import get_trained_models, list_fitted_models
from ntl_tasks.pipeline.run_spec import RunSpec
from ntl_tasks.serving.release_builder import ReleaseBuilder, split_user_batches
from ntl_tasks.store.artifacts import ArtifactStore


@dataclass(frozen=True)
class ScoringInputs:
    settings: Settings
    artifacts: ArtifactStore
    keys: ArtifactKeys
    trained_models: TrainedModels
    snapshot: Snapshot
    user_batches: list[IndexArray]

    @cached_property
    def release_builder(self) -> ReleaseBuilder:
        """Holds the served models' states, which all shards of a process share. The first access is not thread-safe."""
        return ReleaseBuilder(self.trained_models, self.snapshot, self.settings)

    def get_batch_indices(self, shard: int) -> range:
        return range(shard, len(self.user_batches), self.settings.pipeline.shards)


@dataclass(frozen=True)
class HoldoutInputs(ScoringInputs):
    events: EventIndex  # to the end of the evaluated day
    split: EvaluationSplit


@dataclass
class InputCache:
    """Lets consecutive tasks of one process share their inputs, for as long as the artifact keys stay the same."""

    loader: EventLoader = field(default_factory=EventLoader)
    inputs: ScoringInputs | None = None


def load_scoring_inputs(context: PipelineContext, spec: RunSpec, cache: InputCache | None = None) -> ScoringInputs:
    """For a holdout, the result is a HoldoutInputs."""
    settings, artifacts, cache = context.settings, ArtifactStore(context.artifacts_url), cache or InputCache()
    with context.database.transaction(snapshot=True) as transaction:
        keys = fetch_artifact_keys(transaction, context, spec)
        if cache.inputs and cache.inputs.keys == keys:
            release_unused_memory()  # of the previous task
            return cache.inputs
        cache.inputs, models = None, list_fitted_models(settings)
        events = cache.loader.load(transaction, keys.fitted_at, keys.events_until, [settings], models)
    trained = get_trained_models(artifacts, keys, events, settings)
    if spec.is_holdout:
        split = build_paper_split(events, to_date(spec.as_of, settings.timezone), settings, trained.matrices.vocabulary)
        batches = np.array_split(split.users, settings.pipeline.shards)
        cache.inputs = HoldoutInputs(settings, artifacts, keys, trained, split.snapshot, batches, events, split)
    else:
        snapshot = build_snapshot(events, spec.as_of, settings, trained.matrices.vocabulary)
        batches = split_user_batches(snapshot, settings.pipeline.shards)
        cache.inputs = ScoringInputs(settings, artifacts, keys, trained, snapshot, batches)
    release_unused_memory()
    return cache.inputs
