"""Writing a release: its candidates, reasons and lists by binary COPY, then its own row."""

import json
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.sparse import csr_array

from ntl_tasks.common.arrays import IndexArray
from ntl_tasks.common.timestamps import to_datetime
from ntl_tasks.config import Settings
from ntl_tasks.serving.release import Neighborhoods, RankedLists, RecommendationBatch, ReleaseMetadata
from ntl_tasks.store.db.copy import Column, encode_copy, encode_records, send_copy
from ntl_tasks.store.db.engine import Transaction
from ntl_tasks.store.releases.duplicate_clusters import write_duplicate_clusters


def write_release_contents(
    transaction: Transaction, metadata: ReleaseMetadata, batches: Iterable[RecommendationBatch]
) -> int:
    """Store the candidates, reasons and lists under a new release id, and return that id."""
    release_id = transaction.fetch_value("release_writer.allocate_release_id")
    streams = (
        (f"release_writer.copy_{table}", encode_copy([np.full(len(columns[0]), release_id, np.int32), *columns]))
        for table, columns in _iter_tables(metadata, batches)
    )
    with ThreadPoolExecutor(1) as encoder:  # encodes the next batch while the server inserts this one
        future = encoder.submit(next, streams, None)
        while stream := future.result():
            future = encoder.submit(next, streams, None)
            send_copy(transaction, *stream)
    transaction.run("release_writer.index_candidate_categories", release_id=release_id)
    write_duplicate_clusters(transaction, release_id, to_datetime(metadata.as_of))
    return release_id


def insert_release(
    transaction: Transaction, release_id: int, metadata: ReleaseMetadata, settings: Settings, **columns: int | str
) -> None:
    """Insert the row of ntl_data.releases. `columns` are its kind, user and article counts, versions and run."""
    serving, default_list = settings.serving, metadata.default_batch.lists
    indices, scores, codes = (array[0].as_py() for array in _build_list_arrays(default_list, np.zeros(1, np.int32)))
    transaction.run(
        "release_writer.insert_release",
        release_id=release_id,
        as_of=to_datetime(metadata.as_of),
        k=serving.k,
        category_share=serving.max_category_share,
        cold_model=metadata.cold_model,
        warm_model=metadata.warm_model,
        fallback_model=metadata.fallback_model,
        default_model=metadata.fallback_model if default_list.is_fallback[0] else metadata.cold_model,
        default_depth=serving.k + serving.spare,
        default_candidate_indices=indices,
        default_scores=scores,
        default_reason_codes=codes,
        candidates=len(metadata.article_ids),
        subcategories=metadata.subcategories.to_pylist(),
        settings=json.dumps(settings.dump_ranking_settings()),
        overview=metadata.overview,
        **columns,
    )


def _iter_tables(
    metadata: ReleaseMetadata, batches: Iterable[RecommendationBatch]
) -> Iterator[tuple[str, list[Column]]]:
    """Yield the table name and the columns after release_id of each COPY."""
    clusters = metadata.duplicate_clusters.astype(np.int32)
    yield "candidates", [np.arange(len(clusters), dtype=np.int32), clusters, metadata.article_ids, metadata.categories]

    stored_codes = np.empty(0, np.int32)
    for batch in chain([metadata.default_batch], batches):
        if (is_new := ~np.isin(batch.reason_codes, stored_codes)).any():
            stored_codes = np.concatenate([stored_codes, batch.reason_codes[is_new]])
            yield "reasons", [batch.reason_codes[is_new].astype(np.int32), batch.reason_texts.filter(is_new)]
            if (quoted_ids := batch.quoted_article_ids) is not None:
                is_quoted = is_new & quoted_ids.is_valid().to_numpy(zero_copy_only=False)
                yield "quoted_articles", [batch.reason_texts.filter(is_quoted), quoted_ids.filter(is_quoted)]
        if batch is not metadata.default_batch and len(batch.user_ids):
            yield "user_recommendations", _build_user_columns(batch, clusters)


def _build_user_columns(batch: RecommendationBatch, clusters: IndexArray) -> list[Column]:
    order = pc.sort_indices(batch.user_ids).to_numpy().astype(np.int64)  # B-tree inserts are cheaper in key order
    user_ids, seen = batch.user_ids.take(order), batch.seen[order]
    read = csr_array((np.ones(seen.nnz, bool), clusters[seen.indices], seen.indptr), shape=seen.shape)
    read.sum_duplicates()
    is_empty = pa.array(np.diff(read.indptr) == 0)
    return [
        batch.is_warm[order],
        batch.lists.is_fallback[order],
        user_ids,
        *_build_list_arrays(batch.lists, order),
        pa.LargeListArray.from_arrays(read.indptr, read.indices.astype(np.int32), mask=is_empty),
        _pack_neighborhoods(batch.neighborhoods).take(pc.index_in(user_ids, batch.neighborhoods.user_ids)),
    ]


def _build_list_arrays(lists: RankedLists, rows: IndexArray) -> list[pa.LargeListArray]:
    """Return the candidate indices, scores and reason codes of `rows`, without padding."""
    candidates, scores = lists.candidates[rows].astype(np.int32), lists.scores[rows].astype(np.float32)
    scores[np.abs(scores) < np.finfo(np.float32).smallest_normal] = 0  # no subnormals, and no -0
    is_filled = candidates >= 0
    offsets = np.cumulative_sum(is_filled.sum(axis=1), include_initial=True)
    columns = candidates, scores, lists.reasons[rows].astype(np.int32)
    return [pa.LargeListArray.from_arrays(offsets, values[is_filled]) for values in columns]


def _pack_neighborhoods(neighborhoods: Neighborhoods) -> pa.LargeBinaryArray:
    """Pack (int32, float32) pairs: the size with the mean similarity, then each interest with its score."""
    pairs = np.empty((len(neighborhoods.sizes), 1 + neighborhoods.interests.shape[1]), ">i4, >f4")
    pairs["f0"] = np.column_stack([neighborhoods.sizes, neighborhoods.interests])
    pairs["f1"] = np.column_stack([neighborhoods.mean_similarity, neighborhoods.interest_scores])
    return encode_records(pairs)
