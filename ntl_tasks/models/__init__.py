"""The plug-in API (docs/models.md). Names are imported on first use, so that importing `registry` stays cheap."""

from pkgutil import resolve_name
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ntl_tasks.data.context import ScoringContext, UserBatch
    from ntl_tasks.data.matrices import TrainingData
    from ntl_tasks.models.base import Model, ModelState, RatingModel
    from ntl_tasks.ranking.ranker import Scores
    from ntl_tasks.ranking.reasons import Reason

__all__ = ["Model", "ModelState", "RatingModel", "Reason", "Scores", "ScoringContext", "TrainingData", "UserBatch"]


def __getattr__(name: str) -> object:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return resolve_name(f"{__name__}.base:{name}")
