"""Near-duplicate clustering with MinHash and locality-sensitive hashing (LSH). The docs call a cluster a story.

Two articles are near-duplicates when their shingles (title tokens and body bigrams) have a high Jaccard similarity
and their titles do not conflict. Only pairs that agree on one band of their MinHash signatures are compared.
"""

from typing import NamedTuple

import numba
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from ntl_tasks.common.arrays import HashArray, IndexArray, StringArray
from ntl_tasks.common.hashing import hash_strings, mix_hash
from ntl_tasks.common.jit import jit_compile, jit_inline
from ntl_tasks.text.tokenizer import Tokens, hash_bigram, tokenize_texts

MIN_JACCARD = 2 / 3
_BODY_PREFIX_LENGTH = 1000  # characters that are compared
_MIN_BODY_TOKENS = 12  # a shorter body is a list of tags, which unrelated articles share
_MAX_TITLES_PER_BODY = 8  # a body under more titles is boilerplate, such as a paywall notice
# A pair of Jaccard similarity s shares a band with probability 1 - (1 - s⁴)¹⁶: 0.97 at 2/3, 0.9998 at 0.8.
_BAND_COUNT, _BAND_SIZE = 16, 4
_MIN_EQUAL_HASHES = 28  # of 64: four standard deviations below the mean of a pair at MIN_JACCARD
_BUCKET_WINDOW = 8  # predecessors in its bucket that an article is compared with, so a large bucket takes linear time
_MULTIPLIERS = np.random.RandomState(0).randint(2**32, size=_BAND_COUNT * _BAND_SIZE, dtype=np.uint32) | np.uint32(1)


class TokenizedArticles(NamedTuple):
    titles: Tokens
    numbers: Tokens  # the title tokens that have a digit
    bodies: Tokens


def cluster_duplicates(titles: StringArray, bodies: StringArray) -> IndexArray:
    """For each article, return the index of the first article in its near-duplicate cluster."""
    articles = tokenize_articles(titles, bodies)
    signatures, buckets = _compute_minhash(articles, _MULTIPLIERS)
    buckets.sort(axis=1)
    return _merge_clusters(articles, signatures.astype(np.uint8), buckets)  # one byte is enough to count equal hashes


def tokenize_articles(titles: StringArray, bodies: StringArray) -> TokenizedArticles:
    prefixes = pc.utf8_slice_codeunits(bodies.fill_null(""), 0, _BODY_PREFIX_LENGTH)
    table = pa.table({"body": hash_strings(prefixes), "title": titles})
    title_counts = table.group_by("body", use_threads=False).aggregate([("title", "count_distinct")])
    boilerplate = title_counts.filter(pc.field("title_count_distinct") > _MAX_TITLES_PER_BODY)["body"].to_numpy()
    prefixes = pc.if_else(np.isin(table["body"].to_numpy(), boilerplate), None, prefixes)
    tokens = tokenize_texts(titles)
    indices = np.flatnonzero(tokens.has_digit)
    columns = tokens.hashes[indices], tokens.has_digit[indices], tokens.is_continuation[indices]
    numbers = Tokens(indices.searchsorted(tokens.indptr), *columns)
    return TokenizedArticles(tokens, numbers, tokenize_texts(prefixes))


@jit_compile
def is_near_duplicate(articles: TokenizedArticles, left: int, right: int) -> bool:
    if not (_has_tokens(articles, left) and _has_tokens(articles, right) and _match_titles(articles, left, right)):
        return False
    left_set, right_set = np.unique(_compute_shingles(articles, left)), np.unique(_compute_shingles(articles, right))
    union_size = len(np.unique(np.append(left_set, right_set)))
    return (len(left_set) + len(right_set) - union_size) / union_size >= MIN_JACCARD


@jit_inline
def _match_titles(articles: TokenizedArticles, left: int, right: int) -> bool:
    """Return whether the titles are compatible. Templated ones differ in just one token: a team, a score, a date."""
    titles, numbers, bodies = articles
    left_title, right_title = _get_tokens(titles, left), _get_tokens(titles, right)
    left_numbers, right_numbers = _get_tokens(numbers, left), _get_tokens(numbers, right)
    if min(len(_get_tokens(bodies, left)), len(_get_tokens(bodies, right))) < _MIN_BODY_TOKENS:
        return len(left_numbers) == len(right_numbers) and _is_subsequence(left_title, right_title)
    return _is_subsequence(left_numbers, right_numbers) and (
        _is_subsequence(left_title, right_title)
        or (_match_title_to_body(articles, left, right) and _match_title_to_body(articles, right, left))
    )


@jit_inline
def _is_subsequence(left: HashArray, right: HashArray) -> bool:
    """Return whether the shorter token sequence is a subsequence of the longer."""
    shorter, longer = (left, right) if len(left) <= len(right) else (right, left)
    match_count = 0
    for token in longer:
        if match_count < len(shorter) and token == shorter[match_count]:
            match_count += 1
    return match_count == len(shorter)


@jit_inline
def _match_title_to_body(articles: TokenizedArticles, source: int, target: int) -> bool:
    """Return whether `target` has half the title tokens of `source`, and all that the body of `source` repeats."""
    title, missing_count = _get_tokens(articles.titles, source), 0
    for token in title:
        if not (_contains_token(articles.titles, target, token) or _contains_token(articles.bodies, target, token)):
            if _contains_token(articles.bodies, source, token):
                return False
            missing_count += 1
    return 2 * missing_count <= len(title)


@jit_inline
def _has_tokens(articles: TokenizedArticles, row: int) -> bool:
    return len(_get_tokens(articles.titles, row)) > 0 or len(_get_tokens(articles.bodies, row)) >= _MIN_BODY_TOKENS


@numba.njit(inline="always")
def _get_tokens(tokens: Tokens, row: int) -> HashArray:
    return tokens.hashes[tokens.indptr[row] : tokens.indptr[row + 1]]


@jit_inline
def _contains_token(tokens: Tokens, row: int, token: np.uint64) -> bool:
    is_present = False
    for other in _get_tokens(tokens, row):
        is_present |= other == token
    return is_present


@jit_compile
def _compute_shingles(articles: TokenizedArticles, row: int) -> HashArray:
    title, body = _get_tokens(articles.titles, row), _get_tokens(articles.bodies, row)
    shingles = np.append(title, body)
    for index in range(1, len(body)):
        shingles[len(title) + index] = hash_bigram(body[index - 1], body[index])
    return shingles


@jit_compile
def _compute_minhash(articles: TokenizedArticles, factors: NDArray[np.uint32]) -> tuple[NDArray[np.uint32], HashArray]:
    """Return the MinHash signatures, and for each band and article `LSH bucket << 32 | row`.

    An extra band hashes all the shingles, so that exact copies are compared however large the other buckets are.
    """
    article_count = len(articles.titles.indptr) - 1
    signatures = np.full((article_count, len(factors)), 0xFFFFFFFF, np.uint32)
    buckets, size = np.empty((_BAND_COUNT + 1, article_count), np.uint64), 0
    for row in range(article_count):
        if not _has_tokens(articles, row):
            continue
        signature, keys = signatures[row], np.zeros(_BAND_COUNT + 1, np.uint64)
        for shingle in _compute_shingles(articles, row):
            keys[_BAND_COUNT] = mix_hash(keys[_BAND_COUNT] + shingle)
            for index in range(len(factors)):
                signature[index] = min(signature[index], np.uint32(np.uint32(shingle) * factors[index]))
        for index in range(len(factors)):
            keys[index % _BAND_COUNT] = mix_hash(keys[index % _BAND_COUNT] + np.uint64(signature[index]))
        for band, key in enumerate(keys):
            buckets[band, size] = key << np.uint64(32) | np.uint64(row)
        size += 1
    return signatures, buckets[:, :size].copy()


@jit_compile
def _merge_clusters(articles: TokenizedArticles, signatures: NDArray[np.uint8], buckets: HashArray) -> IndexArray:
    """Run union-find over the near-duplicate pairs in each bucket. A cluster's root is its lowest row."""
    parents = np.arange(len(signatures), dtype=np.int32)
    for band in buckets:
        keys, rows = band >> np.uint64(32), band.astype(np.int32)
        for index in range(1, len(band)):
            for earlier in range(index - 1, max(index - _BUCKET_WINDOW, 0) - 1, -1):
                if keys[earlier] != keys[index]:
                    break
                left, right = rows[index], rows[earlier]
                if _count_equal_hashes(signatures, left, right) >= _MIN_EQUAL_HASHES:
                    left_root, right_root = _find_root(parents, left), _find_root(parents, right)
                    is_plausible = left_root != right_root and _match_titles(articles, left, right)
                    if is_plausible and is_near_duplicate(articles, left, right):
                        parents[max(left_root, right_root)] = min(left_root, right_root)
    for row in range(len(parents)):
        parents[row] = parents[parents[row]]
    return parents


@jit_inline
def _count_equal_hashes(signatures: NDArray[np.uint8], left: int, right: int) -> int:
    count = np.uint8(0)
    for index in range(signatures.shape[1]):
        count = np.uint8(count + (signatures[left, index] == signatures[right, index]))
    return count.item()


@jit_inline
def _find_root(parents: IndexArray, row: int) -> int:
    while parents[row] != row:
        parents[row] = parents[parents[row]]
        row = parents[row]
    return row
