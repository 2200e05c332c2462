"""Event indexes from literal tables, and a model's lists for them, without a database."""

from datetime import UTC, datetime

import numpy as np

from ntl_tasks.common.arrays import to_string_array
from ntl_tasks.common.timestamps import HOUR_US, MAX_TIMESTAMP, MIN_TIMESTAMP, floor_to_midnight, to_timestamp
from ntl_tasks.config import Settings
from ntl_tasks.data.event_index import build_event_index
from ntl_tasks.data.events import Catalog, Events, Installs, Reads
from ntl_tasks.data.snapshot import build_snapshot
from ntl_tasks.models.trainer import train_models
from ntl_tasks.ranking.constraints import RankingConstraints
from ntl_tasks.serving.recommender import BatchRecommender

MIDNIGHT = to_timestamp(datetime(2024, 3, 10, tzinfo=UTC))


def hour_to_timestamp(count):
    """Return the timestamp `count` hours after MIDNIGHT."""
    return MIDNIGHT + round(count * HOUR_US)


def make_article(id, category, at=-1, **fields):
    """`at` is the hour of publication. `fields`: subcategory, title, text, inferred, withdrawn_at, updated_at."""
    return {"id": id, "category": category, "at": at, **fields}


def make_event_index(reads=(), articles=(), installs=(), since=MIN_TIMESTAMP):
    """Reads are (user, article, hour[, rating]); installs are (user, genre, count[, hour])."""
    users = _index_by_name([row[0] for row in (*reads, *installs)])
    article_ids = _index_by_name([row[1] for row in reads] + [row["id"] for row in articles])
    genres = _index_by_name([row[1] for row in installs])

    def to_indices(names, indices):
        return np.array([indices[name] for name in names], np.int32)

    def to_timestamps(values, missing=MIN_TIMESTAMP):
        return np.array([missing if value is None else hour_to_timestamp(value) for value in values], np.int64)

    def get_column(name):
        return [row.get(name) for row in articles]

    ratings = np.array([row[3] if len(row) > 3 else None for row in reads], np.float32)
    return build_event_index(
        Events(
            to_string_array(list(users)),
            to_string_array(list(article_ids)),
            to_string_array(list(genres)),
            Reads(
                to_indices([row[0] for row in reads], users),
                to_indices([row[1] for row in reads], article_ids),
                to_timestamps([row[2] for row in reads]),
                None if np.isnan(ratings).all() else ratings,
            ),
            Installs(
                to_indices([row[0] for row in installs], users),
                to_indices([row[1] for row in installs], genres),
                to_timestamps([row[3] if len(row) > 3 else None for row in installs]),
                np.array([row[2] for row in installs], np.int32),
            ),
            Catalog(
                to_indices(get_column("id"), article_ids),
                to_timestamps(get_column("updated_at")),
                *(to_string_array(get_column(name)) for name in ("category", "subcategory", "title", "text")),
                to_timestamps(get_column("at")),
                np.array(get_column("inferred"), bool),
                to_timestamps(get_column("withdrawn_at"), MAX_TIMESTAMP),
            ),
            since,
        )
    )


def get_user_indices(event_index, user_ids):
    indices = _index_by_name(event_index.user_ids.to_pylist())
    return np.array([indices[user] for user in user_ids], np.int32)


def make_recommender(event_index, model, at=0, settings=None, served=False):
    settings = settings or Settings()
    trained = train_models(event_index, floor_to_midnight(hour_to_timestamp(at), settings.timezone), [model], settings)
    snapshot = build_snapshot(event_index, hour_to_timestamp(at), settings, trained.matrices.vocabulary)
    create = RankingConstraints.create_for_serving if served else RankingConstraints.create_unconstrained
    return BatchRecommender(model, trained, snapshot, create(snapshot.context, settings), settings)


def to_scored_ids(context, candidates, scores):
    """Return each list as [(article id, score), ...]."""
    ids = context.candidate_ids.to_pylist()
    return [
        [(ids[candidate], float(score)) for candidate, score in zip(*row, strict=True) if candidate >= 0]
        for row in zip(candidates, scores, strict=True)
    ]


def recommend_by_user(event_index, model, user_ids, at=0, settings=None, served=False):
    """Return {user: [(article id, score), ...]} as of the hour `at`."""
    recommender = make_recommender(event_index, model, at, settings, served)
    lists = recommender.recommend(get_user_indices(event_index, user_ids))
    return dict(zip(user_ids, to_scored_ids(recommender.snapshot.context, lists.candidates, lists.scores), strict=True))


def _index_by_name(names):
    return {name: index for index, name in enumerate(dict.fromkeys(names))}
