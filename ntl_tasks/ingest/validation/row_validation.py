"""Row validation: a source's `where` filters out rows, and its column parsers accept or reject each of the others."""

import re
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ntl_tasks.config.sources import FilterValue
from ntl_tasks.ingest.source_schema import RawBatch, SourceSchema
from ntl_tasks.ingest.validation.column_parsers import ColumnParser, to_mask
from ntl_tasks.store.events.event_types import APPS, ARTICLES, INSTALLS, READS, TOTALS, EventType

# Words in the name of a `where` key.
_STATUS_WORDS = re.compile(
    r"\w*status|statut|situa[cç][aã]o|(is)?((un)?publish(ed)?|public|live|active|enabled|online|visible"
    r"|visibility|approved|draft|private|hidden|deleted|archived|removed|retracted|withdrawn)"
)
_AMBIGUOUS_WORDS = re.compile("state|estado")  # a status, or a region
_EVENT_TYPE_WORDS = re.compile(r"event\w*|\w*type|kind|action|verb|op|operation|table|topic|stream|entity|name")
# Values of a `where` key, in lower case.
_UNPUBLISHED_VALUES = (
    "^(draft|unpublished|private|hidden|offline|inactive|deleted|trash(ed)?|archived|removed|retracted|withdrawn"
    "|rascunho|borrador|brouillon|entwurf)$"
)
_PUBLISHED_VALUES = re.compile(r"publi\w*|live|active|ativo|activo|online|visible|approved|released|ready|1|true")
_BOOLEAN_VALUES = "^(true|false|t|f|0|1)$"


class FilterResult(NamedTuple):
    """Boolean masks of shape (row_count,)."""

    is_selected: np.ndarray
    is_unpublished: np.ndarray  # an article that fails `where` on its publication status alone
    matches_present_keys: np.ndarray  # it matches each key of `where` that the batch has a column for


def select_rows(batch: RawBatch, schema: SourceSchema) -> FilterResult:
    """Apply `where`, and distinguish unpublished articles from rows of other event types."""
    is_selected, is_article, matches_present_keys = np.ones((3, len(batch.line_numbers)), bool)
    for key, expected in schema.source.where.items():
        expected_values = _format_filter_values(expected)
        column = batch.columns.get(key, pa.nulls(len(batch.line_numbers))).cast(pa.string()).fill_null("")
        values = pc.utf8_trim_whitespace(column)
        matches = to_mask(pc.is_in(values, pa.array(expected_values, pa.string())))
        is_selected &= matches
        matches_present_keys &= matches | (key not in batch.columns)
        if schema.name == "articles" and _may_hold_status(key):
            has_category = to_mask(ColumnParser(batch, schema).get_strings("category").is_valid())
            has_value = ~to_mask(pc.is_in(values, pa.array(schema.null_values)))
            matches = matches | (has_value & _find_unpublished(key, values, expected_values, has_category))
        is_article &= matches
    return FilterResult(is_selected, is_article & ~is_selected, matches_present_keys)


def has_status_filter(schema: SourceSchema) -> bool:
    """Return whether `select_rows` can find unpublished articles under `schema`."""
    return schema.name == "articles" and any(map(_may_hold_status, schema.source.where))


def _find_unpublished(key: str, values: pa.Array, expected_values: list[str], has_category: np.ndarray) -> np.ndarray:
    """Mark the `values` of `key` that mean unpublished, given that they are not among `expected_values`."""
    lowered = pc.utf8_lower(values)
    is_unpublished = to_mask(pc.match_substring_regex(lowered, _UNPUBLISHED_VALUES))
    expects_status = any(_PUBLISHED_VALUES.fullmatch(text.lower()) for text in expected_values)
    if _has_word(key, _STATUS_WORDS) or (expects_status and _has_word(key, _AMBIGUOUS_WORDS)):
        is_unpublished |= has_category | to_mask(pc.match_substring_regex(lowered, _BOOLEAN_VALUES))
    # An expected word in another case, or truncated by the end of the file, is not a different status.
    words = [text for text in expected_values if not text.isdigit()]
    prefixes = [text.lower()[: size + 1] for text in words for size in range(len(text))]
    return is_unpublished & ~to_mask(pc.is_in(lowered, pa.array(prefixes, pa.string())))


def _may_hold_status(key: str) -> bool:
    return _has_word(key, _STATUS_WORDS) or not _has_word(key, _EVENT_TYPE_WORDS)


def _has_word(key: str, pattern: re.Pattern[str]) -> bool:
    return any(pattern.fullmatch(word.lower()) for word in re.split(r"[\W_]|(?<=[a-z])(?=[A-Z])", key))


def _format_filter_values(expected: FilterValue | list[FilterValue]) -> list[str]:
    if isinstance(expected, list):
        return [text for value in expected for text in _format_filter_values(value)]
    text = str(expected)
    is_boolean = isinstance(expected, bool)
    return [text, text.lower(), text.upper(), text[0].lower(), str(int(expected))] if is_boolean else [text]


def _parse_reads(parser: ColumnParser) -> dict[EventType, pa.Table]:
    columns = {
        "user_id": parser.parse_id("user_id"),
        "article_id": parser.parse_id("article_id"),
        "read_at": parser.parse_timestamp("read_at", required=True),
        "rating": parser.parse_number("rating"),
    }
    return {READS: parser.select_accepted(columns)}


def _parse_apps(parser: ColumnParser) -> dict[EventType, pa.Table]:
    columns = {"app_id": parser.parse_id("app_id"), "genre": parser.parse_label("genre")}
    return {APPS: parser.select_accepted(columns | {"updated_at": parser.parse_timestamp("updated_at")})}


def _parse_articles(parser: ColumnParser) -> dict[EventType, pa.Table]:
    columns = {
        "article_id": parser.parse_id("article_id"),
        "category": parser.parse_label("category"),
        "subcategory": parser.parse_label("subcategory", required=False),
        "title": parser.parse_text("title"),
        "text": parser.parse_text("text"),
        "published_at": parser.parse_timestamp("published_at"),
        "withdrawn_at": parser.parse_withdrawal_timestamp("withdrawn_at"),
        "updated_at": parser.parse_timestamp("updated_at"),
    }
    path = pc.binary_join_element_wise(columns["category"], columns["subcategory"].fill_null(""), "/")
    return {ARTICLES: parser.select_accepted(columns | {"category_path": pc.utf8_slice_codeunits(path, 0, 600)})}


def _parse_installs(parser: ColumnParser) -> dict[EventType, pa.Table]:
    is_total = to_mask(parser.get_strings("app_id").is_null()) & parser.has_column("count")
    if parser.has_column("app_id"):
        is_total &= to_mask(parser.get_strings("count").is_valid())
    user_ids, app_ids = parser.parse_id("user_id"), parser.parse_id("app_id", required=~is_total)
    shared = {
        "user_id": user_ids,
        "genre": parser.parse_label("genre", required=is_total),
        "installed_at": parser.parse_timestamp("installed_at"),
    }
    if not is_total.any():
        return {INSTALLS: parser.select_accepted(shared | {"app_id": app_ids})}
    totals = {"count": parser.parse_number("count", is_total), "updated_at": parser.parse_timestamp("updated_at")}
    counts = totals["count"].fill_null(0).to_numpy()
    parser.reject_rows(is_total & ((counts < 0) | (counts % 1 != 0)), "count", "is not a whole number from 0 up")
    return {
        INSTALLS: parser.select_accepted(shared | {"app_id": app_ids}, ~is_total),
        TOTALS: parser.select_accepted(shared | totals, is_total),
    }


SOURCE_PARSERS = {"apps": _parse_apps, "articles": _parse_articles, "installs": _parse_installs, "reads": _parse_reads}
