"""The article catalog as a history of revisions, with point-in-time lookup."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ntl_tasks.common.arrays import BoolArray, HashArray, IndexArray, StringArray, TimestampArray, to_string_array
from ntl_tasks.common.timestamps import MAX_TIMESTAMP, MIN_TIMESTAMP
from ntl_tasks.data.context import ArticleTable, LazyStringColumn
from ntl_tasks.data.events import Catalog
from ntl_tasks.data.generic_titles import encode_titles, find_placeholders, find_recurring

LEVEL_SEPARATOR = "\x1f"  # joins a category to a subcategory: unlike " / ", no name contains it


@dataclass(frozen=True)
class ArticleRevisions:
    """Sorted by article, then time. A last, null row represents every article that is not in the catalog."""

    article_count: int
    article: IndexArray
    valid_from: TimestampArray  # MIN_TIMESTAMP for an article's first revision, since no earlier one is known
    category: IndexArray  # into `categories`
    subcategory: IndexArray  # into `subcategories`
    categories: tuple[str, ...]
    subcategories: tuple[str, ...]
    title: StringArray
    title_code: IndexArray  # see encode_titles
    text: StringArray
    published_at: TimestampArray
    is_inferred: BoolArray
    withdrawn_at: TimestampArray

    def get_rows_as_of(self, as_of: int) -> IndexArray:
        """Return each article's latest revision before `as_of`. An extra last entry maps article -1 to the null row."""
        rows = np.full(self.article_count + 1, len(self.article), np.int32)
        valid_rows = np.flatnonzero(self.valid_from < as_of)
        rows[self.article[valid_rows]] = valid_rows  # of repeated indices NumPy keeps the last, the latest revision
        return rows

    def build_article_table(
        self, rows: IndexArray, hashes: HashArray, category: IndexArray, subcategory: IndexArray, times: TimestampArray
    ) -> ArticleTable:
        """Add the titles and texts of the revisions `rows` to the other columns. `times` are of publication."""
        has_no_title = find_placeholders(self.title_code[rows])
        titles = LazyStringColumn(self.title, np.where(has_no_title, len(self.article), rows))
        is_recurring = find_recurring(np.where(has_no_title, -1, self.title_code[rows]), times)
        texts = LazyStringColumn(self.text, rows)
        return ArticleTable(hashes, category, subcategory, times, titles, texts, is_recurring)


def index_catalog(catalog: Catalog, article_map: IndexArray) -> ArticleRevisions:
    article = article_map[catalog.article]
    order = np.lexsort((catalog.updated_at, article))
    article = article[order]
    is_first = np.diff(article, prepend=-1) != 0
    separator = pa.scalar(LEVEL_SEPARATOR, pa.large_string())
    category_paths = pc.binary_join_element_wise(catalog.category, catalog.subcategory, separator)
    category, categories = _encode_labels(catalog.category)
    subcategory, subcategories = _encode_labels(pc.coalesce(category_paths, catalog.category))
    order_with_null = pa.array(np.append(order, 0), mask=np.arange(len(order) + 1) == len(order))
    return ArticleRevisions(
        article_count=len(article_map),
        article=article,
        valid_from=np.where(is_first, MIN_TIMESTAMP, catalog.updated_at[order]),
        category=np.append(category[order], np.int32(-1)),
        subcategory=np.append(subcategory[order], np.int32(-1)),
        categories=categories,
        subcategories=subcategories,
        title=catalog.title.take(order_with_null),
        title_code=np.append(encode_titles(catalog.title)[order], np.int32(-1)),
        text=catalog.text.take(order_with_null),
        published_at=np.append(catalog.published_at[order], MIN_TIMESTAMP),
        is_inferred=np.append(catalog.is_inferred[order], False),
        withdrawn_at=np.append(catalog.withdrawn_at[order], MAX_TIMESTAMP),
    )


def format_category_labels(names: tuple[str, ...]) -> StringArray:
    """Return the display names of categories or subcategories, such as "sport / tennis"."""
    return to_string_array([name.replace(LEVEL_SEPARATOR, " / ") for name in names])


def _encode_labels(values: StringArray) -> tuple[IndexArray, tuple[str, ...]]:
    names = pc.unique(values).sort()
    return pc.index_in(values, names).to_numpy(), tuple(names.to_pylist())
