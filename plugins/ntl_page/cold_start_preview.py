"""The Newcomers view: the lists of synthetic cold-start users, under the current editorial rules."""

from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

from ntl_tasks.pipeline.context import PipelineContext
from ntl_tasks.ranking.list_rules import apply_list_rules
from ntl_tasks.store.db.engine import Transaction
from ntl_tasks.store.releases.editorial import fetch_pins
from ntl_tasks.store.releases.lifecycle import Release, fetch_live_release, fetch_live_summary
from ntl_tasks.store.releases.reader import Recommendation, fetch_servable_candidates, fetch_served_list

type PreviewList = list[tuple[Any, str | None]]  # (a row with article_id, title and category; its reason)


class ColdStartPreview(NamedTuple):
    zone: ZoneInfo
    release: Release | None
    lists: dict[str | None, PreviewList]  # by app genre; None is a user without apps


def get_cold_start_preview(project: PipelineContext) -> ColdStartPreview:
    lists = {}
    with project.database.transaction(snapshot=True) as transaction:
        if release := fetch_live_release(transaction):
            default_list = fetch_served_list(transaction, None)
            for stored_list in (fetch_live_summary(transaction) or {}).get("newcomers", []):
                lists[stored_list["genre"]] = _apply_editorial_rules(transaction, release, stored_list, default_list)
            lists[None] = [(row, row.reason) for row in default_list]
    return ColdStartPreview(project.settings.timezone, release, lists)


def _apply_editorial_rules(
    transaction: Transaction, release: Release, stored_list: dict[str, Any], default_list: list[Recommendation]
) -> PreviewList:
    """Serve `stored_list` as ntl.recommend would for a real user. `default_list` supplies the pins and the padding."""
    reasons = dict(zip(stored_list["article_ids"], stored_list["reasons"], strict=True))
    reasons |= {row.article_id: row.reason for row in default_list if row.article_id not in reasons}
    candidates = fetch_servable_candidates(transaction, list(reasons))
    pinned = fetch_servable_candidates(transaction, [pin.article_id for pin in fetch_pins(transaction)])
    clusters, categories = [row.cluster_id for row in candidates], [row.category for row in candidates]
    share = release.settings["serving"]["max_category_share"]
    indices = apply_list_rules(clusters, categories, [row.cluster_id for row in pinned], release.k, share)
    entries = [(candidates[index], reasons[candidates[index].article_id]) for index in indices]
    for row in default_list:
        if row.model == "pin":
            entries.insert(row.rank - 1, (row, row.reason))
    return entries[: release.k]
