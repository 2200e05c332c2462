"""Small random logs as dense tables, for comparing models with naive reference implementations."""

from dataclasses import dataclass

import numpy as np
from hypothesis import strategies as st
from scipy.sparse import csr_array

from ntl_tasks.common.arrays import to_string_array
from ntl_tasks.common.hashing import hash_strings
from ntl_tasks.config import Settings
from tests.support.factories import get_user_indices, make_article, make_event_index, make_recommender, to_scored_ids

NOW = 6


@dataclass
class RatingTable:
    """Users and articles are in the order of their hashes, which is also the order of equal neighbors."""

    users: list
    articles: list
    published_at: np.ndarray
    read_at: np.ndarray  # users × articles, NaN for none
    ratings: np.ndarray  # likewise

    @property
    def candidates(self):
        return np.flatnonzero(self.published_at >= NOW - 24)

    @property
    def is_read(self):
        """The mask of each user's own history."""
        return ~np.isnan(self.read_at)

    @property
    def is_in_matrix(self):
        """The mask of the interaction matrix: the reads before the fit, and those of the candidates."""
        return self.is_read & ((self.read_at < 0) | (self.published_at >= NOW - 24))

    def score_with_model(self, model, with_ratings=False, catalog=None, **settings):
        """For each user, {column: score} over all their unread candidates, or None on the fallback."""
        reads = [
            (self.users[u], self.articles[i], self.read_at[u, i], self.ratings[u, i] if with_ratings else None)
            for u, i in np.argwhere(self.is_read)
        ]
        rows = [
            make_article(id, at=at, **(catalog[i] if catalog else {"category": "news"}))
            for i, (id, at) in enumerate(zip(self.articles, self.published_at, strict=True))
        ]
        event_index = make_event_index(reads, rows, [(user, "sports", 1) for user in self.users])
        recommender = make_recommender(
            event_index, model, NOW, Settings(serving={"k": len(rows), "candidate_hours": 24}, **settings)
        )
        lists = recommender.recommend(get_user_indices(event_index, self.users))
        return [
            None if is_fallback else {self.articles.index(id): score for id, score in entries}
            for entries, is_fallback in zip(
                to_scored_ids(recommender.snapshot.context, lists.candidates, lists.scores),
                lists.is_fallback,
                strict=True,
            )
        ]

    def select_unread(self, user, scores):
        return {i: scores[i] for i in self.candidates.tolist() if not self.is_read[user, i]}


@st.composite
def generate_rating_tables(draw, newest=5):
    """Articles date from the hour -60 to `newest`, and are read from then until NOW. Ratings run from -2 to 2."""
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    shape = draw(st.sampled_from([(3, 3), (8, 12), (25, 14)]))
    published_at = np.append(rng.uniform(-60, newest, shape[1] - 1), -1)
    read = rng.random(shape) < draw(st.sampled_from([0.15, 0.5]))
    read_at, ratings = rng.uniform(published_at, NOW, shape), rng.integers(-4, 5, shape) / 2
    read[:2, -1], ratings[:2, -1], read_at[:2, -1] = True, (-2, 2), -0.5  # so that the ratings vary
    users, articles = (
        _sort_by_hash([f"{kind}{n}" for n in range(count)]) for kind, count in zip("ua", shape, strict=True)
    )
    return RatingTable(users, articles, published_at, np.where(read, read_at, np.nan), np.where(read, ratings, np.nan))


def to_sparse(table):
    """An entry for each cell that is not NaN, zeros too."""
    indices = np.nonzero(~np.isnan(table))
    return csr_array((table[indices], indices), shape=table.shape)


def compute_cosine(left, right):
    norm_product = np.linalg.norm(left) * np.linalg.norm(right)
    return round(left @ right / norm_product, 12) if norm_product > 1e-9 else 0


def _sort_by_hash(ids):
    return [ids[row] for row in np.argsort(hash_strings(to_string_array(ids)))]
