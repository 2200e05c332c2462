"""Databases hold these bytes, so every later version must decode them."""

import numpy as np

from ntl_tasks.common.timestamps import MIN_TIMESTAMP
from ntl_tasks.store.events.codec import decode_lineage, decode_segment
from ntl_tasks.store.events.event_types import INSTALLS
from ntl_tasks.store.events.records import EventRecords


def test_stored_segment_bytes_decode_to_known_records():
    records = decode_segment(INSTALLS, bytes.fromhex("00000001 00000002"), None, bytes.fromhex("00000107"))
    assert (records.entity_key[0], records.item_key[0]) == (1, 2)
    assert (records.timestamp[0], records.value[0]) == (MIN_TIMESTAMP, 263)


def test_stored_lineage_bytes_decode_to_known_record():
    originals = EventRecords(np.arange(3), np.array([10, 20, 30]), np.array([7, -1, 9]))
    payload = "28b52ffd2030a500005000000200801f00080080041000070fe3e0010b"
    lineage = decode_lineage(bytes.fromhex(payload), 2, originals)
    assert lineage.indices.tolist() == [0, 2]
    assert (lineage.timestamp.tolist(), lineage.value.tolist()) == ([10, 31], [8, 9])
