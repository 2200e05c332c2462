"""A day of NTL as a plain script: COPY out, pandas, faiss, COPY in.

It starts from the tables of `copy_raw_logs`, in UTC. It evaluates the paper's four models on the day, then publishes
every known user's list: `ntl_c2` if cold and `poprank_c2` if warm. It has no checks, reasons or list rules.
"""

import io
import tempfile
from contextlib import closing
from datetime import timedelta

import faiss
import numpy as np
import pandas as pd
import psycopg2
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import scipy.sparse

from ntl_tasks.config.settings import PAPER_IGNORED_GENRES

K, DEPTH, NEIGHBOR_COUNT, MIN_SIMILARITY = 15, 30, 100, 0.1
WINDOW, DAY = timedelta(days=21), timedelta(days=1)
CHUNK_SIZE = 50_000
rng = np.random.default_rng(0)


def run_day(url, day):
    """Fill bare.lists, and return {model: (users, NDCG)}."""
    start = pd.Timestamp(day, tz="UTC")
    with closing(psycopg2.connect(url)) as connection, connection.cursor() as cursor:
        user_ids, reads, installs, articles = extract_logs(cursor, start - WINDOW, start + DAY)
        metrics = evaluate_day(reads, installs, articles, len(user_ids), start)
        publish_lists(cursor, generate_release(reads, installs, articles, user_ids, start + DAY))
        connection.commit()
    return metrics


def copy_to_frame(cursor, query, *parameters):
    with tempfile.TemporaryFile() as file:
        cursor.copy_expert(cursor.mogrify(f"COPY ({query}) TO STDOUT (FORMAT csv, HEADER)", parameters), file)
        file.seek(0)
        return pd.read_csv(file, engine="pyarrow")


def extract_logs(cursor, since, until):
    articles = copy_to_frame(cursor, "SELECT article_id, category, subcategory, published_at FROM bare.articles")
    articles["c1"] = articles.groupby("category").ngroup()
    articles["c2"] = articles.groupby(["category", "subcategory"]).ngroup()
    reads = copy_to_frame(cursor, "SELECT * FROM bare.reads WHERE read_at >= %s AND read_at < %s", since, until)
    reads["article"] = pd.Index(articles.article_id).get_indexer(reads.pop("article_id"))
    installs = copy_to_frame(
        cursor,
        "SELECT * FROM bare.installs WHERE installed_at < %s AND lower(genre) NOT IN %s",
        until,
        PAPER_IGNORED_GENRES,
    )
    users, user_ids = pd.factorize(pd.concat([reads.pop("user_id"), installs.pop("user_id")]))
    reads["user"], installs["user"] = users[: len(reads)], users[len(reads) :]
    installs["genre"], installs["app"] = pd.factorize(installs.genre)[0], pd.factorize(installs.pop("app_id"))[0]
    installs = installs.sort_values("installed_at").drop_duplicates(["user", "app"])
    return user_ids, reads, installs, articles


def count_pairs(rows, columns, shape):
    return scipy.sparse.csr_array((np.ones(len(rows), np.float32), (rows, columns)), shape=shape)


def build_matrices(reads, installs, articles, user_count, as_of):
    """Return the history, G, and C for each level."""
    recent = reads[(reads.read_at >= as_of - WINDOW) & (reads.read_at < as_of)]
    apps = installs[installs.installed_at < as_of]
    history = count_pairs(recent.user, recent.article, (user_count, len(articles))).sign()
    by_level = {
        level: history @ count_pairs(articles.index, articles[level], (len(articles), articles[level].max() + 1))
        for level in ("c1", "c2")
    }
    return history, count_pairs(apps.user, apps.genre, (user_count, installs.genre.max() + 1)), by_level


def has_entries(matrix):
    return np.diff(matrix.indptr) > 0


def find_neighborhoods(queries, profiles, history):
    """Return queries × users, with each neighbor's weight in the mean."""
    warm = np.flatnonzero(has_entries(history) & has_entries(profiles))
    query_vectors, corpus_vectors = queries.toarray(), profiles[warm].toarray()
    faiss.normalize_L2(query_vectors)
    faiss.normalize_L2(corpus_vectors)
    index = faiss.IndexFlatIP(corpus_vectors.shape[1])
    index.add(corpus_vectors)
    cosines, indices = index.search(query_vectors, NEIGHBOR_COUNT)
    is_neighbor = cosines >= MIN_SIMILARITY
    shape = len(query_vectors), profiles.shape[0]
    members = count_pairs(np.nonzero(is_neighbor)[0], warm[indices[is_neighbor]], shape)
    return scipy.sparse.diags_array(1 / np.maximum(is_neighbor.sum(axis=1), 1)) @ members


def compute_interests(neighbors, category_counts):
    """Equations 6 and 7, and popularity for a user without neighbors."""
    scores = (neighbors @ category_counts).toarray()
    scores[~has_entries(neighbors)] = compute_popularity(category_counts)
    return scores


def compute_popularity(category_counts):
    return category_counts.sum(axis=0, dtype=np.float64)[np.newaxis] / category_counts.sum(dtype=np.float64)


def select_top_articles(scores, category, user_count, depth):
    """Return the articles and scores of each user's top categories, each shuffled and read from a random offset.

    `scores` has a row for each user, or one for all. `category` is a Series, by candidate.
    """
    shuffled = category.sample(frac=1, random_state=rng).sort_values(kind="stable").index.to_numpy()
    sizes = np.bincount(category, minlength=scores.shape[1])
    order = np.argsort(-scores, axis=1)[:, : np.count_nonzero(sizes == 0) + depth]
    ends, positions = sizes[order].cumsum(axis=1), np.arange(min(depth, len(shuffled)))
    ranks = np.array([row.searchsorted(positions, "right") for row in ends])
    categories = np.take_along_axis(order, ranks, axis=1)
    offsets = (positions + rng.integers(2**20, size=(user_count, 1))) % sizes[categories]
    ranked = shuffled[(sizes.cumsum() - sizes)[categories] + offsets]
    return ranked, np.broadcast_to(np.take_along_axis(scores, categories, axis=1), ranked.shape)


def contains_entries(matrix, users, ranked):
    return matrix[users.repeat(ranked.shape[1]), ranked.ravel()].reshape(ranked.shape) > 0


def evaluate_day(reads, installs, articles, user_count, start):
    history, profiles, by_level = build_matrices(reads, installs, articles, user_count, start)
    candidates = articles[(articles.published_at >= start) & (articles.published_at < start + DAY)]
    today = reads[(reads.read_at >= start) & ~has_entries(history)[reads.user]]
    apps = installs.join(today.groupby("user").read_at.min(), on="user", how="inner").query("installed_at < read_at")
    today = today[today.article.isin(candidates.index)]
    held_out = count_pairs(today.user, today.article, history.shape)
    queries = count_pairs(apps.user, apps.genre, profiles.shape)
    users = np.flatnonzero(has_entries(held_out) & has_entries(queries))
    neighbors = find_neighborhoods(queries[users], profiles, history)
    discounts = 1 / np.log2(np.arange(K) + 2)
    ideal = discounts.cumsum()[np.minimum(np.diff(held_out.indptr)[users], K) - 1]
    metrics = {}
    for level, matrix in by_level.items():
        for model, scores in (("ntl", compute_interests(neighbors, matrix)), ("poprank", compute_popularity(matrix))):
            hits = contains_entries(held_out, users, select_top_articles(scores, candidates[level], len(users), K)[0])
            metrics[f"{model}_{level}"] = len(users), float(np.mean(hits @ discounts / ideal))
    return metrics


def generate_release(reads, installs, articles, user_ids, end):
    """Yield tables of user_id, articles and scores, the last two as PostgreSQL array literals."""
    history, profiles, by_level = build_matrices(reads, installs, articles, len(user_ids), end)
    category = articles.c2[(articles.published_at >= end - DAY) & (articles.published_at < end)]
    warm, cold = np.flatnonzero(has_entries(history)), np.flatnonzero(~has_entries(history) & has_entries(profiles))
    neighbors, popular = find_neighborhoods(profiles[cold], profiles, history), compute_popularity(by_level["c2"])
    article_ids = pa.table({"id": articles.article_id})["id"].combine_chunks().cast(pa.string())
    for segment in (cold, warm):
        for first in range(0, len(segment), CHUNK_SIZE):
            chunk = slice(first, first + CHUNK_SIZE)
            users = segment[chunk]
            scores = popular if segment is warm else compute_interests(neighbors[chunk], by_level["c2"])
            ranked, scores = select_top_articles(scores, category, len(users), DEPTH + K)  # some will have been read
            is_unread = ~contains_entries(history, users, ranked)
            is_selected = is_unread & (is_unread.cumsum(axis=1) <= DEPTH)
            offsets = np.append(0, is_selected.sum(axis=1).cumsum())
            score_texts = pa.array(scores[is_selected].astype(np.float32)).cast(pa.string())
            yield pa.table(
                {
                    "user_id": user_ids[users],
                    "articles": format_arrays(offsets, article_ids.take(ranked[is_selected])),
                    "scores": format_arrays(offsets, score_texts),
                }
            )


def format_arrays(offsets, texts):
    return pc.binary_join_element_wise("{", pc.binary_join(pa.ListArray.from_arrays(offsets, texts), ","), "}", "")


def publish_lists(cursor, tables):
    cursor.execute("CREATE TABLE bare.new_lists (user_id text, articles text[], scores real[])")
    for table in tables:
        text = io.BytesIO()
        pyarrow.csv.write_csv(table, text)
        text.seek(0)
        cursor.copy_expert("COPY bare.new_lists FROM STDIN (FORMAT csv, HEADER)", text, 1 << 20)
    cursor.execute("""
        ALTER TABLE bare.new_lists ADD PRIMARY KEY (user_id);
        DROP TABLE IF EXISTS bare.lists;
        ALTER TABLE bare.new_lists RENAME TO lists""")
