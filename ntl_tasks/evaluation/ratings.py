"""The `ratings` protocol: seeded five-fold cross-validation over the latest rating of each (user, article)."""

import logging
from collections.abc import Iterator, Sequence

import numpy as np
from scipy.sparse import csr_array

from ntl_tasks.common.arrays import to_string_array
from ntl_tasks.common.hashing import hash_strings
from ntl_tasks.common.sparse import build_csr, filter_entries, get_row_indices, with_values
from ntl_tasks.common.timestamps import MAX_TIMESTAMP, MIN_TIMESTAMP
from ntl_tasks.config import Settings
from ntl_tasks.data.context import ArticleTable, LazyStringColumn
from ntl_tasks.data.event_index import EventIndex
from ntl_tasks.errors import NtlError
from ntl_tasks.evaluation.intervals import MetricSum
from ntl_tasks.models.base import RatingModel
from ntl_tasks.models.collaborative.interactions import select_rated
from ntl_tasks.models.registry import get_model_class
from ntl_tasks.text.tokenizer import hash_bigram

log = logging.getLogger(__name__)

RATING_MODELS = ("content", "user_knn", "item_knn", "svd")
FOLD_COUNT = 5


def run_ratings_protocol(event_index: EventIndex, names: Sequence[str], settings: Settings) -> Iterator[MetricSum]:
    models: dict[str, RatingModel] = {}
    for name in names:
        if not issubclass(model_class := get_model_class(name), RatingModel):
            choices = f"{', '.join(RATING_MODELS)}, or a plug-in that derives from RatingModel"
            raise NtlError(f"{name} ranks articles but predicts no ratings. Choose from: {choices}.")
        models[name] = model_class(settings)
    articles = _get_latest_articles(event_index)
    for fold, (train, test) in enumerate(split_folds(event_index, settings.seed)):
        for name, model in models.items():
            predictions = model.predict_ratings(train, with_values(test, np.ones(test.nnz)), articles)
            if np.shape(predictions) != (test.nnz,) or not np.isfinite(predictions).all():
                raise NtlError(f"Model {name!r} must return {test.nnz} finite values from `predict_ratings`.")
            errors = np.clip(predictions, train.data.min(), train.data.max()) - test.data
            for metric, value in (("rmse", np.sqrt(np.mean(errors**2))), ("mae", np.mean(np.abs(errors)))):
                yield MetricSum("ratings", "all", name, metric, None, fold, float(value) * len(errors), len(errors))
        log.info("Evaluated fold %d of %d, with %d ratings", fold + 1, FOLD_COUNT, test.nnz)


def split_folds(event_index: EventIndex, seed: int) -> Iterator[tuple[csr_array, csr_array]]:
    """Yield (train, test), users × articles. The folds have equal sizes, and depend only on the ids and `seed`."""
    users = np.arange(len(event_index.user_ids), dtype=np.int32)
    reads = event_index.get_interactions(users, MIN_TIMESTAMP, MAX_TIMESTAMP)
    history = build_csr(reads.rating, reads.article, reads.indptr, len(event_index.article_ids))
    ratings = select_rated(history, reads.rating)
    if ratings.nnz < FOLD_COUNT:
        raise NtlError(
            f"The ratings protocol needs at least {FOLD_COUNT} ratings, and the logs hold {ratings.nnz}. Give the "
            "reads a `rating` column (see `columns` under [sources.reads]), or use --protocol replay, which needs none."
        )
    seeds = (event_index.user_hashes ^ hash_strings(to_string_array([f"folds {seed}"])))[get_row_indices(ratings)]
    keys = hash_bigram(seeds, event_index.article_hashes[ratings.indices])  # type: ignore[arg-type]
    folds = np.empty(ratings.nnz, np.int8)
    folds[np.argsort(keys)] = np.arange(ratings.nnz) % FOLD_COUNT
    for fold in range(FOLD_COUNT):
        yield filter_entries(ratings, folds != fold), filter_entries(ratings, folds == fold)


def _get_latest_articles(event_index: EventIndex) -> ArticleTable:
    catalog = event_index.catalog
    rows = catalog.get_rows_as_of(MAX_TIMESTAMP)[:-1]
    return ArticleTable(
        event_index.article_hashes,
        catalog.category[rows],
        catalog.subcategory[rows],
        catalog.published_at[rows],
        LazyStringColumn(catalog.title, rows),
        LazyStringColumn(catalog.text, rows),
        np.zeros(len(rows), bool),
    )
