"""The daily `fit` stage: the training matrices and each model's parameters as of a midnight."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

from ntl_tasks.config import Settings
from ntl_tasks.data.event_index import EventIndex
from ntl_tasks.data.matrices import TrainingMatrices, build_training_data
from ntl_tasks.models.base import Parameters
from ntl_tasks.models.registry import FALLBACK_MODEL, get_model_class
from ntl_tasks.neighbors.search import NeighborIndex


@dataclass(frozen=True)
class TrainedModels:
    matrices: TrainingMatrices
    parameters: dict[str, Parameters]  # by model name

    @cached_property
    def neighbor_index(self) -> NeighborIndex:
        return NeighborIndex.from_matrix(self.matrices.users.profiles)


def train_models(event_index: EventIndex, midnight: int, names: Iterable[str], settings: Settings) -> TrainedModels:
    """Fit the models `names` and the fallback model to the history window that ends at `midnight`."""
    data = build_training_data(event_index, midnight, settings)
    parameters = {name: get_model_class(name)(settings).fit(data) for name in sorted({*names, FALLBACK_MODEL})}
    return TrainedModels(data.matrices, parameters)
