from tests.support.factories import make_article, make_event_index, recommend_by_user

ARTICLES = [make_article("x", "news", 1), make_article("y", "news", 1)]
COLD_USER_INSTALLS = [("new", "sports", 1)]


def test_score_counts_distinct_readers_of_last_hour():
    reads = [("a", "x", 9.1), ("a", "x", 9.2), ("b", "x", 8.9), ("a", "y", 9), ("b", "y", 2), ("b", "y", 9.5)]
    event_index = make_event_index([*reads, ("c", "x", 10)], ARTICLES, COLD_USER_INSTALLS)
    assert recommend_by_user(event_index, "trending", ["new"], at=10)["new"] == [("y", 2), ("x", 1)]


def test_window_ends_at_newest_read_when_export_lags():
    event_index = make_event_index([("a", "x", 7.6), ("b", "x", 8.4), ("c", "y", 7.3)], ARTICLES, COLD_USER_INSTALLS)
    assert dict(recommend_by_user(event_index, "trending", ["new"], at=10)["new"]) == {"x": 2, "y": 0}
