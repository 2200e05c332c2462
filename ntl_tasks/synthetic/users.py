"""Synthetic users: their interests, and the app installs and reads that follow from those."""

import numpy as np
import pyarrow as pa
from numpy.random import Generator

from ntl_tasks.common.arrays import IntArray, TimestampArray
from ntl_tasks.common.timestamps import HOUR_US
from ntl_tasks.config.base import normalize_label
from ntl_tasks.config.settings import PAPER_IGNORED_GENRES
from ntl_tasks.synthetic.articles import Articles, Taxonomy
from ntl_tasks.synthetic.presets import Preset
from ntl_tasks.synthetic.sampling import format_ids, format_timestamps, sample_indices

READS_PER_SESSION = 1.5
MINUTE_US = HOUR_US // 60
_REFRESH_INTERVAL_US = 15 * MINUTE_US  # of the articles' sampling weights
_EXACT_TOPIC_SHARE = 0.6  # of the reads that follow an interest; the rest choose within its category
_INTEREST_WEIGHTS = np.array([0.6, 0.25, 0.15])
_APPS_PER_GENRE = 500
# The mixture that an install's genre is drawn from: global popularity, a news interest, or a hobby unrelated to news.
_POPULAR, _INTEREST, _HOBBY = range(3)
_COMPONENT_WEIGHTS = np.array([0.62, 0.23, 0.15])


class Population:
    """All users, in order of sign-up."""

    def __init__(self, rng: Generator, taxonomy: Taxonomy, preset: Preset) -> None:
        self.taxonomy, self.preset = taxonomy, preset
        count = preset.initial_user_count + preset.day_count * preset.new_users_per_day
        is_reader = rng.random(count) >= preset.share_never_reading
        # Each user's topics, the strongest first.
        self.interests = sample_indices(rng, taxonomy.demand, (count, len(_INTEREST_WEIGHTS))).astype(np.int16)
        self.interest_share = rng.beta(3, 2, count)  # of a user's reads; the others follow global popularity
        self.activity = is_reader * (0.5 + rng.lognormal(0, 1, count).clip(max=40))
        self.hobby_genre = rng.integers(len(taxonomy.genres), size=count, dtype=np.int16)
        self.has_apps = ~is_reader | (rng.random(count) >= preset.share_without_apps)

    def sample_interests(self, rng: Generator, user: IntArray) -> IntArray:
        return self.interests[user, sample_indices(rng, _INTEREST_WEIGHTS, len(user))]

    def sample_app_counts(self, rng: Generator, user_count: int) -> IntArray:
        return 1 + rng.negative_binomial(3, 3 / (2 + self.preset.apps_per_user), user_count)

    def generate_installs(self, rng: Generator, user: IntArray, installed_at: TimestampArray) -> pa.Table:
        """Return one install for each entry of `user` that has apps."""
        user, installed_at, genres = user[self.has_apps[user]], installed_at[self.has_apps[user]], self.taxonomy.genres
        component = sample_indices(rng, _COMPONENT_WEIGHTS, len(user))
        interest_genre = self.taxonomy.topic_genre[self.sample_interests(rng, user)]
        popular_genre = sample_indices(rng, 1 / (np.arange(len(genres)) + 3.0), len(user))
        conditions = [(component == _INTEREST) & (interest_genre >= 0), component == _HOBBY]
        genre = np.select(conditions, [interest_genre, self.hobby_genre[user]], popular_genre)
        app = (_APPS_PER_GENRE * rng.random(len(user)) ** 2).astype(np.int64)
        subgenre_count = self.preset.subgenre_count
        names = [
            name if subgenre_count == 1 or normalize_label(name) in PAPER_IGNORED_GENRES else f"{name} {index + 1}"
            for name in genres
            for index in range(subgenre_count)
        ]
        columns = {
            "user_id": format_ids("u", user),
            "app_id": format_ids("app", genre * _APPS_PER_GENRE + app),
            "genre": pa.array(names).take(genre * subgenre_count + app % subgenre_count),
            "installed_at": format_timestamps(installed_at),
        }
        return pa.table(columns)


def generate_reads(
    rng: Generator, users: Population, articles: list[Articles], visitors: IntArray, starts: TimestampArray, end: int
) -> pa.Table:
    """Return the reads before `end`, in time order, of the sessions that `visitors` begin at `starts`."""
    lengths = rng.geometric(1 / READS_PER_SESSION, len(visitors))
    position = np.arange(lengths.sum()) - np.repeat(lengths.cumsum() - lengths, lengths)
    read_at = np.repeat(starts, lengths) + (2 * MINUTE_US * (position + rng.random(lengths.sum()))).astype(np.int64)
    order = np.argsort(read_at, kind="stable")[: np.count_nonzero(read_at < end)]
    user, read_at = np.repeat(visitors, lengths)[order], read_at[order]
    article = _sample_articles(rng, articles, read_at, *_sample_topic_ranges(rng, users, user))
    columns = {"user_id": format_ids("u", user), "article_id": format_ids("a", article)}
    return pa.table(columns | {"read_at": format_timestamps(read_at)}).filter(article >= 0)


def _sample_topic_ranges(rng: Generator, users: Population, user: IntArray) -> tuple[IntArray, IntArray]:
    """Return a range [first, stop) of topics for each read: one interest, its whole category, or all topics."""
    topic, topic_category = users.sample_interests(rng, user), users.taxonomy.topic_category
    quantile = rng.random(len(user)) / users.interest_share[user]
    conditions, category = [quantile < _EXACT_TOPIC_SHARE, quantile < 1], topic_category[topic]
    first = np.select(conditions, [topic, topic_category.searchsorted(category, "left")], 0)
    stop = np.select(conditions, [topic + 1, topic_category.searchsorted(category, "right")], len(topic_category))
    return first, stop


def _sample_articles(
    rng: Generator, articles: list[Articles], read_at: TimestampArray, first: IntArray, stop: IntArray
) -> IntArray:
    """Sample an article of the topics [first, stop) by decayed popularity for each read; -1 if none is published."""
    topic = np.concatenate([day.topic for day in articles])
    order = np.argsort(topic, kind="stable")
    index, published_at, popularity, half_life_us = (
        np.concatenate([getattr(day, column) for day in articles])[order]
        for column in ("index", "published_at", "popularity", "half_life_us")
    )
    topic_offsets = topic[order].searchsorted(np.arange(stop.max(initial=0) + 1))
    result = np.full(len(read_at), -1)
    intervals, offsets = np.unique(read_at // _REFRESH_INTERVAL_US, return_index=True)
    for interval, reads in zip(intervals, np.split(np.arange(len(read_at)), offsets)[1:], strict=True):
        age = interval * _REFRESH_INTERVAL_US - published_at
        cumulative = np.append(0, np.cumsum((age > 0) * popularity * np.exp2(-np.abs(age) / half_life_us)))
        low, high = cumulative[topic_offsets[first[reads]]], cumulative[topic_offsets[stop[reads]]]
        is_stale = high - low < 1e-4 * cumulative[-1]  # then the read chooses among all topics
        low, high = np.where(is_stale, 0, low), np.where(is_stale, cumulative[-1], high)
        if cumulative[-1] > 0:
            result[reads] = index[cumulative.searchsorted(rng.uniform(low, high)) - 1]
    return result
