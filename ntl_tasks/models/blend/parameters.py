"""The fitted parameters of `blend`."""

from dataclasses import dataclass

from ntl_tasks.models.blend.conditional_logit import LogitNetwork
from ntl_tasks.models.blend.features.popularity_priors import PopularityStatistics
from ntl_tasks.models.blend.features.ridge import RidgeModel


@dataclass(frozen=True)
class DailyStatistics:
    """Aggregates of the days before the midnight `as_of`. Both ridge models predict shares of subcategories."""

    as_of: int
    popularity: PopularityStatistics
    genre_ridge: RidgeModel
    subcategory_ridge: RidgeModel


@dataclass(frozen=True)
class HorizonNetworks:
    """The three conditional logit models of one forecast horizon."""

    popularity: LogitNetwork
    cold_affinity: LogitNetwork
    warm_affinity: LogitNetwork
