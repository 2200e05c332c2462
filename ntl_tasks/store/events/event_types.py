"""The event types, and what the fields of their records mean.

event type  entity   item     timestamp     value
reads       user     article  read_at       rating * RATING_SCALE
installs    user     app      installed_at  genre key
totals      user     genre    valid from    app count
apps        app      0        updated_at    genre key
articles    article  0        updated_at    digest of a row of ntl_data.article_revisions
statuses    article  0        updated_at    withdrawal time, or NOT_WITHDRAWN
omissions   article  0        none          withdrawal time, or NOT_WITHDRAWN
"""

from dataclasses import dataclass

NOT_WITHDRAWN = -2
RATING_SCALE = 1e6


@dataclass(frozen=True)
class EventType:
    name: str
    value_bytes: int
    is_partitioned_by_day: bool = False
    is_unique_per_pair: bool = False  # the deduplication key is (entity, item), without the timestamp
    is_catalog: bool = False  # it determines the revisions of articles


READS = EventType("reads", 8, is_partitioned_by_day=True)
INSTALLS = EventType("installs", 4, is_unique_per_pair=True)
TOTALS = EventType("totals", 4)
APPS = EventType("apps", 4)
ARTICLES = EventType("articles", 8, is_catalog=True)
STATUSES = EventType("statuses", 8, is_catalog=True)
OMISSIONS = EventType("omissions", 8, is_catalog=True)
EVENT_TYPES = (APPS, ARTICLES, STATUSES, OMISSIONS, INSTALLS, TOTALS, READS)
