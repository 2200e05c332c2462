"""`content`: content-based filtering, by the cosine of an article's TF-IDF profile with the user's mean profile.

A profile holds the terms of the title, the text and the categories. A term's column is its hash.
"""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.sparse import csr_array, vstack

from ntl_tasks.common import sparse
from ntl_tasks.common.arrays import BoolArray, FloatArray, HashArray, IndexArray, IntArray
from ntl_tasks.common.jit import jit_compile
from ntl_tasks.common.parallel import map_blocks
from ntl_tasks.common.sparse import KernelCsr, build_csr, get_row_indices, to_kernel_csr, with_values
from ntl_tasks.common.sparse_products import compute_pair_products, multiply_sparse, multiply_to_dense
from ntl_tasks.data.context import ArticleTable
from ntl_tasks.data.matrices import pad_columns
from ntl_tasks.models import ModelState, RatingModel, Scores, ScoringContext, TrainingData, UserBatch
from ntl_tasks.models.attribution import encode_source_reasons, find_sources_by_profile
from ntl_tasks.models.base import Parameters, group_by_candidate
from ntl_tasks.models.collaborative import interactions
from ntl_tasks.models.collaborative.bias import fit_shrunk_biases
from ntl_tasks.text.tokenizer import Tokens, hash_bigram, tokenize_texts

_HASH_SPACE = 2**31 - 1  # of a million distinct terms, one in 2,000 collides
_BLOCK_USERS, _BLOCK_ARTICLES = 1024, 4096


@dataclass(frozen=True, kw_only=True)
class ContentState(ModelState):
    candidates: IndexArray
    profiles: csr_array  # articles × terms
    group_profiles: KernelCsr  # groups × the terms that candidates have
    uses_ratings: bool


class Content(RatingModel[ContentState]):
    segments = ("warm",)
    inputs = ("history", "article_text")

    def fit(self, data: TrainingData) -> Parameters:
        return {**self._fit_profiles(data.context.articles), "ratings": data.users.ratings}

    def build_state(self, parameters: Parameters, context: ScoringContext) -> ContentState:
        (groups, order), article_count = group_by_candidate(context), len(context.articles.hashes)
        fit_profiles, candidates = parameters["profiles"], context.candidates[order]
        # Candidates' profiles are recomputed, since headlines are revised. They come first, and so do their terms.
        updated = np.append(candidates, np.setdiff1d(np.arange(fit_profiles.shape[0], article_count), candidates))
        counts = _count_terms(context.articles, updated)
        new_profiles = _compute_tfidf(counts, parameters["idf"], self.settings.content.words)
        profiles = _compact_columns(vstack([new_profiles, fit_profiles], format="csr"))
        rows = np.arange(article_count) + len(updated)
        rows[updated] = np.arange(len(updated))
        group_profiles = profiles[: len(candidates)]
        return ContentState(
            groups=groups,
            candidates=context.candidates,
            profiles=_to_float64(profiles[rows]),
            group_profiles=to_kernel_csr(pad_columns(group_profiles, group_profiles.indices.max(initial=0) + 1)),
            uses_ratings=interactions.has_varying_ratings(parameters["ratings"], context.recent_reads.rating),
        )

    def score_users(self, state: ContentState, users: UserBatch) -> Scores:
        user_profiles = _compute_user_profiles(_compute_weights(users, state.uses_ratings), state.profiles)
        cosines = multiply_to_dense(user_profiles, state.group_profiles)
        return Scores(cosines, is_scored=np.asarray(cosines.any(axis=1)))

    def explain_scores(self, state: ContentState, users: UserBatch, scores: Scores, candidates: IndexArray) -> IntArray:
        articles = np.append(state.candidates, np.int32(-1))[candidates]
        history = to_kernel_csr(_compute_weights(users, state.uses_ratings))
        return encode_source_reasons(find_sources_by_profile(history, articles, to_kernel_csr(state.profiles)))

    def predict_ratings(self, train: csr_array, test: csr_array, articles: ArticleTable) -> FloatArray:
        """The bias model's prediction plus `slope` × cosine, with `slope` fitted on a validation split."""
        profiles = _to_float64(_compact_columns(self._fit_profiles(articles)["profiles"]))
        remainder, validation = interactions.split_validation(train, self.settings.seed)
        biases, cosines = _compute_biases_and_cosines(remainder, validation, profiles)
        slope = np.sum(cosines * (validation.data - biases)) / (np.sum(cosines**2) or 1)
        biases, cosines = _compute_biases_and_cosines(train, test, profiles)
        return biases + slope * cosines

    def _fit_profiles(self, articles: ArticleTable) -> Parameters:
        counts = _count_terms(articles, np.arange(len(articles.hashes)))
        idf = _fit_idf(counts)
        return {"idf": idf, "profiles": _compute_tfidf(counts, idf, self.settings.content.words)}


def _to_float64(matrix: csr_array) -> csr_array:
    """Convert once for `multiply_sparse`. `astype` would also sort the entries, and so change the summation order."""
    return with_values(matrix, matrix.data.astype(np.float64))


def _compute_weights(users: UserBatch, uses_ratings: bool) -> csr_array:
    reads, ratings = interactions.split_reads_and_ratings(users, uses_ratings)
    return reads + interactions.subtract_row_means(ratings) if uses_ratings else reads


def _compute_user_profiles(weights: csr_array, profiles: csr_array) -> csr_array:
    """Return unit rows. A row whose `weights` cancel out is 0, or its rounding errors would be normalized."""
    sums = multiply_sparse(weights, profiles)
    norms = sparse.compute_row_norms(sums)
    divisors = np.where(norms > 1e-6 * sparse.compute_row_norms(weights), norms, np.inf)
    return with_values(sums, sums.data / divisors[get_row_indices(sums)])


def _compute_biases_and_cosines(train: csr_array, test: csr_array, profiles: csr_array) -> tuple[FloatArray, ...]:
    weights, kernel_profiles = interactions.subtract_row_means(train), to_kernel_csr(profiles)

    def compute_cosines(users: slice) -> FloatArray:
        return compute_pair_products(_compute_user_profiles(weights[users], profiles), kernel_profiles, test[users])

    biases = fit_shrunk_biases(train).predict(train, get_row_indices(test), test.indices)
    return biases, np.concatenate(map_blocks(compute_cosines, train.shape[0], _BLOCK_USERS))


@dataclass(frozen=True)
class IdfTable:
    terms: IndexArray  # (term_count,), their columns
    idf: FloatArray  # (term_count + 1,). The last value, the highest, is for terms that the fit did not see


def _count_terms(articles: ArticleTable, rows: IntArray) -> csr_array:
    """Return term frequencies, `rows` × hashed terms. An article that is not in the catalog has an empty row."""

    def count_block(block: slice) -> csr_array:
        titles, texts = (tokenize_texts(column.take(rows[block])) for column in (articles.titles, articles.texts))
        indptr, terms = _extract_terms(titles, texts, articles.category[rows[block]], articles.subcategory[rows[block]])
        counts = build_csr(np.ones(len(terms), np.float32), terms % _HASH_SPACE, indptr, _HASH_SPACE)
        counts.sum_duplicates()
        return counts

    blocks = map_blocks(count_block, len(rows), _BLOCK_ARTICLES)
    return vstack([csr_array((0, _HASH_SPACE), dtype=np.float32), *blocks], format="csr")


def _fit_idf(counts: csr_array) -> IdfTable:
    """idf = log((N + 1) / (df + 0.5)) over the N non-empty rows. scikit-learn's adds 1, which keeps stop words."""
    terms, document_counts = np.unique(counts.indices, return_counts=True)
    idf = np.log((np.count_nonzero(np.diff(counts.indptr)) + 1) / (np.append(document_counts, 0) + 0.5))
    return IdfTable(terms.astype(np.int32), idf)


def _compute_tfidf(counts: csr_array, table: IdfTable, max_terms: int) -> csr_array:
    """Keep each row's `max_terms` highest weights (1 + log tf) × idf, and scale it to unit length."""
    from sklearn.feature_extraction.text import TfidfTransformer  # slow to import, and few tasks need it
    from sklearn.preprocessing import normalize

    if not counts.nnz:
        return counts
    columns = pc.index_in(pa.array(counts.indices), pa.array(table.terms)).fill_null(len(table.terms)).to_numpy()
    transformer = TfidfTransformer(norm=None, sublinear_tf=True)
    transformer.idf_ = table.idf
    weights = transformer.transform(build_csr(counts.data, columns, counts.indptr, len(table.idf))).data
    is_top = _mask_top_k(counts.indptr, weights, max_terms)
    return normalize(sparse.filter_entries(with_values(counts, weights), is_top))


def _compact_columns(matrix: csr_array) -> csr_array:
    """Drop the empty columns, and number the others by first occurrence."""
    encoded = pa.array(matrix.indices).dictionary_encode()
    columns = encoded.indices.to_numpy(zero_copy_only=False, writable=True)
    return build_csr(matrix.data, columns, matrix.indptr, len(encoded.dictionary))


@jit_compile
def _extract_terms(
    titles: Tokens, texts: Tokens, category: IndexArray, subcategory: IndexArray
) -> tuple[IntArray, HashArray]:
    """Return `indptr` and term hashes. A script without spaces yields its characters and their bigrams."""
    indptr = np.zeros(len(category) + 1, np.int64)
    terms, count = np.empty(2 * (len(titles.hashes) + len(texts.hashes) + len(category)), np.uint64), 0
    for article in range(len(category)):
        for tokens in (titles, texts):
            for token in range(tokens.indptr[article], tokens.indptr[article + 1]):
                terms[count] = tokens.hashes[token]
                count += 1
                if tokens.is_continuation[token]:
                    terms[count] = hash_bigram(tokens.hashes[token - 1], tokens.hashes[token])
                    count += 1
        if category[article] >= 0:
            terms[count] = hash_bigram(np.uint64(1), np.uint64(category[article]))
            terms[count + 1] = hash_bigram(np.uint64(2), np.uint64(subcategory[article]))
            count += 2
        indptr[article + 1] = count
    return indptr, terms[:count]


@jit_compile
def _mask_top_k(indptr: IntArray, weights: FloatArray, k: int) -> BoolArray:
    mask = np.ones(len(weights), np.bool_)
    for row in range(len(indptr) - 1):
        start, stop = indptr[row], indptr[row + 1]
        if stop - start > k:
            mask[start + np.argsort(-weights[start:stop], kind="mergesort")[k:]] = False
    return mask
