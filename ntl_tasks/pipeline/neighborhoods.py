"""The `neighborhoods` task: for each cold user, the nearest warm users by the cosine of their app genre profiles."""

import logging

import numpy as np
from scipy.sparse import csr_array

from ntl_tasks.models.ntl import find_neighborhoods
from ntl_tasks.pipeline.context import PipelineContext
from ntl_tasks.pipeline.run_spec import RunSpec
from ntl_tasks.pipeline.scoring_inputs import InputCache, ScoringInputs, load_scoring_inputs

log = logging.getLogger(__name__)


def compute_neighborhoods(
    context: PipelineContext, spec: RunSpec, shard: int = 0, cache: InputCache | None = None
) -> None:
    inputs = load_scoring_inputs(context, spec, cache)
    user_count = matched_count = 0
    for batch_index in inputs.get_batch_indices(shard):
        if not inputs.snapshot.is_warm[inputs.user_batches[batch_index]].all():
            sizes = np.diff(get_neighbors(inputs, batch_index).indptr)
            user_count, matched_count = user_count + len(sizes), matched_count + int(np.count_nonzero(sizes))
    log.info(f"Found neighbors for {matched_count:,} of {user_count:,} cold users, for the {spec}")


def get_neighbors(inputs: ScoringInputs, batch_index: int) -> csr_array:
    """Return the similarities of a batch of users to their neighbors: (batch users, warm users of the fit)."""
    users = inputs.user_batches[batch_index]
    return inputs.artifacts.get_or_build(
        f"{inputs.keys.list_prefix}neighbors.{batch_index}",
        lambda: find_neighborhoods(inputs.trained_models, inputs.snapshot, users, inputs.settings),
    )
