"""The event store: deduplicated events as packed arrays, with the lineage of each file load.

`event_types` and `records` give the format. A load goes through `writer`, `partitions` and `deduplication`.
"""
