"""The near-duplicate clusters that a block covers. Unlike the ranking's, they include non-candidates."""

from datetime import datetime, timedelta

import numpy as np
import pyarrow.compute as pc
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from ntl_tasks.common.arrays import to_string_array
from ntl_tasks.common.timestamps import MAX_TIMESTAMP, MIN_TIMESTAMP, to_timestamp
from ntl_tasks.data.generic_titles import encode_titles, find_placeholders, find_recurring
from ntl_tasks.store.db.engine import Transaction
from ntl_tasks.store.events.statistics import fetch_first_read_times
from ntl_tasks.text.near_duplicates import cluster_duplicates

# Besides the candidates, these articles are compared in advance, so that a later block of one applies at once.
_MAX_AGE = timedelta(days=30)
_MAX_EXTRA_ARTICLES = 20_000  # on each side of the release's as_of
# A label before a headline. Without it, a block also covers the update of a headline of one or two words.
_LABEL_PATTERN = r"(?i)^\W*(updated?|breaking( news)?|live|developing|exclusive|corrected)( ?\d+)?\s*[:|–—-]\s*"
_TEXT_LENGTH = 1000  # cluster_duplicates ignores the rest


def write_duplicate_clusters(transaction: Transaction, release_id: int, as_of: datetime) -> None:
    """Replace the rows of `release_id` in ntl_data.duplicate_clusters. Its candidates must be stored already."""
    rows = transaction.fetch_all(
        "duplicate_clusters.select_articles",
        release_id=release_id,
        as_of=to_timestamp(as_of),
        since=to_timestamp(as_of - _MAX_AGE),
        extra_count=_MAX_EXTRA_ARTICLES,
        text_length=_TEXT_LENGTH,
    )
    # The revisions of an article that differ only in other fields would count as copies of its title.
    rows_by_content = {(row.article_id, row.title or "", row.text or ""): row for row in rows}
    rows = [rows_by_content[key] for key in sorted(rows_by_content)]
    encoded_ids = to_string_array([row.article_id for row in rows]).dictionary_encode()
    article_indices, article_count = encoded_ids.indices.to_numpy(), len(encoded_ids.dictionary)
    titles = pc.replace_substring_regex(to_string_array([row.title for row in rows]), _LABEL_PATTERN, "")
    published_at = np.array([row.published_at or MAX_TIMESTAMP for row in rows], np.int64)
    undated = np.flatnonzero([row.is_loaded and row.published_at is None for row in rows])
    undated_keys = np.array([rows[index].article_key for index in undated], np.int64)
    published_at[undated] = fetch_first_read_times(transaction, undated_keys)
    published_at[published_at == MAX_TIMESTAMP] = MIN_TIMESTAMP
    title_codes = encode_titles(titles)
    is_generic = find_placeholders(title_codes) | find_recurring(title_codes, published_at)
    first_rows = cluster_duplicates(pc.if_else(is_generic, None, titles), to_string_array([row.text for row in rows]))
    # Each row links its article to the first article with similar text, and to the first of its ranking cluster.
    ranking_clusters = np.array(
        [-1 - index if row.cluster_id is None else row.cluster_id for index, row in enumerate(rows)]
    )
    _, first_of_group, groups = np.unique(ranking_clusters, return_index=True, return_inverse=True)
    edges = np.tile(article_indices, 2), article_indices[np.concatenate([first_rows, first_of_group[groups]])]
    graph = coo_array((np.ones(2 * len(rows)), edges), shape=(article_count, article_count))
    _, clusters = connected_components(graph, directed=False)

    is_stored = np.bincount(clusters)[clusters] > 1
    is_stored[article_indices[[row.has_rule and row.is_loaded for row in rows]]] = True
    transaction.run(
        "duplicate_clusters.replace",
        release_id=release_id,
        article_ids=encoded_ids.dictionary.filter(is_stored).to_pylist(),
        cluster_ids=clusters[is_stored].tolist(),
    )
