from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ntl_tasks.config import Settings
from ntl_tasks.ranking.reasons import format_reasons
from tests.support.factories import (
    get_user_indices,
    make_article,
    make_event_index,
    make_recommender,
    recommend_by_user,
)
from tests.support.rating_tables import compute_cosine, generate_rating_tables


def compute_reference_profiles(catalog, counted):
    bags = [
        Counter([*f"{row['title']} {row['text']}".split(), (1, row["category"]), (2, row["category"])])
        for row in catalog
    ]
    terms = list({term: None for bag in bags for term in bag})
    tf = np.array([[1 + np.log(bag[term]) if term in bag else 0 for term in terms] for bag in bags])
    profiles = tf * np.log((counted.sum() + 1) / ((tf[counted] > 0).sum(axis=0) + 0.5))
    return profiles / np.linalg.norm(profiles, axis=1, keepdims=True)


@given(logs=generate_rating_tables(), seed=st.integers(0, 99), with_ratings=st.booleans())
def test_scores_equal_cosines_with_mean_or_rating_weighted_profile(logs, seed, with_ratings):
    rng, words = np.random.default_rng(seed), [f"w{n}" for n in range(40)]
    catalog = [
        {
            "category": f"c{rng.integers(3)}",
            "title": " ".join(rng.choice(words, 3)),
            "text": " ".join(rng.choice(words, rng.integers(12))),
        }
        for _ in logs.articles
    ]
    profiles = compute_reference_profiles(catalog, counted=logs.published_at < 0)
    for user, scores in enumerate(logs.score_with_model("content", with_ratings, catalog)):
        read, ratings = logs.is_read[user], logs.ratings[user]
        weights = np.nan_to_num(ratings - np.nanmean(ratings)) if with_ratings and read.any() else read
        reference = np.array([compute_cosine(weights @ profiles, profile) for profile in profiles])
        expected = (
            pytest.approx(logs.select_unread(user, reference), abs=1e-5) if reference[logs.candidates].any() else None
        )
        assert scores == expected


@pytest.mark.parametrize(
    ("read", "similar", "other"),
    [
        ("Central bank raises rates", "RATES: what the bank did", "Storm hits the coast"),
        ("央行宣布降低利率", "利率下降对房贷的影响", "足球队赢得联赛冠军"),
        ("東京でサッカーの試合", "サッカー日本代表が勝利", "新型スマホを発表"),
        ("대통령이 국회에서 연설", "대통령은 오늘 출국", "축구팀 우승"),
        ("ทีมฟุตบอลชนะ", "ข่าวฟุตบอลล่าสุด", "ราคาหุ้นขึ้น"),
        ("क्रिकेट टीम जीती", "क्रिकेट का नया नियम", "बाज़ार में गिरावट"),
        ("Выборы в парламент", "ВЫБОРЫ перенесены", "Погода на завтра"),
    ],
)
def test_unread_article_matches_by_tokens_in_any_script(read, similar, other):
    titles = {"read": read, "similar": similar, "other": other}
    catalog = [make_article(id, "news", -30 if id == "read" else 1, title=title) for id, title in titles.items()]
    logs = make_event_index([("me", "read", -2)], catalog)
    (first, high), (_, low) = recommend_by_user(logs, "content", ["me"], at=2)["me"]
    assert first == "similar"
    assert high > 1.2 * low


def test_profile_keeps_only_highest_weighted_terms():
    common = " ".join(f"w{n}" for n in range(70))
    rare = " ".join(f"r{n}" for n in range(64))
    catalog = [make_article("read", "a", -200, text=f"{common} {rare}"), make_article("new", "b", text=common)]
    logs = make_event_index([("me", "read", -2)], catalog)
    assert make_recommender(logs, "content").recommend(get_user_indices(logs, ["me"])).is_fallback.all()


def test_reason_names_most_similar_article_in_history():
    titles = {"x": "Tennis final tonight", "y": "Budget vote delayed", "new": "Budget passes"}
    logs = make_event_index(
        [("me", "x", -1), ("me", "y", -1)], [make_article(id, "news", -2, title=titles[id]) for id in titles]
    )
    recommender = make_recommender(logs, "content", settings=Settings(serving={"quote_headlines": True}))
    reasons = format_reasons(
        recommender.recommend(get_user_indices(logs, ["me"])).reasons[0, :1], recommender.snapshot.context, ()
    )
    assert reasons.to_pylist() == ["because you read “Budget vote delayed”"]
