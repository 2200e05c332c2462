"""`blend` on small logs with planted effects. The contract tests and the leakage tests cover it too."""

import io
import math
import random
from datetime import date

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from threadpoolctl import threadpool_limits

from ntl_tasks.config import Settings
from ntl_tasks.data.splits import build_paper_split
from ntl_tasks.models.blend import Blend
from ntl_tasks.models.trainer import train_models
from ntl_tasks.ranking.reasons import format_reasons
from ntl_tasks.store.npz import read_npz, write_npz
from tests.support.factories import (
    MIDNIGHT,
    get_user_indices,
    make_article,
    make_event_index,
    make_recommender,
    recommend_by_user,
)
from tests.support.synthetic_logs import generate_logs

SETTINGS = Settings()
MODEL = Blend(SETTINGS)
DAY = date(2024, 3, 10)  # starts at MIDNIGHT
GENRE_BY_CATEGORY = {"sports": "sports", "arts": "music", "money": "finance"}
CATEGORIES = list(GENRE_BY_CATEGORY)


def generate_site(are_apps_informative=True, get_popularity=lambda article: 1, reads_per_day=600):
    """Six days before MIDNIGHT and one after. Each day's readers are new, and each prefers one category."""
    rng = random.Random(0)
    articles = [
        make_article(f"{name}{hour}", name, hour, title=f"{rng.choice(['shock', 'minutes'])} w{rng.randrange(50)}")
        for hour in range(-144, 24)
        for name in CATEGORIES
    ]
    reads, installs = [], []
    for index in range(7 * reads_per_day // 3):
        user, preferred, arrival = f"u{index}", rng.choice(CATEGORIES), rng.uniform(-140, 20)
        genre = GENRE_BY_CATEGORY[preferred if are_apps_informative else rng.choice(CATEGORIES)]
        installs.append((user, genre, 1, arrival - 1))
        for hour in (arrival, arrival + 1.5, arrival + 3):
            fresh = articles[3 * max(0, int(hour) + 140) : 3 * (math.floor(hour) + 145)]
            weights = [get_popularity(row) * (8 if row["category"] == preferred else 1) for row in fresh]
            reads.append((user, rng.choices(fresh, weights)[0]["id"], hour))
    installs += [(f"new to {category}", genre, 1, -1) for category, genre in GENRE_BY_CATEGORY.items()]
    return reads, articles, installs


def compute_score_share(category, entries):
    return sum(score for id, score in entries if id.startswith(category)) / sum(score for _, score in entries)


def predict_day_ahead(event_index):
    """Return the popularity of each of DAY's articles, before any is published."""
    trained = train_models(event_index, MIDNIGHT, ["blend"], SETTINGS)
    context = build_paper_split(event_index, DAY, SETTINGS, trained.matrices.vocabulary).snapshot.context
    popularity = MODEL.build_state(trained.parameters["blend"], context).popularity
    return dict(zip(context.candidate_ids.to_pylist(), popularity, strict=True))


def get_reasons(event_index, user, hour):
    recommender = make_recommender(event_index, "blend", hour, served=True)
    lists, context = recommender.recommend(get_user_indices(event_index, [user])), recommender.snapshot.context
    texts = format_reasons(lists.reasons[0], context, SETTINGS.serving.sensitive_genres).to_pylist()
    return dict(zip(context.candidate_ids.take(lists.candidates[0]).to_pylist(), texts, strict=True))


def build_noon_state(thread_count):
    """Return the state at noon, its snapshot, and the indices of all users."""
    event_index = make_event_index(*generate_logs())
    with threadpool_limits(thread_count):
        recommender = make_recommender(event_index, "blend", 12)
        state = MODEL.build_state(recommender.trained_models.parameters["blend"], recommender.snapshot.context)
    return state, recommender.snapshot, np.arange(len(event_index.user_ids), dtype=np.int32)


def test_cold_user_gets_the_category_of_users_with_the_same_apps():
    lists = recommend_by_user(make_event_index(*generate_site()), "blend", ["new to sports", "new to arts"], 12)
    assert compute_score_share("sports", lists["new to sports"]) > 0.65
    assert compute_score_share("arts", lists["new to arts"]) > 0.65


def test_uninformative_apps_barely_change_the_scores():
    event_index = make_event_index(*generate_site(are_apps_informative=False))
    lists = recommend_by_user(event_index, "blend", ["new to sports", "new to arts"], 12)
    expected = compute_score_share("sports", lists["new to arts"])
    assert compute_score_share("sports", lists["new to sports"]) == pytest.approx(expected, abs=0.1)


def test_reads_since_midnight_personalize_a_list_without_installs():
    reads, articles, _ = generate_site()
    reads += [("fan", "arts8", 9), ("fan", "arts9", 10)]
    lists = recommend_by_user(make_event_index(reads, articles), "blend", ["fan"], 12)
    assert compute_score_share("arts", lists["fan"]) > 0.6


def test_day_ahead_popularity_depends_on_category_hour_and_title():
    def get_popularity(article):
        return (4 if article["category"] == "money" else 1) * (4 if "shock" in article["title"] else 1)

    reads, articles, installs = generate_site(get_popularity=get_popularity)
    forecast = predict_day_ahead(make_event_index(reads, articles, installs))

    def compute_mean(predicate):
        return np.mean([forecast[row["id"]] for row in articles if row["at"] >= 0 and predicate(row)])

    money, arts = (compute_mean(lambda row, name=name: row["category"] == name) for name in ("money", "arts"))
    assert money > 1.5 * arts
    assert compute_mean(lambda row: "shock" in row["title"]) > 1.5 * compute_mean(lambda row: "minutes" in row["title"])
    # The day ends before most reads of its last hour's articles.
    assert compute_mean(lambda row: row["at"] < 20) > 1.2 * compute_mean(lambda row: row["at"] == 23)


def test_day_ahead_popularity_ignores_inferred_publication_times():
    reads, articles, installs = generate_site()
    inferred = [{**row, "inferred": True, "title": None} for row in articles]
    forecast = predict_day_ahead(make_event_index(reads, inferred, installs))
    assert len({popularity for id, popularity in forecast.items() if id.startswith("arts")}) == 1


@pytest.mark.parametrize("lag_hours", [0, 1.5, 5])
def test_prior_ranks_by_recent_reads_without_training_data_at_any_lag(lag_hours):
    articles = [make_article(id, "news", 1) for id in ("faded", "rising", "unread")]
    reads = [(f"early{n}", "faded", 1 + n / 40) for n in range(40)]
    reads += [(f"late{n}", "rising", 5.5 + n / 40) for n in range(20)]
    event_index = make_event_index(reads, articles, [("new", "music", 1)])
    entries = recommend_by_user(event_index, "blend", ["new"], 6 + lag_hours)["new"]
    assert [id for id, _ in entries] == ["rising", "faded", "unread"]


def test_reason_names_the_strongest_feature_but_no_sensitive_genre():
    event_index = make_event_index(*generate_site())
    reasons = get_reasons(event_index, "new to sports", 12)
    ids_with_app_reason = {id for id, text in reasons.items() if text == "popular with people who use sports apps"}
    assert len(ids_with_app_reason) >= 5
    assert all(id.startswith("sports") for id in ids_with_app_reason)
    assert {reasons[id] for id in reasons if not id.startswith("sports")} <= {"being read now", "new today"}
    texts = get_reasons(event_index, "new to money", 12).values()
    assert "popular with people who use similar apps" in texts
    assert not any("finance" in text for text in texts)


def test_scores_sum_to_one():
    state, snapshot, users = build_noon_state(4)
    affinity = MODEL.score_users(state, snapshot.load_user_batch(users)).affinity
    np.testing.assert_allclose(affinity[:, state.groups] @ state.popularity, 1, rtol=1e-4)


def test_scores_are_independent_of_batch_size_and_thread_count():
    (state, snapshot, users), (single_thread_state, _, _) = build_noon_state(4), build_noon_state(1)
    expected = MODEL.score_users(state, snapshot.load_user_batch(users)).affinity
    actual = [MODEL.score_users(single_thread_state, snapshot.load_user_batch(users[[row]])) for row in users]
    np.testing.assert_array_equal([scores.affinity[0] for scores in actual], expected)


def test_serialized_state_gives_the_same_scores_and_reasons():
    state, snapshot, users = build_noon_state(1)
    write_npz(state, file := io.BytesIO())
    restored, batch = read_npz(io.BytesIO(file.getvalue())), snapshot.load_user_batch(users)
    expected, actual = MODEL.score_users(state, batch), MODEL.score_users(restored, batch)
    np.testing.assert_array_equal(actual.affinity, expected.affinity)
    candidates = np.tile(np.arange(len(state.groups), dtype=np.int32), (len(users), 1))
    np.testing.assert_array_equal(
        MODEL.explain_scores(restored, batch, actual, candidates),
        MODEL.explain_scores(state, batch, expected, candidates),
    )


HOURS = st.one_of(st.floats(-60, 11), st.sampled_from([-48, -24, 0]))


@given(
    reads=st.lists(st.tuples(st.sampled_from("uvw"), st.sampled_from("abcdx"), HOURS, st.sampled_from([None, 1, 5]))),
    published=st.lists(HOURS, min_size=4, max_size=4),
    installs=st.lists(st.tuples(st.sampled_from("uvn"), st.sampled_from(["music", "tools"]), st.integers(1, 3))),
    candidate_hours=st.sampled_from([0.5, 24, 876_000]),
)
@pytest.mark.filterwarnings("error")
def test_arbitrary_small_logs_give_positive_scores(reads, published, installs, candidate_hours):
    articles = [make_article(id, "news" if id < "c" else id, hour) for id, hour in zip("abcd", published, strict=True)]
    articles.append(make_article("new", "fresh", 11.9))
    event_index = make_event_index(reads, articles, [*installs, ("n", "sports", 1)])
    settings = Settings(serving={"candidate_hours": candidate_hours})
    lists = recommend_by_user(event_index, "blend", event_index.user_ids.to_pylist(), 12, settings, served=True)
    for entries in lists.values():
        assert "new" in dict(entries)
        assert all(0 < score < 1.001 for _, score in entries)


@pytest.mark.parametrize("reads_per_day", [30, 1000])
def test_first_hit_of_a_small_site_ranks_first_although_training_days_had_none(reads_per_day):
    rng = random.Random(1)
    days = [
        [make_article(f"{day}/{n}", f"c{n % 3}", 24 * day + rng.uniform(0, 8)) for n in range(20)]
        for day in range(-5, 1)
    ]
    chosen = [row for rows in days[:-1] for row in rng.choices(rows, k=reads_per_day)]
    reads = [(f"u{rng.randrange(25)}", row["id"], row["at"] + rng.uniform(0, 14)) for row in chosen]
    reads += [(f"b{n}", "0/5", 9.2 + n / 60) for n in range(40)]
    event_index = make_event_index(reads, [row for rows in days for row in rows], [("new", "sports", 1)])
    assert recommend_by_user(event_index, "blend", ["new"], 10)["new"][0][0] == "0/5"
