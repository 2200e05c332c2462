import numpy as np

from ntl_tasks.config import Settings
from ntl_tasks.data.snapshot import build_snapshot
from ntl_tasks.ranking.reasons import Reason, find_main_genres, format_reasons
from tests.support.factories import MIDNIGHT, get_user_indices, make_article, make_event_index

SENSITIVE = Settings().serving.sensitive_genres


def format_reason(reason, category="news", title=None, genre="sports"):
    event_index = make_event_index(articles=[make_article("x", category, title=title)], installs=[("a", genre, 1)])
    context = build_snapshot(event_index, MIDNIGHT, Settings()).context
    return format_reasons(reason.encode_subject(np.array([0])), context, SENSITIVE)[0].as_py()


def test_reason_text_names_its_subject():
    assert format_reason(Reason.SIMILAR_APPS) == "popular with people who use sports apps"
    assert format_reason(Reason.YOU_READ, title="Rain at last") == "because you read “Rain at last”"
    assert format_reason(Reason.YOU_READ, title="長" * 99) == f"because you read “{'長' * 59}…”"


def test_sensitive_or_missing_subject_gives_the_fallback_text():
    assert format_reason(Reason.SIMILAR_APPS, genre="health & fitness") == "popular with people who use similar apps"
    assert format_reason(Reason.YOU_FOLLOW, category="personal finance") == "in a section that you read"
    assert (
        format_reason(Reason.YOU_READ, category="health", title="Living with HIV")
        == "because you read a related article"
    )
    assert format_reason(Reason.YOU_READ) == "because you read a related article"


def test_main_genre_is_the_largest_that_is_not_sensitive():
    event_index = make_event_index(
        installs=[("a", "medical", 9), ("a", "travel", 2), ("a", "music", 2), ("a", "art", 1), ("b", "medical", 1)]
    )
    snapshot = build_snapshot(event_index, MIDNIGHT, Settings())
    main_genres = find_main_genres(
        snapshot.load_profiles(get_user_indices(event_index, "ab")), snapshot.context, SENSITIVE
    )
    assert main_genres.tolist() == [snapshot.context.genres.index("music"), -1]
