"""The `matrices` task: build the paper's G, C1 and C2 as of a midnight, and fit the models to them."""

import logging

from ntl_tasks.common.timestamps import to_datetime
from ntl_tasks.config import Settings
from ntl_tasks.data.event_index import EventIndex
from ntl_tasks.models.registry import PAPER_MODELS
from ntl_tasks.models.trainer import TrainedModels, train_models
from ntl_tasks.pipeline.artifact_cache import ArtifactKeys, EventLoader, fetch_artifact_keys
from ntl_tasks.pipeline.context import PipelineContext
from ntl_tasks.pipeline.run_spec import RunSpec
from ntl_tasks.serving.release_builder import get_served_models
from ntl_tasks.store.artifacts import ArtifactStore

log = logging.getLogger(__name__)


def build_matrices(context: PipelineContext, spec: RunSpec, loader: EventLoader | None = None) -> None:
    settings, artifacts, loader = context.settings, ArtifactStore(context.artifacts_url), loader or EventLoader()
    with context.database.transaction(snapshot=True) as transaction:
        keys = fetch_artifact_keys(transaction, context, spec)
        if keys.fit in artifacts.list_keys(keys.fit):
            log.info("The fit for the %s is built already", spec)
            return
        events = loader.load(transaction, keys.fitted_at, keys.events_until, [settings], list_fitted_models(settings))
    matrices = get_trained_models(artifacts, keys, events, settings).matrices
    vocabulary, users = matrices.vocabulary, matrices.users
    log.info(
        f"Fitted as of {to_datetime(keys.fitted_at, settings.timezone).isoformat()}: {len(users):,} warm users, "
        f"{users.history.nnz:,} distinct reads, {len(vocabulary.genres)} genres, {len(vocabulary.categories)} "
        f"categories and {len(vocabulary.subcategories)} subcategories"
    )


def get_trained_models(
    artifacts: ArtifactStore, keys: ArtifactKeys, events: EventIndex, settings: Settings
) -> TrainedModels:
    models = list_fitted_models(settings)
    return artifacts.get_or_build(keys.fit, lambda: train_models(events, keys.fitted_at, models, settings))


def list_fitted_models(settings: Settings) -> list[str]:
    """A fit serves one day's release and the next day's holdout, so it has the models of both."""
    return [*PAPER_MODELS, "trending", *get_served_models(settings).values()]
