"""NTL and PopRank against the paper's equations, implemented as plain loops."""

import math
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ntl_tasks.common.arrays import to_string_array
from ntl_tasks.common.hashing import hash_strings
from ntl_tasks.config import Settings
from tests.support.factories import make_article, make_event_index, recommend_by_user

GENRES = ["business", "sports", "music", "tools"]  # the last is ignored
CATEGORIES = [("news", "world"), ("news", None), ("sport", "world"), ("sport", "golf")]


def compute_cosine(left, right):
    """Equation 1."""
    dot = sum(left[genre] * right[genre] for genre in left)
    norm_product = math.sqrt(sum(n * n for n in left.values())) * math.sqrt(sum(n * n for n in right.values()))
    return round(dot / norm_product, 12)


def compute_reference_scores(user, profiles, histories, level, neighbors, min_similarity):
    """Equations 6 and 7 by category, or p(c) for a user without neighbors."""
    similar = []
    for other, history in histories.items():
        if history and profiles[other] and profiles[user]:
            similarity = compute_cosine(profiles[user], profiles[other])
            if similarity >= min_similarity:
                similar.append((-similarity, int(hash_strings(to_string_array([other]))[0]), other))
    neighborhood = [other for _, _, other in sorted(similar)[:neighbors]]
    if not neighborhood:
        return compute_reference_popularity(histories, level=2)
    scores = {}
    for category in CATEGORIES:
        total = 0
        for other in neighborhood:
            total += sum(read[:level] == category[:level] for read in histories[other])
        scores[category] = total / len(neighborhood)
    return scores


def compute_reference_popularity(histories, level):
    reads = [read for history in histories.values() for read in history]
    return {
        category: sum(read[:level] == category[:level] for read in reads) / max(len(reads), 1)
        for category in CATEGORIES
    }


app_lists = st.lists(st.sampled_from(GENRES), max_size=5)
warm_users = st.lists(st.tuples(app_lists, st.lists(st.sampled_from(CATEGORIES), max_size=5)), max_size=12)


@given(app_lists, warm_users, st.integers(1, 5), st.sampled_from([0, 0.1, 0.5, 1]), st.sampled_from([1, 2]))
def test_scores_match_paper_equations(apps, others, neighbors, min_similarity, level):
    installed = {"cold": apps} | {f"w{n}": genres for n, (genres, _) in enumerate(others)}
    histories = {f"w{n}": history for n, (_, history) in enumerate(others)}
    old = [(user, f"{user}-{n}", read) for user, history in histories.items() for n, read in enumerate(history)]
    event_index = make_event_index(
        reads=[(user, id, at) for user, id, _ in old for at in (-40, -30)],  # twice, to count once
        articles=[make_article(id, c1, -200, subcategory=c2) for _, id, (c1, c2) in old]
        + [make_article(f"new{n}", c1, subcategory=c2) for n, (c1, c2) in enumerate(CATEGORIES)],
        installs=[("cold", "tools", 1)] + [(user, genre, 1) for user, genres in installed.items() for genre in genres],
    )
    settings = Settings(ntl={"neighbors": neighbors, "min_similarity": min_similarity})
    profiles = {user: Counter(genre for genre in genres if genre != "tools") for user, genres in installed.items()}

    for model, expected in {
        f"ntl_c{level}": compute_reference_scores("cold", profiles, histories, level, neighbors, min_similarity),
        f"poprank_c{level}": compute_reference_popularity(histories, level),
    }.items():
        entries = recommend_by_user(event_index, model, ["cold"], settings=settings)["cold"]
        assert dict(entries) == pytest.approx({f"new{n}": expected[category] for n, category in enumerate(CATEGORIES)})
        assert [score for _, score in entries] == sorted(dict(entries).values(), reverse=True)


@pytest.mark.parametrize(
    ("neighbors", "expected"), [(100, [("football", 2.5), ("finance", 1.5)]), (1, [("finance", 3), ("football", 1)])]
)
def test_scores_match_documented_example(neighbors, expected):
    profiles = {"cold": (2, 1, 0), "a": (4, 2, 0), "b": (0, 1, 0), "c": (0, 0, 5)}
    counts = {"a": (3, 1), "b": (0, 4), "c": (9, 0)}
    categories = ("finance", "football")
    event_index = make_event_index(
        reads=[
            (user, f"{category}{n}", -30)
            for user, row in counts.items()
            for category, count in zip(categories, row, strict=True)
            for n in range(count)
        ],
        articles=[make_article(f"{category}{n}", category, -200) for category in categories for n in range(9)]
        + [make_article(category, category) for category in categories],
        installs=[(user, GENRES[n], count) for user, row in profiles.items() for n, count in enumerate(row)],
    )
    assert (
        recommend_by_user(event_index, "ntl_c1", ["cold"], settings=Settings(ntl={"neighbors": neighbors}))["cold"]
        == expected
    )
