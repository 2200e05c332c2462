"""Explanations of list entries: integer codes during ranking, formatted as text for serving."""

from collections.abc import Sequence
from enum import IntEnum

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.sparse import csr_array

from ntl_tasks.common.arrays import BoolArray, IndexArray, IntArray, StringArray, to_string_array
from ntl_tasks.common.sparse import get_row_indices
from ntl_tasks.common.timestamps import HOUR_US
from ntl_tasks.data.candidates import FRESH_SPAN_US
from ntl_tasks.data.catalog import format_category_labels
from ntl_tasks.data.context import ScoringContext
from ntl_tasks.text.tokenizer import tokenize_texts

_CODE_RADIX = 16  # code = (subject + 1) × radix + reason
_MAX_NAME_LENGTH = 60
_TRENDING_WINDOW_US = HOUR_US  # up to the newest read
_MAX_TRENDING_LAG_US = 3 * HOUR_US  # of the newest read. With older logs, no article is known to be trending


class Reason(IntEnum):
    NEW = 0
    TRENDING = 1
    SIMILAR_READERS = 2
    POPULAR_IN = 3  # subject: a category
    YOU_FOLLOW = 4  # subject: a category
    SIMILAR_APPS = 5  # subject: a genre
    YOU_READ = 6  # subject: an article
    # ReasonFilter substitutes these for NEW and POPULAR_IN, so a model need not check an article's age.
    OLDER = 7
    OLDER_POPULAR_IN = 8  # subject: a category

    def encode_subject(self, subjects: IntArray | int = -1) -> IntArray:
        """Return this reason's codes for `subjects`: indices of a context's categories, genres or articles, or -1."""
        return ((np.asarray(subjects) + 1) * _CODE_RADIX + self.value).astype(np.int32)


# The prefix and suffix of the subject's name, and the fallback text for a missing or sensitive subject.
_TEMPLATES = {
    Reason.NEW: ("", "", "new today"),
    Reason.TRENDING: ("", "", "being read now"),
    Reason.SIMILAR_READERS: ("", "", "read by people who read like you"),
    Reason.POPULAR_IN: ("new in ", ", a popular section", "new in a popular section"),
    Reason.YOU_FOLLOW: ("because you read about ", "", "in a section that you read"),
    Reason.SIMILAR_APPS: ("popular with people who use ", " apps", "popular with people who use similar apps"),
    Reason.YOU_READ: ("because you read “", "”", "because you read a related article"),  # ntl.recommend has these too
    Reason.OLDER: ("", "", "in case you missed it"),
    Reason.OLDER_POPULAR_IN: ("from ", ", a popular section", "from a popular section"),
}


class ReasonFilter:
    """Replaces the reasons that are not true of their article in `context`, or that must not be shown."""

    def __init__(self, context: ScoringContext, *, quote_headlines: bool) -> None:
        self._quote_headlines = quote_headlines
        self._is_old = context.articles.published_at[context.candidates] < context.as_of - FRESH_SPAN_US
        self._is_trending = np.zeros(len(context.candidates), bool)
        if context.newest_read_at >= context.as_of - _MAX_TRENDING_LAG_US:
            reads = context.recent_reads
            self._is_trending[reads.candidate[reads.last_at >= context.newest_read_at - _TRENDING_WINDOW_US]] = True

    def correct_codes(self, codes: IntArray, candidates: IndexArray) -> IntArray:
        """Return a model's `codes` for the entries `candidates`, corrected. Both have the same shape."""
        is_old, is_trending = self._is_old[candidates], self._is_trending[candidates]
        codes = np.where((codes == Reason.TRENDING) & ~is_trending, Reason.NEW.encode_subject(), codes)
        reasons = codes % _CODE_RADIX
        codes[is_old & (reasons == Reason.NEW)] = Reason.OLDER
        codes[is_old & (reasons == Reason.POPULAR_IN)] += Reason.OLDER_POPULAR_IN - Reason.POPULAR_IN
        if not self._quote_headlines:
            codes[reasons == Reason.YOU_READ] = Reason.YOU_READ.encode_subject()
        return codes


def is_sensitive(names: StringArray, sensitive_phrases: Sequence[str]) -> BoolArray:
    """Return whether each name contains one of the phrases as whole tokens: "dating" does not match "updating".

    In a script without spaces each character is a token, so a phrase matches anywhere.
    """
    is_match = np.zeros(len(names), bool)
    if not (len(names) and sensitive_phrases):
        return is_match
    tokens, phrases = tokenize_texts(names), tokenize_texts(to_string_array(list(sensitive_phrases)))
    name_indices = get_row_indices(tokens)
    for phrase in filter(len, np.split(phrases.hashes, phrases.indptr[1:-1])):
        starts = np.flatnonzero(np.arange(len(name_indices)) + len(phrase) <= tokens.indptr[name_indices + 1])
        for offset, token in enumerate(phrase):
            starts = starts[tokens.hashes[starts + offset] == token]
        is_match[name_indices[starts]] = True
    return is_match


def find_main_genres(profiles: csr_array, context: ScoringContext, sensitive_phrases: Sequence[str]) -> IntArray:
    """Return each user's largest genre that is not sensitive, or -1. Ties go to the first by name."""
    names = to_string_array(context.genres)
    is_allowed = ~is_sensitive(names, sensitive_phrases)[profiles.indices]
    rows, genres = get_row_indices(profiles)[is_allowed], profiles.indices[is_allowed]
    order = np.lexsort((-pc.rank(names).to_numpy().astype(np.int64)[genres], profiles.data[is_allowed]))
    main_genres = np.full(profiles.shape[0], -1)
    main_genres[rows[order]] = genres[order]  # of repeated indices NumPy keeps the last
    return main_genres


def format_reasons(codes: IntArray, context: ScoringContext, sensitive_phrases: Sequence[str]) -> StringArray:
    """Return the text of each code. No text names a sensitive genre, category or headline."""
    categories = _replace_underscores(format_category_labels(context.categories))
    subject_names = dict.fromkeys((Reason.POPULAR_IN, Reason.OLDER_POPULAR_IN, Reason.YOU_FOLLOW), categories)
    subject_names[Reason.SIMILAR_APPS] = _replace_underscores(to_string_array(context.genres))
    is_sensitive_subcategory = is_sensitive(format_category_labels(context.subcategories), sensitive_phrases)
    chunks, chunk_indices = [], []
    for reason, template in _TEMPLATES.items():
        prefix, suffix, fallback = (pa.scalar(text, pa.large_string()) for text in template)
        indices = np.flatnonzero(codes % _CODE_RADIX == reason)
        subjects = codes[indices] // _CODE_RADIX - 1
        if reason is Reason.YOU_READ:
            is_private = np.append(is_sensitive_subcategory, False)[context.articles.subcategory[subjects]]
            names = context.articles.titles.take(np.where(is_private, -1, subjects))
        else:
            names = subject_names.get(reason, to_string_array([])).take(pa.array(subjects, mask=subjects < 0))
        texts = pc.binary_join_element_wise(prefix, _truncate_names(names), suffix, pa.scalar("", pa.large_string()))
        chunks.append(pc.if_else(is_sensitive(names, sensitive_phrases), fallback, texts).fill_null(fallback))
        chunk_indices.append(indices)
    return pa.concat_arrays(chunks).take(np.argsort(np.concatenate(chunk_indices)))


def get_quoted_articles(codes: IntArray, reason_texts: StringArray) -> IntArray:
    """Return the context's row of the article whose headline each of `reason_texts` quotes, or -1."""
    is_quotation = pc.starts_with(reason_texts, _TEMPLATES[Reason.YOU_READ][0]).to_numpy(zero_copy_only=False)
    return np.where(is_quotation, codes // _CODE_RADIX - 1, -1)


def _replace_underscores(names: StringArray) -> StringArray:
    return pc.utf8_trim_whitespace(pc.replace_substring_regex(names, "[_ ]+", " "))


def _truncate_names(names: StringArray) -> StringArray:
    truncated = pc.utf8_replace_slice(names, _MAX_NAME_LENGTH - 1, 2**30, "…")
    return pc.if_else(pc.greater(pc.utf8_length(names), _MAX_NAME_LENGTH), truncated, names)
