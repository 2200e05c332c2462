"""Popularity priors: a decayed target encoding of first-day reads by hour of publication, category and title token."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.sparse import csr_array

from ntl_tasks.common.arrays import FloatArray, IntArray, StringArray
from ntl_tasks.common.sparse import build_csr
from ntl_tasks.common.timestamps import HOUR_US, MIN_TIMESTAMP
from ntl_tasks.data.context import ScoringContext
from ntl_tasks.text.tokenizer import tokenize_texts

COUNT_EXPONENT = 0.75  # applied to read counts, so that one outlier does not dominate its category
_DAILY_DECAY = 0.95
_BINS_PER_DAY = 48
_WINSOR_QUANTILE = 0.995  # of a day's read counts, for the category sums
_CATEGORY_SMOOTHING = 2.0
_TOKEN_BUCKETS = 2**17
_TOKEN_SMOOTHING = 100.0  # articles


@dataclass(frozen=True)
class PopularityStatistics:
    """Decayed sums over articles, whose read counts are scaled to a mean of 1 on each day.

    An article's residual is its log count less its time bin's mean, and for tokens less its subcategory's too.
    """

    by_bin: FloatArray  # (articles, reads, log reads, squared reads) × time bins
    by_category: FloatArray  # (articles, reads expected from the time bins, reads, residual) × categories
    by_subcategory: FloatArray
    by_token: FloatArray  # (articles, residual) × token buckets

    @classmethod
    def create_empty(cls, context: ScoringContext) -> Self:
        shapes = (4, _BINS_PER_DAY), (4, len(context.categories)), (4, len(context.subcategories)), (2, _TOKEN_BUCKETS)
        return cls(*map(np.zeros, shapes))

    def add_day(self, context: ScoringContext, tokens: csr_array, read_counts: FloatArray) -> PopularityStatistics:
        """Return the sums after the day of `context`. `tokens` and `read_counts` have a row for each candidate."""
        if not read_counts.any():
            return self
        reads, ones = _scale_to_unit_mean(read_counts**COUNT_EXPONENT), np.ones(len(read_counts))
        winsorized = _scale_to_unit_mean(np.minimum(reads, np.quantile(reads, _WINSOR_QUANTILE).clip(1)))
        log_reads = np.log1p(3 * reads) - np.log1p(3 * reads).mean()
        bins, subcategory = _get_time_bins(context, context.as_of), context.articles.subcategory[context.candidates]
        by_bin = _add_with_decay(self.by_bin, bins, ones, reads, log_reads, winsorized**2)
        expected, expected_log = _compute_bin_means(by_bin)[:, bins]
        weights = _scale_to_unit_mean(expected**-0.5)  # so that the articles of peak hours do not dominate a category
        values = ones, weights * expected, weights * winsorized, log_reads - expected_log
        by_category = _add_with_decay(self.by_category, context.articles.category[context.candidates], *values)
        by_subcategory = _add_with_decay(self.by_subcategory, subcategory, *values)
        residual = log_reads - expected_log - _compute_mean_residual(by_subcategory[:, subcategory])
        by_token = _DAILY_DECAY * self.by_token + np.array([ones, residual]) @ tokens
        return PopularityStatistics(by_bin, by_category, by_subcategory, by_token)

    def compute_priors(self, context: ScoringContext, midnight: int, tokens: csr_array) -> dict[str, FloatArray]:
        """Return (candidate_count,) features by name. Each `*_prior` is a log lift over the mean article."""
        subcategory = context.articles.subcategory[context.candidates]
        parent = gather_category_columns(self.by_category, context.articles.category[context.candidates])
        sums = gather_category_columns(self.by_subcategory, subcategory)
        # The pseudo-count of average articles grows with the second moment of the read counts.
        smoothing = _CATEGORY_SMOOTHING * (self.by_bin[3].sum() + 1) / (self.by_bin[0].sum() + 1)
        _, sibling_expected, sibling_reads, _ = np.maximum(parent - sums, 0)
        sibling_lift = (sibling_reads + smoothing) / (sibling_expected + smoothing)
        expected, expected_log = _compute_bin_means(self.by_bin)[:, _get_time_bins(context, midnight)]
        token_effects = self.by_token[1] / (self.by_token[0] + _TOKEN_SMOOTHING)
        return {
            "hour_prior": np.log(expected),
            "subcategory_prior": np.log((sums[2] + smoothing * sibling_lift) / (sums[1] + smoothing)),
            "hour_mean_log_reads": expected_log,
            "subcategory_mean_residual": _compute_mean_residual(sums),
            "sibling_prior": np.log(sibling_lift),
            "log_subcategory_size": np.log(np.bincount(subcategory)[subcategory]),
            "title_prior": tokens @ token_effects / np.sqrt(np.diff(tokens.indptr) + 1),
        }


def encode_title_tokens(titles: StringArray) -> csr_array:
    """Return the hashed bag of words, (len(titles), _TOKEN_BUCKETS)."""
    tokens = tokenize_texts(titles)
    ones = np.ones(len(tokens.hashes), np.float32)
    return build_csr(ones, tokens.hashes % _TOKEN_BUCKETS, tokens.indptr, _TOKEN_BUCKETS)


def _get_time_bins(context: ScoringContext, midnight: int) -> IntArray:
    """Return each candidate's time of day of publication as a bin, or _BINS_PER_DAY if it is unknown."""
    published_at = context.articles.published_at[context.candidates]
    bins = (published_at - midnight) // (24 * HOUR_US // _BINS_PER_DAY) % _BINS_PER_DAY
    return np.where(published_at == MIN_TIMESTAMP, _BINS_PER_DAY, bins)


def _compute_bin_means(by_bin: FloatArray) -> FloatArray:
    """Return (mean reads, mean log reads) × time bins, with a last column for an unknown time."""
    articles, reads, log_reads = gaussian_filter1d(by_bin[:3], sigma=1.5, mode="nearest")
    return np.column_stack([np.array([reads + 2, log_reads]) / (articles + 2), [1, 0]])


def _scale_to_unit_mean(values: FloatArray) -> FloatArray:
    return values / values.mean()


def _compute_mean_residual(sums: FloatArray) -> FloatArray:
    return sums[3] / (sums[0] + 20)


def _add_with_decay(sums: FloatArray, keys: IntArray, *values: FloatArray) -> FloatArray:
    return _DAILY_DECAY * sums + np.array([np.bincount(keys, value, sums.shape[1]) for value in values])


def gather_category_columns(table: FloatArray, categories: IntArray) -> FloatArray:
    """Return the columns `categories` of `table`, and zeros for -1 or a category that is newer than the fit."""
    return np.pad(table, ((0, 0), (0, 1)))[:, np.minimum(categories, table.shape[1])]
