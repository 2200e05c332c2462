"""The id dictionary: the integer key of each external user, article and app id, and of each genre and category."""

import functools
import hashlib
from collections.abc import Callable, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ntl_tasks.store.db import copy
from ntl_tasks.store.db.engine import Transaction
from ntl_tasks.store.events.records import NULL_KEY
from ntl_tasks.store.events.sorting import mark_run_starts

_IDS_PER_QUERY = 1 << 17
# `index_in` hashes the whole cache at each call. Above this many cached ids per row, the database's index is faster.
_MAX_CACHED_IDS_PER_ROW = 32
_EMPTY_CACHE = pa.schema({"key": pa.int32(), "external_id": pa.large_string()}).empty_table()

# The ids that a load has resolved, across its transactions, by (kind, number of erased users).
# Only an erasure deletes a key, so that number invalidates the cache.
type IdCache = dict[tuple[str, int], pa.Table]


class IdDictionary:
    """Looks up and assigns the keys of one `kind` of id. Requires `lock_event_store`."""

    def __init__(self, transaction: Transaction, cache: IdCache, kind: str) -> None:
        self._transaction, self._kind = transaction, kind
        self.key_count = fetch_key_count(transaction, kind)
        erased_rows = transaction.fetch_all("id_dictionary.erased_user_hashes") if kind == "user" else []
        self._cache, self._cache_key = cache, (kind, len(erased_rows))
        self._is_erased = None
        if erased_hashes := {bytes(row.user_hash) for row in erased_rows}:
            hash_user_id = create_user_hasher(transaction)
            self._is_erased = functools.cache(lambda user_id: hash_user_id(user_id) in erased_hashes)

    def drop_erased_users(self, rows: pa.Table) -> pa.Table:
        if self._is_erased and (erased_ids := list(filter(self._is_erased, pc.unique(rows["user_id"]).to_pylist()))):
            return rows.filter(pc.invert(pc.is_in(rows["user_id"], pa.array(erased_ids))))
        return rows

    def get_or_create_keys(self, ids: pa.ChunkedArray) -> np.ndarray:
        """Return the int64 key of each row. Only dictionary-encoded `ids` may hold nulls, which give NULL_KEY."""
        if pa.types.is_dictionary(ids.type):
            keys = self.get_or_create_keys(pa.chunked_array([chunk.dictionary for chunk in ids.chunks]))
            chunk_keys = np.split(keys, np.cumsum([len(chunk.dictionary) for chunk in ids.chunks])[:-1])
            return np.concatenate(list(map(_expand_keys, chunk_keys, ids.chunks, strict=True)))
        ids, cached = ids.cast(pa.large_string()), self._cache.get(self._cache_key, _EMPTY_CACHE)
        searched = cached if len(cached) <= _MAX_CACHED_IDS_PER_ROW * len(ids) else _EMPTY_CACHE
        keys = searched["key"].take(pc.index_in(ids, searched["external_id"])).fill_null(NULL_KEY)
        keys = keys.to_numpy().astype(np.int64)
        if len(missing_rows := np.flatnonzero(keys == NULL_KEY)):
            encoded = ids.filter(keys == NULL_KEY).dictionary_encode().combine_chunks()
            first_rows = missing_rows[mark_run_starts(np.maximum.accumulate(encoded.indices.to_numpy()))]
            # New keys follow the chunks, so they do not depend on how chunks are grouped into calls, and then the
            # ids, because the database's index is fastest in its own order.
            first_chunks = np.searchsorted(np.cumsum(list(map(len, ids.chunks))), first_rows, "right")
            distinct = pa.table({"chunk": first_chunks, "id": encoded.dictionary})
            order = pc.sort_indices(distinct, [("chunk", "ascending"), ("id", "ascending")]).to_numpy()
            distinct_keys, sorted_ids = np.empty(len(order), np.int64), encoded.dictionary.take(order)
            min_uncached_key = 0 if searched is cached else self.key_count
            distinct_keys[order] = sorted_keys = self._resolve_ids(sorted_ids, len(searched) == self.key_count)
            keys[missing_rows] = _expand_keys(distinct_keys, encoded)
            resolved = pa.table([sorted_keys, sorted_ids], schema=_EMPTY_CACHE.schema)
            self._cache[self._cache_key] = pa.concat_tables([cached, resolved.filter(sorted_keys >= min_uncached_key)])
        return keys

    def _resolve_ids(self, ids: pa.Array, are_all_new: bool) -> np.ndarray:
        """Return the keys of the distinct `ids`, and insert those that the database lacks."""
        keys = np.full(len(ids), NULL_KEY) if are_all_new else _fetch_keys(self._transaction, self._kind, ids)
        new_rows = np.flatnonzero(keys == NULL_KEY)
        keys[new_rows] = self.key_count + np.arange(len(new_rows))
        self.key_count += len(new_rows)
        for start in range(0, len(new_rows), _IDS_PER_QUERY):
            rows = new_rows[start : start + _IDS_PER_QUERY]
            columns = [pa.repeat(self._kind, len(rows)), keys[rows].astype(np.int32), ids.take(rows)]
            copy.copy_columns_in(self._transaction, "id_dictionary.copy_ids", columns)
        return keys


def fetch_key_count(transaction: Transaction, kind: str) -> int:
    """Return the greatest key plus one."""
    return transaction.fetch_value("id_dictionary.key_count", kind=kind)


def find_existing_keys(transaction: Transaction, kind: str, ids: pa.Array) -> np.ndarray:
    """Return the key of each row, or NULL_KEY for a null or an unknown id. Nothing is inserted."""
    encoded = ids.dictionary_encode()
    return _expand_keys(_fetch_keys(transaction, kind, encoded.dictionary), encoded)


def fetch_external_ids(transaction: Transaction, kind: str, sorted_keys: np.ndarray) -> pa.Array:
    parts = [copy.split_texts(None)]
    for block, key_range in iter_key_blocks(sorted_keys, _IDS_PER_QUERY):
        [(keys, ids)] = copy.fetch_raw_rows(transaction, "id_dictionary.ids_by_key", kind=kind, **key_range)
        row_by_offset = np.empty(block[-1] - block[0] + 1, np.int32)
        row_by_offset[copy.decode_integers(keys, 4) - block[0]] = np.arange(len(keys) // 4)
        parts.append(copy.split_texts(ids).take(row_by_offset[block - block[0]]))
    return pa.concat_arrays(parts)


def fetch_all_ids(transaction: Transaction, kind: str) -> set[str]:
    """For the kinds of low cardinality: genre and category."""
    return {row.external_id for row in transaction.fetch_all("id_dictionary.all_ids", kind=kind)}


def iter_key_blocks(sorted_keys: np.ndarray, block_size: int) -> Iterator[tuple[np.ndarray, dict[str, object]]]:
    """Yield blocks of `sorted_keys`, each with query parameters that select a superset of its rows."""
    for start in range(0, len(sorted_keys), block_size):
        block = sorted_keys[start : start + block_size]
        first, last = int(block[0]), int(block[-1])
        is_sparse = len(block) * 2 < last - first  # else a range scan is cheaper than index probes
        yield block, {"first": first, "last": last, "keys": copy.format_array_literal(block) if is_sparse else None}


def create_user_hasher(transaction: Transaction) -> Callable[[str], bytes]:
    """Return the keyed hash function whose output is all that is stored of an erased user."""
    secret = bytes(transaction.fetch_value("id_dictionary.hash_secret"))
    return lambda user_id: hashlib.blake2b(user_id.encode(), key=secret, digest_size=16).digest()


def _fetch_keys(transaction: Transaction, kind: str, ids: pa.Array) -> np.ndarray:
    blocks = (copy.join_texts(ids[start : start + _IDS_PER_QUERY]) for start in range(0, len(ids), _IDS_PER_QUERY))
    payloads = [transaction.fetch_value("id_dictionary.keys_by_id", kind=kind, ids=block) for block in blocks]
    return copy.decode_integers(b"".join(payloads), 4).astype(np.int64)


def _expand_keys(dictionary_keys: np.ndarray, ids: pa.DictionaryArray) -> np.ndarray:
    return np.append(dictionary_keys, NULL_KEY).take(ids.indices.fill_null(-1).to_numpy())
