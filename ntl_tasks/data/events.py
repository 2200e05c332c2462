"""The events as the store returns them: flat arrays, in any order."""

from dataclasses import dataclass

from ntl_tasks.common.arrays import BoolArray, FloatArray, IndexArray, IntArray, StringArray, TimestampArray
from ntl_tasks.common.timestamps import MIN_TIMESTAMP


@dataclass(frozen=True)
class Reads:
    """May hold duplicates. Of two ratings for one read, the higher counts."""

    user: IndexArray
    article: IndexArray
    timestamp: TimestampArray
    rating: FloatArray | None = None  # float32, NaN for none; None when no read has one


@dataclass(frozen=True)
class Installs:
    """One row for each (user, app) whose genre is known, and for each change in a total or an app's genre."""

    user: IndexArray
    genre: IntArray
    timestamp: TimestampArray  # MIN_TIMESTAMP when always known
    count: IntArray | None = None  # None when every count is 1


@dataclass(frozen=True)
class Catalog:
    """One row for each revision of an article. An article that is not in the catalog has none."""

    article: IndexArray
    updated_at: TimestampArray  # distinct within an article, MIN_TIMESTAMP for none
    category: StringArray
    subcategory: StringArray  # null for none, like the title and text
    title: StringArray
    text: StringArray
    published_at: TimestampArray  # else the first read ever, else MIN_TIMESTAMP
    is_inferred: BoolArray  # published_at was not supplied
    withdrawn_at: TimestampArray  # MAX_TIMESTAMP for none


@dataclass(frozen=True)
class Events:
    """`user`, `article` and `genre` in the parts are indices into the three arrays of distinct ids."""

    user_ids: StringArray
    article_ids: StringArray
    genres: StringArray
    reads: Reads
    installs: Installs
    catalog: Catalog
    since: int = MIN_TIMESTAMP  # the earliest time that will be queried
