"""Walk-forward training: each earlier day and hour is an example, with features from only the days before it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator

from ntl_tasks.common.arrays import FloatArray, IndexArray
from ntl_tasks.common.timestamps import HOUR_US
from ntl_tasks.config import Settings
from ntl_tasks.data.context import Horizon, UserBatch
from ntl_tasks.data.matrices import TrainingData, sum_by_category
from ntl_tasks.models.blend.conditional_logit import ChoiceDataset, OptimizerConfig, fit_logit, sample_negatives
from ntl_tasks.models.blend.features.article import ArticleFeatures, build_article_features
from ntl_tasks.models.blend.features.popularity_priors import PopularityStatistics
from ntl_tasks.models.blend.features.ridge import FeatureVocabulary, RidgeStatistics
from ntl_tasks.models.blend.parameters import DailyStatistics, HorizonNetworks
from ntl_tasks.models.blend.scorer import AffinityScorer, build_scorer
from ntl_tasks.models.blend.training_samples import TrainingDay, TrainingExample, TrainingSampler, TrainingWindow

_RIDGE_READERS_PER_DAY = 30_000
_HOUR_COUNT_RANGE = (12, 144)
_RECENT_READ_BUDGET = 10_000_000  # summed over the training hours
_LAG_HOURS = (0, 0, 1, 0, 0, 2)  # cycled, so that the networks are trained on late exports too
_MAX_CANDIDATES_PER_WINDOW = 2048


@dataclass(frozen=True)
class HorizonConfig:
    """The networks' hyperparameters, and the sample sizes summed over all training windows."""

    popularity: OptimizerConfig
    cold_affinity: OptimizerConfig
    warm_affinity: OptimizerConfig
    candidate_count: int
    cold_user_count: int
    warm_user_count: int


_DAY_CONFIG = HorizonConfig(
    popularity=OptimizerConfig(unit_count=4, max_steps=200, linear_l2=100, hidden_l2=300),
    cold_affinity=OptimizerConfig(unit_count=4, max_steps=300, linear_l2=100, hidden_l2=100),
    warm_affinity=OptimizerConfig(unit_count=0, max_steps=0, linear_l2=0, hidden_l2=0),  # all users are cold
    candidate_count=32_768,
    cold_user_count=12_000,
    warm_user_count=0,
)
_HOUR_CONFIG = HorizonConfig(
    popularity=OptimizerConfig(unit_count=16, max_steps=600, linear_l2=8, hidden_l2=8),
    cold_affinity=OptimizerConfig(unit_count=4, max_steps=300, linear_l2=30, hidden_l2=300),
    warm_affinity=OptimizerConfig(unit_count=16, max_steps=1200, linear_l2=10, hidden_l2=10),
    candidate_count=18_432,
    cold_user_count=15_000,
    warm_user_count=30_000,
)

type _StatisticsByMidnight = dict[int, DailyStatistics]


def train_blend(data: TrainingData, settings: Settings) -> tuple[DailyStatistics, dict[str, HorizonNetworks]]:
    """Return the statistics as of the fit, and the networks by horizon."""
    sampler = TrainingSampler(data, settings)
    statistics = {each.as_of: each for each in _accumulate_daily_statistics(sampler)}
    # The first day has no statistics, so its hours are used only if there is no other day.
    day_windows = [TrainingWindow(Horizon.DAY, day, day.start) for day in sampler.days[1:]]
    hour_windows = list(_sample_hours(sampler.days[1:] or sampler.days))
    return statistics[data.context.as_of], {
        Horizon.DAY.value: _fit_networks(sampler, day_windows, statistics, _DAY_CONFIG),
        Horizon.HOUR.value: _fit_networks(sampler, hour_windows, statistics, _HOUR_CONFIG),
    }


def _accumulate_daily_statistics(sampler: TrainingSampler) -> Iterator[DailyStatistics]:
    """Yield the statistics as of the start of each training day, and last as of the fit."""
    data, popularity = sampler.data, PopularityStatistics.create_empty(sampler.data.context)
    subcategory, subcategory_count = data.context.articles.subcategory, len(data.context.subcategories)
    genres, subcategories = (
        RidgeStatistics.create_empty(FeatureVocabulary.from_most_frequent(counts.indices), subcategory_count)
        for counts in (data.users.profiles, data.matrices.user_subcategory_counts)
    )
    for day in sampler.days:
        yield DailyStatistics(day.start, popularity, genres.solve_ridge(), subcategories.solve_ridge())
        example, context = sampler.build_example(TrainingWindow(Horizon.DAY, day, day.start))
        popularity = popularity.add_day(context, example.title_tokens, example.read_counts)

        readers = day.reads.readers[:_RIDGE_READERS_PER_DAY]  # in hash order, so this is a random sample
        reads = day.reads.select(day.reads.reader <= readers[-1])
        users = sampler.load_users(readers, day.start, installs_before=reads.arrival_times)
        targets = sum_by_category(reads.to_matrix(reads.article, len(subcategory)), subcategory, subcategory_count)
        genres = genres.add_readers(users.profiles, targets)
        history_counts = sum_by_category(users.history, subcategory, subcategory_count)
        subcategories = subcategories.add_readers(history_counts, targets)
    yield DailyStatistics(data.context.as_of, popularity, genres.solve_ridge(), subcategories.solve_ridge())


def _sample_hours(days: Sequence[TrainingDay]) -> Iterator[TrainingWindow]:
    """Sample hours of the last `days`, stratified by time of day. A site with more reads gets fewer hours."""
    max_daily_reads = max([1, *(len(day.reads.read_at) for day in days)])
    hour_count = int(np.clip(_RECENT_READ_BUDGET / max_daily_reads, *_HOUR_COUNT_RANGE))
    days, rng = days[-max(2, hour_count // 24) :], np.random.default_rng(0)
    for day in days:
        count = min(24, hour_count // len(days))
        starts = day.start + (np.arange(count) + rng.random(count)) / count * (day.end - HOUR_US - day.start)
        lags = np.roll(np.resize(_LAG_HOURS, count), day.start // (24 * HOUR_US)) * rng.uniform(0.5, 1.5, count)
        for as_of, lag_us in zip(starts, lags * HOUR_US, strict=True):
            yield TrainingWindow(Horizon.HOUR, day, int(as_of), int(lag_us))


def _fit_networks(
    sampler: TrainingSampler, windows: list[TrainingWindow], statistics: _StatisticsByMidnight, config: HorizonConfig
) -> HorizonNetworks:
    """Fit the popularity network, then the affinity networks on its predictions."""
    rng, examples, datasets = np.random.default_rng(0), [], []
    option_count = min(config.candidate_count // max(len(windows), 1), _MAX_CANDIDATES_PER_WINDOW)
    for window in windows:
        example, context = sampler.build_example(window)
        if len(example.labels.read_at):
            examples.append(example)
            articles = build_article_features(context, example.title_tokens, statistics[window.day.start])
            datasets.append(_build_popularity_dataset(articles, example, option_count, rng))
    popularity = fit_logit(datasets, config.popularity)

    cold_rate = config.cold_user_count / max(1, sum(example.is_cold.sum() for example in examples))
    warm_rate = config.warm_user_count / max(1, sum((~example.is_cold).sum() for example in examples))
    cold, warm = list[ChoiceDataset](), list[ChoiceDataset]()
    for example in examples:
        # The context is rebuilt, since the recent reads of all training hours would exhaust the memory.
        context, midnight = sampler.build_context(example.window), example.window.day.start
        user_lookup = sampler.create_user_lookup(midnight)
        scorer = build_scorer(context, example.title_tokens, statistics[midnight], popularity, user_lookup)
        labels = example.labels.to_matrix(scorer.groups.group_indices[example.labels.article], len(scorer.groups))
        for datasets, mask, rate in ((cold, example.is_cold, cold_rate), (warm, ~example.is_cold, warm_rate)):
            is_sampled = mask & (rng.random(len(mask)) < rate)
            if is_sampled.any():
                users, user_labels = sampler.load_readers(example, is_sampled), labels[is_sampled].toarray()
                datasets.append(_build_affinity_dataset(scorer, context.candidates, users, user_labels, rng))
    return HorizonNetworks(popularity, fit_logit(cold, config.cold_affinity), fit_logit(warm, config.warm_affinity))


def _build_popularity_dataset(
    articles: ArticleFeatures, example: TrainingExample, option_count: int, rng: Generator
) -> ChoiceDataset:
    shares = example.read_counts / len(example.labels.readers)
    # Reads within a window are correlated, so its weight is the effective number of articles, not of readers.
    labels = shares * min(1 / np.square(shares).sum(), option_count)
    options, corrections, labels = sample_negatives(np.exp(articles.prior_logit)[None], labels[None], option_count, rng)
    features = replace(articles.features, values=articles.features.values[options])
    return ChoiceDataset(features, articles.prior_logit[options] + corrections, labels)


def _build_affinity_dataset(
    scorer: AffinityScorer, candidates: IndexArray, users: UserBatch, labels: FloatArray, rng: Generator
) -> ChoiceDataset:
    groups = scorer.groups
    proposal = np.tile(groups.share.astype(np.float32), (len(users), 1))
    rows, seen_candidates = users.history[:, candidates].nonzero()
    seen_groups = groups.group_indices[seen_candidates]
    proposal[rows, seen_groups] *= ~groups.is_singleton[seen_groups]  # an article in the history is not an option
    options, corrections, labels = sample_negatives(proposal, labels, option_count=32, rng=rng)
    features, prior_logits = scorer.gather_features(scorer.encode_users(users), options)
    return ChoiceDataset(features, np.log(groups.share)[options] + corrections + prior_logits, labels)
