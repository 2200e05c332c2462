"""Converting validated rows to event records."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa

from ntl_tasks.common.timestamps import MIN_TIMESTAMP
from ntl_tasks.store.events.event_types import APPS, INSTALLS, NOT_WITHDRAWN, RATING_SCALE, READS, STATUSES, EventType
from ntl_tasks.store.events.records import NULL_KEY, EventRecords


def convert_rows(
    event_type: EventType, rows: pa.RecordBatch | pa.Table, get_keys: Callable[[str, Any], np.ndarray]
) -> EventRecords:
    """Return one record per row, for any `event_type` but ARTICLES. `get_keys(kind, column)` encodes the ids."""

    def encode_ids(column: str) -> np.ndarray:
        return get_keys(column.removesuffix("_id"), rows[column])

    def get_timestamps(column: str) -> np.ndarray:
        return rows[column].fill_null(MIN_TIMESTAMP).to_numpy()

    if event_type == APPS:
        return EventRecords(encode_ids("app_id") << 32, get_timestamps("updated_at"), encode_ids("genre"))
    if event_type == STATUSES:
        withdrawn_at = rows["withdrawn_at"].fill_null(NOT_WITHDRAWN).to_numpy()
        return EventRecords(encode_ids("article_id") << 32, get_timestamps("updated_at"), withdrawn_at)
    if event_type == READS:
        item_key, timestamp = encode_ids("article_id"), get_timestamps("read_at")
        rating = np.rint(rows["rating"].to_numpy(zero_copy_only=False) * RATING_SCALE)
        value = np.nan_to_num(rating, nan=NULL_KEY).astype(np.int64)
    elif event_type == INSTALLS:
        item_key, timestamp, value = encode_ids("app_id"), get_timestamps("installed_at"), encode_ids("genre")
    else:
        item_key, value = encode_ids("genre"), rows["count"].to_numpy().astype(np.int64)
        timestamp = np.maximum(get_timestamps("installed_at"), get_timestamps("updated_at"))
    return EventRecords(encode_ids("user_id") << 32 | item_key, timestamp, value)
