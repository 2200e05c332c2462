"""Attribution: the article in a user's history that contributed most to each recommendation.

`history` holds weights, users × articles. The result has an article for each list entry, or -1 if no contribution is
positive.
"""

import numpy as np

from ntl_tasks.common.arrays import IndexArray, IntArray
from ntl_tasks.common.jit import jit_compile
from ntl_tasks.common.sparse import KernelCsr
from ntl_tasks.ranking.reasons import Reason


def encode_source_reasons(sources: IndexArray) -> IntArray:
    return np.where(sources >= 0, Reason.YOU_READ.encode_subject(sources), Reason.NEW.encode_subject())


@jit_compile
def find_sources_by_similarity(history: KernelCsr, lists: IndexArray, similarities: KernelCsr) -> IndexArray:
    """`similarities` is articles × candidates."""
    sources, maxima = np.full(lists.shape, -1, np.int32), np.zeros(lists.shape)
    ranks = np.full(similarities.column_count + 1, -1, np.int32)  # the last element absorbs the padding
    for user, candidates in enumerate(lists):
        for rank, candidate in enumerate(candidates):
            ranks[candidate] = rank
        for entry in range(history.indptr[user], history.indptr[user + 1]):
            article, weight = history.indices[entry], history.data[entry]
            for pair in range(similarities.indptr[article], similarities.indptr[article + 1]):
                rank = ranks[similarities.indices[pair]]
                if rank >= 0 and weight * similarities.data[pair] > maxima[user, rank]:
                    sources[user, rank], maxima[user, rank] = article, weight * similarities.data[pair]
        for candidate in candidates:
            ranks[candidate] = -1
    return sources


@jit_compile
def find_sources_by_profile(history: KernelCsr, ranked_articles: IndexArray, profiles: KernelCsr) -> IndexArray:
    """The similarity of two articles is the dot product of their rows of `profiles`."""
    sources, weights = np.full(ranked_articles.shape, -1, np.int32), np.zeros(profiles.column_count, np.float32)
    for user in range(len(ranked_articles)):
        for rank, candidate in enumerate(ranked_articles[user]):
            if candidate < 0:
                break
            terms, maximum = range(profiles.indptr[candidate], profiles.indptr[candidate + 1]), 0.0
            for term in terms:
                weights[profiles.indices[term]] = profiles.data[term]
            for entry in range(history.indptr[user], history.indptr[user + 1]):
                article, similarity = history.indices[entry], np.float32(0)
                for term in range(profiles.indptr[article], profiles.indptr[article + 1]):
                    similarity += profiles.data[term] * weights[profiles.indices[term]]
                if history.data[entry] * similarity > maximum:
                    sources[user, rank], maximum = article, history.data[entry] * similarity
            for term in terms:
                weights[profiles.indices[term]] = 0
    return sources
