"""The synthetic catalog: its taxonomy, and articles with log-normal popularity and some near-duplicates."""

import tomllib
import zlib
from importlib import resources

import numpy as np
import pyarrow as pa
from numpy.random import Generator

from ntl_tasks.common.arrays import FloatArray, IntArray
from ntl_tasks.common.timestamps import HOUR_US
from ntl_tasks.synthetic.sampling import format_ids, format_timestamps, sample_indices, sample_timestamps

_DUPLICATE_SHARE = 0.03
_PUBLISHING_HOURS = np.array([2, 1, 1, 1, 2, 4, 8, 10, 11, 12, 12, 11, 10, 10, 11, 11, 10, 9, 7, 6, 5, 4, 3, 2])


class Taxonomy:
    """Categories, topics and app genres. A topic is a subcategory. Topics are sorted by category."""

    def __init__(self, rng: Generator, category_count: int) -> None:
        vocabulary = tomllib.loads((resources.files(__package__) / "vocabulary.toml").read_text("utf-8"))
        self.headlines, self.genres = vocabulary["headlines"], vocabulary["genres"]
        self.categories = dict(list(vocabulary["categories"].items())[:category_count])
        rows = []
        for index, category in enumerate(self.categories.values()):
            # The genres that the followers of the category's topics tend to install. -1 is none.
            linked_genres = [self.genres.index(genre) for genre in category["genres"]] or [-1]
            for rank, topic in enumerate(category["topics"]):
                rows.append((topic, index, linked_genres[rank % len(linked_genres)], 1 / ((index + 5) * (rank + 1.5))))
        # By topic, `demand` is its weight among users' interests, and `supply` its weight among articles.
        self.topics, self.topic_category, self.topic_genre, self.demand = map(np.array, zip(*rows, strict=True))
        self.supply = self.demand**0.7 * rng.lognormal(0, 0.3, len(rows))

    def generate_headlines(self, rng: Generator, topics: IntArray) -> tuple[list[str], FloatArray]:
        """Return a headline for each of `topics`, and the factor that its event phrase contributes to popularity."""
        categories, fields = list(self.categories.values()), ("templates", "first_name", "last_name", "city", "ending")
        samples = {field: rng.choice(self.headlines[field], len(topics)).tolist() for field in fields}
        titles, effects = [], []
        for row, (role, event) in enumerate(rng.random((len(topics), 2)).tolist()):
            category = categories[self.topic_category[topics[row]]]
            words = {field: values[row] for field, values in samples.items()}
            words["role"] = category["roles"][int(role * len(category["roles"]))]
            words["event"] = category["events"][int(event * len(category["events"]))]
            titles.append(words["templates"].format(topic=self.topics[topics[row]], **words))
            effects.append(0.5 + zlib.crc32(words["event"].encode()) / 2**32)  # arbitrary, but constant across days
        return titles, np.array(effects)


class Articles:
    """`count` articles published within the interval `day`, numbered from `offset`."""

    def __init__(self, rng: Generator, taxonomy: Taxonomy, offset: int, count: int, day: tuple[int, int]) -> None:
        self.index = offset + np.arange(count)
        self.published_at = np.sort(sample_timestamps(rng, _PUBLISHING_HOURS, day, count))
        self.topic = sample_indices(rng, taxonomy.supply, count)
        self.title, title_effect = taxonomy.generate_headlines(rng, self.topic)
        # The sampling weight at publication. Most of its variance is noise that no catalog column predicts.
        self.popularity = (taxonomy.demand / taxonomy.supply)[self.topic] * title_effect * rng.lognormal(0, 1.3, count)
        for duplicate in (1 + np.flatnonzero(rng.random(count - 1) < _DUPLICATE_SHARE)).tolist():
            original = rng.integers(max(0, duplicate - 1 - count // 10), duplicate)
            self.topic[duplicate], self.popularity[duplicate] = self.topic[original], self.popularity[original] / 2
            self.title[duplicate] = rng.choice(taxonomy.headlines["duplicate_templates"]).format(self.title[original])
        self.half_life_us = 3 * HOUR_US * rng.lognormal(0, 0.4, count)  # of `popularity`

    def to_table(self, taxonomy: Taxonomy) -> pa.Table:
        columns = {
            "article_id": format_ids("a", self.index),
            "category": pa.array(list(taxonomy.categories)).take(taxonomy.topic_category[self.topic]),
            "subcategory": taxonomy.topics[self.topic],
            "title": self.title,
            "published_at": format_timestamps(self.published_at),
        }
        return pa.table(columns)
