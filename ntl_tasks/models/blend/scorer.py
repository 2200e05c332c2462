"""Scoring: the popularity of each candidate, and each user's affinity for each group of candidates."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from ntl_tasks.common.arrays import BoolArray, FloatArray, IndexArray, IntArray
from ntl_tasks.common.sparse import KernelCsr, to_kernel_csr
from ntl_tasks.data.context import Horizon, ScoringContext, UserBatch
from ntl_tasks.models.blend import kernels
from ntl_tasks.models.blend.conditional_logit import FeatureMatrix, LogitNetwork, compute_softmax, stack_features
from ntl_tasks.models.blend.features.article import build_article_features
from ntl_tasks.models.blend.features.cross import CrossFeature, build_cross_features
from ntl_tasks.models.blend.features.groups import CandidateGroups, group_candidates
from ntl_tasks.models.blend.features.user import UserFeatureLookup, build_user_features
from ntl_tasks.models.blend.parameters import DailyStatistics, HorizonNetworks
from ntl_tasks.ranking.reasons import Reason

_MIN_REASON_GAIN = 0.1  # that a cross feature must add to a logit to be its reason
_MIN_PRIOR_FRACTION = 0.25  # lower bound of a predicted share of the reads, relative to the prior's


@dataclass(frozen=True)
class EncodedUsers:
    is_warm: BoolArray
    weights: tuple[KernelCsr, ...]  # for each cross feature, (user_count, rows of its table)
    activity: FeatureMatrix


@dataclass(frozen=True)
class AffinityScorer:
    """The user-independent inputs of the affinity networks in one context. It holds only arrays."""

    article_category: IndexArray  # (article_count,)
    article_subcategory: IndexArray
    groups: CandidateGroups
    group_features: FeatureMatrix
    cross_features: dict[str, CrossFeature]

    def encode_users(self, users: UserBatch) -> EncodedUsers:
        matrices, activity = build_user_features(users, self.article_category, self.article_subcategory)
        weights = tuple(to_kernel_csr(feature.compute_weights(matrices)) for feature in self.cross_features.values())
        return EncodedUsers(users.is_warm, weights, activity)

    def compute_affinity(self, users: EncodedUsers, networks: HorizonNetworks) -> FloatArray:
        """Return (user_count, padded group count), scaled so that each user's scores sum to 1."""
        logits = np.empty((len(users.is_warm), self._tables[0].shape[1]), np.float32)
        for network, mask in ((networks.cold_affinity, ~users.is_warm), (networks.warm_affinity, users.is_warm)):
            layers = self._fold_group_features(network, users.activity.names)
            kernels.fill_logits(users.weights, self._tables, users.activity.values, mask.nonzero()[0], layers, logits)
        affinity = np.exp(logits, out=logits)
        kernels.normalize_affinity_in_place(affinity, self.groups.share)
        return affinity

    def select_reasons(self, users: EncodedUsers, networks: HorizonNetworks, candidates: IndexArray) -> IntArray:
        """Attribute each entry to the cross feature that raised it most, else TRENDING, which ReasonFilter checks."""
        cold, warm = (
            network.select_features(tuple(self.cross_features)).mean_gradient + self._prior_weights
            for network in (networks.cold_affinity, networks.warm_affinity)
        )
        slopes, groups = np.where(users.is_warm[:, None], warm, cold), self.groups.group_indices[candidates]
        gains = np.full(candidates.shape, _MIN_REASON_GAIN, np.float32)
        codes = np.full(candidates.shape, Reason.TRENDING.encode_subject(), np.int32)
        for feature, weights, slope in zip(self.cross_features.values(), users.weights, slopes.T, strict=True):
            if feature.reason_codes is not None:
                kernels.update_reasons(weights, feature.table, feature.reason_codes, slope, groups, gains, codes)
        return codes

    def gather_features(self, users: EncodedUsers, group_indices: IntArray) -> tuple[FeatureMatrix, FloatArray]:
        """Return the network's inputs and the prior logits for the (user_count, option_count) `group_indices`."""
        log_lifts = kernels.gather_log_lifts(users.weights, self._tables, group_indices)
        activity = np.repeat(users.activity.values[:, None], group_indices.shape[1], axis=1)
        names = (*self.cross_features, *self.group_features.names, *users.activity.names)
        values = np.concatenate([log_lifts, self.group_features.values[group_indices], activity], axis=2)
        return FeatureMatrix(names, values), log_lifts @ self._prior_weights

    @property
    def _tables(self) -> tuple[FloatArray, ...]:
        return tuple(feature.table for feature in self.cross_features.values())

    @property
    def _prior_weights(self) -> FloatArray:
        return np.array([feature.prior_weight for feature in self.cross_features.values()], np.float32)

    def _fold_group_features(self, network: LogitNetwork, activity_names: tuple[str, ...]) -> kernels.FoldedNetwork:
        cross = network.select_features(tuple(self.cross_features))
        group, values = network.select_features(self.group_features.names), self.group_features.values
        return kernels.FoldedNetwork(
            cross_linear=cross.linear + self._prior_weights,
            group_logits=kernels.pad_groups(np.einsum("gf,f->g", values, group.linear)),
            cross_hidden=cross.hidden,
            activity_hidden=network.select_features(activity_names).hidden,
            group_hidden=kernels.pad_groups(np.einsum("gf,fu->ug", values, group.hidden) + network.bias[:, None]),
            output=network.output,
        )


def build_scorer(
    context: ScoringContext,
    title_tokens: csr_array,
    statistics: DailyStatistics,
    popularity_network: LogitNetwork,
    user_lookup: UserFeatureLookup,
) -> AffinityScorer:
    """`title_tokens` has a row for each candidate. The caller limits BLAS to one thread."""
    articles = build_article_features(context, title_tokens, statistics)
    shares = compute_softmax(articles.prior_logit + popularity_network.compute_logits(articles.features))
    if context.horizon == Horizon.HOUR:  # or a network trained on days without a hit would suppress a site's first one
        shares = np.maximum(shares, _MIN_PRIOR_FRACTION * compute_softmax(articles.prior_logit))
    groups = group_candidates(context, shares / shares.sum())
    columns = {
        "log_popularity": np.log(groups.compute_means(groups.popularity) + 1e-5),
        "is_singleton": groups.is_singleton.astype(np.float64),
        **{name: groups.compute_means(values) for name, values in articles.interaction_features.items()},
    }
    group_features = stack_features(columns, np.float32)
    if context.horizon == Horizon.DAY:  # so few articles dominate a day that affinity would overfit them
        group_features.values[:] = 0
    cross_features = build_cross_features(context, groups, statistics, user_lookup)
    category, subcategory = context.articles.category, context.articles.subcategory
    return AffinityScorer(category, subcategory, groups, group_features, cross_features)
