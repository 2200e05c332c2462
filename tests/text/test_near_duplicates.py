import itertools
import random

import numpy as np
import pytest
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components

from ntl_tasks.common.arrays import to_string_array
from ntl_tasks.text.near_duplicates import cluster_duplicates, is_near_duplicate, tokenize_articles
from tests.support.factories import make_article, make_event_index, recommend_by_user

REPORT = (
    "The central bank raised interest rates on Thursday for the third time this year, saying that prices are still "
    "rising too fast and that further steps may be needed before the winter, to the dismay of many who own a home."
)
MATCH = (
    "{0} won at home on Saturday in front of a full stadium, and move up the table with three games left to play "
    "in a season that has been full of surprises for the players, the coach and the fans who follow them."
)
PAYWALL = "Subscribe today to keep reading this article and get unlimited access to all of our award winning journalism"


def cluster_articles(*articles):
    pairs = [item if isinstance(item, tuple) else (item, None) for item in articles]
    return cluster_duplicates(
        to_string_array([title for title, _ in pairs]), to_string_array([text for _, text in pairs])
    ).tolist()


@pytest.mark.parametrize(
    "pair",
    [
        ("Storm", "STORM!"),
        ("Mayor resigns after a leaked memo", "Update: Mayor resigns after a leaked memo"),
        ("Arsenal beat Chelsea 2-1 in the cup", "Arsenal beat Chelsea 2–1 in the cup (updated)"),
        ("央行宣布下调存款准备金率", "快讯：央行宣布下调存款准备金率"),
        ("日銀が政策金利の引き上げを決定", "【速報】日銀が政策金利の引き上げを決定"),
        (("Bank raises rates", REPORT), ("Central bank lifts interest rates", REPORT)),
        (("Bank raises rates", REPORT), ("UPDATE 2-Bank raises rates", REPORT.replace("Thursday", "Friday"))),
        ((None, REPORT), (None, f"{REPORT} Markets fell.")),
    ],
)
def test_near_duplicates_share_a_cluster(pair):
    assert cluster_articles(*pair) == [0, 0]


@pytest.mark.parametrize(
    "pair",
    [
        ("Arsenal beat Chelsea 2-1 in the cup at Wembley", "Arsenal beat Chelsea 3-1 in the cup at Wembley"),
        ("Arsenal beat Chelsea 2-1 in the cup at Wembley", "Arsenal beat Everton 2-1 in the cup at Wembley"),
        ("Arsenal beat Chelsea 2-1 in the cup at Wembley", "Chelsea beat Arsenal 2-1 in the cup at Wembley"),
        ("Stocks rise as investors weigh the latest jobs data", "Stocks fall as investors weigh the latest jobs data"),
        ("Here are the winning lottery numbers", "Here are the winning lottery numbers, 12 May"),
        ("北京今天天气晴朗最高气温二十度", "上海今天天气晴朗最高气温二十度"),
        (("Arsenal won at home", MATCH.format("Arsenal")), ("Everton won at home", MATCH.format("Everton"))),
        (("A win by 2-1", MATCH.format("They")), ("A win by 1-2", MATCH.format("They"))),
        (("Morning briefing", REPORT), ("Morning briefing", MATCH)),
        (("Storm nears", PAYWALL), ("Mayor resigns", PAYWALL)),
        ((None, "Comedy|Drama"), (None, "Comedy|Drama")),
        (None, None),
        ("", "?!"),
    ],
)
def test_similar_but_distinct_articles_have_separate_clusters(pair):
    assert cluster_articles(*pair) == [0, 1]


def test_boilerplate_body_does_not_merge_templated_titles():
    assert cluster_articles(*((f"Team{letter} win at home", PAYWALL) for letter in "abcdefghij")) == list(range(10))


def test_clusters_are_transitive_and_identified_by_their_first_article():
    title = "Mayor resigns after a leaked memo"
    assert cluster_articles("Other news", f"Live: {title}", f"{title} - report", title) == [0, 1, 1, 1]
    assert cluster_articles() == []


def test_exact_duplicates_are_found_in_very_large_buckets():
    templated = [f"The full results and the table after match number {n}" for n in range(5000)]
    assert cluster_articles(*templated, *templated, *["Same again"] * 5000) == [
        *range(5000),
        *range(5000),
        *[10_000] * 5000,
    ]


def generate_edited_articles(count, with_text):
    """Return titles and bodies of Zipf-distributed words. Half are edited copies, some below the Jaccard threshold."""
    rng, vocabulary = random.Random(0), ["".join(word) for word in itertools.product("abcdefghijklmn", repeat=3)]
    weights = list(itertools.accumulate(1 / rank for rank in range(1, len(vocabulary) + 1)))

    def sample_words(count):
        return rng.choices(vocabulary, cum_weights=weights, k=count)

    articles = [(sample_words(rng.randint(5, 12)), sample_words(80 * with_text)) for _ in range(count // 2)]
    for title, text in rng.choices(articles, k=count // 2):
        rate = rng.uniform(0, 0.15)
        articles.append(
            (title + sample_words(rng.randint(0, 4)), [sample_words(1)[0] if rng.random() < rate else w for w in text])
        )
    return [to_string_array([" ".join(part) for part in parts]) for parts in zip(*articles, strict=True)]


def measure_recall(count, with_text):
    """Return the share of the pairs clustered by an all-pairs comparison that MinHash LSH clusters too."""
    titles, bodies = generate_edited_articles(count, with_text)
    tokenized = tokenize_articles(titles, bodies)
    is_duplicate = [
        [other < row and is_near_duplicate(tokenized, row, other) for other in range(count)] for row in range(count)
    ]
    expected, actual = (
        np.tril(clusters[:, None] == clusters, -1)
        for clusters in (connected_components(csr_array(np.array(is_duplicate)))[1], cluster_duplicates(titles, bodies))
    )
    assert not (actual & ~expected).any()
    assert expected.sum() > count / 4
    return actual.sum() / expected.sum()


@pytest.mark.parametrize("with_text", [False, True])
@pytest.mark.parametrize("count", [400, pytest.param(2000, marks=pytest.mark.slow)])
def test_minhash_recall_against_all_pairs_exceeds_98_percent(count, with_text):
    recall = measure_recall(count, with_text)
    print(f"Recall: {recall:.4f}")
    assert recall > 0.98


def test_served_list_has_one_article_per_cluster():
    titles = {"x": "Mayor resigns after a leaked memo", "y": "Live: Mayor resigns after a leaked memo", "z": "Storm"}
    event_index = make_event_index(
        [("me", "old", -3)], [make_article(article_id, "news", title=title) for article_id, title in titles.items()]
    )
    assert sorted(
        article_id for article_id, _ in recommend_by_user(event_index, "random", ["me"], served=True)["me"]
    ) in (
        ["x", "z"],
        ["y", "z"],
    )
