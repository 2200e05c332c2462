"""A reason is true of its article, is readable, and names no sensitive subject."""

import pytest

from ntl_tasks.common.arrays import to_string_array
from ntl_tasks.config import Settings
from ntl_tasks.ranking.reasons import format_reasons, is_sensitive
from tests.support.factories import get_user_indices, make_article, make_event_index, make_recommender


def get_reasons(event_index, model):
    """Return the reason for each article in the list of the user "me"."""
    settings = Settings(serving={"candidate_hours": 500})
    recommender = make_recommender(event_index, model, settings=settings)
    lists, context = recommender.recommend(get_user_indices(event_index, ["me"])), recommender.snapshot.context
    is_filled = lists.candidates >= 0
    reasons = format_reasons(lists.reasons[is_filled], context, settings.serving.sensitive_genres)
    article_ids = context.candidate_ids.take(lists.candidates[is_filled])
    return dict(zip(article_ids.to_pylist(), reasons.to_pylist(), strict=True))


@pytest.mark.parametrize(
    ("model", "fresh", "old"),
    [
        ("random", "new today", "in case you missed it"),
        ("poprank_c1", "new in real estate, a popular section", "from real estate, a popular section"),
    ],
)
def test_only_an_article_of_the_last_24_hours_is_called_new(model, fresh, old):
    articles = [make_article("fresh", "real_estate", -23), make_article("old", "real_estate", -25)]
    event_index = make_event_index([("other", "old", -2)], articles, [("me", "sports", 1)])
    assert get_reasons(event_index, model) == {"fresh": fresh, "old": old}


@pytest.mark.parametrize(("lag_hours", "expected"), [(0.5, "being read now"), (15, "new today")])
def test_article_is_being_read_now_only_if_the_logs_are_current(lag_hours, expected):
    reads = [(f"reader{index}", "x", -lag_hours) for index in range(5)]
    event_index = make_event_index(reads, [make_article("x", "news", -20)], [("me", "sports", 1)])
    assert get_reasons(event_index, "blend")["x"] == expected


def test_genre_is_formatted_without_underscores():
    articles = [make_article("read", "arts", -5), make_article("x", "arts", -1)]
    event_index = make_event_index(
        [("other", "read", -3)], articles, [(user, "art_and_design", 1) for user in ("me", "other")]
    )
    assert get_reasons(event_index, "ntl_c1")["x"] == "popular with people who use art and design apps"


@pytest.mark.parametrize(
    ("phrase", "name", "expected"),
    [
        ("health", "health & fitness", True),
        ("health", "HEALTH_AND_FITNESS", True),
        ("health", "life / men's-health", True),
        ("dating", "updating", False),
        ("art", "party", False),
        ("mental health", "mental_health", True),
        ("mental health", "health, mental", False),
        ("santé", "SANTE\N{COMBINING ACUTE ACCENT} publique", True),
        ("рак", "ракета", False),
        ("健康", "女性健康生活", True),
        ("健康", "健身康复", False),
        ("สุขภาพ", "ข่าวสุขภาพดี", True),
        ("&", "arts & crafts", False),
    ],
)
def test_sensitive_phrase_matches_whole_words(phrase, name, expected):
    names = to_string_array(["mental", name, None, "news"])
    assert is_sensitive(names, [phrase]).tolist() == [False, expected, False, False]
