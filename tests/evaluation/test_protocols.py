from datetime import date

import pytest

from ntl_tasks.common.timestamps import get_day_start
from ntl_tasks.config import Settings
from ntl_tasks.evaluation.intervals import estimate_metric, group_metric_sums
from ntl_tasks.evaluation.protocols import run_paper_protocol, run_replay_protocol
from ntl_tasks.evaluation.scoring import aggregate_metrics
from ntl_tasks.models.trainer import train_models
from tests.support.factories import make_article, make_event_index

DAY = date(2024, 3, 10)


def run_protocol(protocol, event_index, model, settings=None):
    settings = settings or Settings()
    trained = train_models(event_index, get_day_start(DAY, settings.timezone), [model], settings)
    return list(protocol(event_index, DAY, trained, {model: ("cold", "warm")}, settings))


def compute_estimates(protocol, event_index, model, settings=None):
    sums = [
        row
        for evaluated in run_protocol(protocol, event_index, model, settings)
        for row in aggregate_metrics(evaluated, settings or Settings())
    ]
    return {
        (segment, metric): estimate_metric(rows) for (_, segment, _, metric), rows in group_metric_sums(sums).items()
    }


def test_paper_protocol_selects_cold_users_with_apps_who_read_new_article():
    reads = [
        *[("evaluated", "new", at) for at in (5, 6, 7)],
        ("evaluated", "old", 8),
        ("warm", "old", -30),
        ("warm", "new", 5),
        ("lapsed", "old", -22 * 24),
        ("lapsed", "new", 5),
        ("reads only old", "old", 5),
        ("installs at the first read", "old", 4),
        ("installs at the first read", "new", 6),
        ("only ignored apps", "new", 5),
        ("no apps", "new", 5),
        ("tomorrow", "new", 24),
    ]
    installs = [(user, "sports", 1, 4) for user in {row[0] for row in reads} - {"only ignored apps", "no apps"}]
    event_index = make_event_index(
        reads,
        [make_article("old", "news", -40), make_article("new", "news", 2), make_article("tomorrow's", "news", 24)],
        [*installs, ("only ignored apps", "tools", 1, 4), ("evaluated", "music", 1, 5)],
    )
    [evaluated] = run_protocol(run_paper_protocol, event_index, "random")
    split = evaluated.split
    assert sorted(event_index.user_ids.take(split.users).to_pylist()) == ["evaluated", "lapsed"]
    assert split.snapshot.context.candidate_ids.to_pylist() == ["new"]
    assert split.relevant_counts.tolist() == [1, 1]
    assert split.snapshot.load_profiles(split.users).sum() == 2  # music came with the first read, not before it


def test_rescheduled_article_is_candidate_on_its_new_day():
    planned = [make_article("brought forward", "news", 50), make_article("postponed", "news", 9)]
    moved = [
        make_article("brought forward", "news", 9, updated_at=6),
        make_article("postponed", "news", 50, updated_at=6),
    ]
    event_index = make_event_index([("a", "brought forward", 10)], planned + moved, [("a", "sports", 1)])
    [evaluated] = run_protocol(run_paper_protocol, event_index, "random")
    assert evaluated.split.snapshot.context.candidate_ids.to_pylist() == ["brought forward"]


def test_replay_holds_out_new_reads_including_non_candidates():
    reads = [
        ("warm", "x", 3),
        ("warm", "x", 9.1),
        ("warm", "y", 9.2),
        ("warm", "old", 9.3),
        ("rereads", "x", 3),
        ("rereads", "x", 9.5),
    ]
    estimates = compute_estimates(
        run_replay_protocol,
        make_event_index(reads, [make_article("x", "a", 1), make_article("y", "a", 1), make_article("old", "a", -199)]),
        "random",
    )
    assert (estimates["cold", "recall"].users, estimates["cold", "recall"].value) == (2, 1)
    assert (estimates["warm", "recall"].users, estimates["warm", "recall"].value) == (1, 0.5)


def test_user_without_list_scores_zero_and_counts_in_mean():
    estimates = compute_estimates(
        run_replay_protocol,
        make_event_index([("early", "x", 1.5), ("late", "x", 5)], [make_article("x", "news", 1.2)]),
        "random",
    )
    assert (estimates["cold", "ndcg"].users, estimates["cold", "ndcg"].value) == (2, 0.5)


def test_day_without_users_has_no_metrics():
    assert (
        compute_estimates(
            run_paper_protocol, make_event_index([("a", "x", -5)], [make_article("x", "news", -6)]), "random"
        )
        == {}
    )


def test_replay_has_23_hours_when_dst_starts():
    settings = Settings(timezone="America/New_York")  # its midnight is hour 5
    event_index = make_event_index(
        [(f"u{hour}", "x", hour + 0.5) for hour in range(40)], [make_article("x", "news", 0)]
    )
    assert len(run_protocol(run_replay_protocol, event_index, "random", settings)) == 23


def test_diversity_metrics_count_coverage_long_tail_and_categories():
    articles = [make_article(f"x{n}", "news" if n < 2 else "arts", 0.1) for n in range(5)]
    reads = [(f"r{n}{m}", f"x{n}", 0.5) for n in range(3) for m in range(5 - n)] + [("evaluated", "x0", 1.5)]
    settings = Settings(serving={"k": 3})
    last_hour = run_protocol(run_replay_protocol, make_event_index(reads, articles), "trending", settings)[-1]
    totals = {row.metric: row.total for row in aggregate_metrics(last_hour, settings)}
    assert [totals["coverage"], totals["long_tail"], totals["categories"]] == pytest.approx([3 / 5, 2 / 3, 2])


def test_constant_score_performs_at_chance_when_ids_correlate_with_popularity():
    users = [f"{n}" for n in range(4000)]
    event_index = make_event_index(
        [(user, "0", 5) for user in users],
        [make_article(f"{n}", "news", 1) for n in range(100)],
        [(user, "sports", 1) for user in users],
    )
    assert compute_estimates(run_paper_protocol, event_index, "poprank_c1")["cold", "recall"].value == pytest.approx(
        0.15, abs=0.015
    )


def test_reachable_is_share_of_held_out_reads_that_were_candidates():
    reads = [("ann", "new", 5.1), ("bob", "new", 5.1), ("bob", "old", 5.2), ("bob", "unknown", 5.3)]
    event_index = make_event_index(
        reads, [make_article("new", "news", 1), make_article("old", "news", -200)], [("ann", "sports", 1)]
    )
    reachable = compute_estimates(run_replay_protocol, event_index, "random")["cold", "reachable"]
    assert (reachable.value, reachable.users) == (0.5, 2)
    assert compute_estimates(run_paper_protocol, event_index, "random")["cold", "reachable"].value == 1
