"""Small seeded logs as literal tables, for tests that change some rows and compare the results."""

import random

from tests.support.factories import make_article

TOPICS = {"sports": "match goal coach league", "money": "market bank shares tax", "arts": "film stage novel song"}
GENRE_BY_TOPIC = {"sports": "sports", "money": "business", "arts": "music"}


def generate_logs(seed=0, users=150):
    """Return (reads, articles, installs) from hour -120 to hour 48. New users arrive throughout."""
    rng = random.Random(seed)
    articles = []
    for number in range(420):
        topic = rng.choice(list(TOPICS))
        title = " ".join([*rng.sample(TOPICS[topic].split(), 2), *(f"w{rng.randrange(300)}" for _ in range(4))])
        subcategory = rng.choice(["home", "abroad", None])
        articles.append(make_article(f"a{number}", topic, rng.uniform(-120, 48), subcategory=subcategory, title=title))
    popularity = {row["id"]: rng.lognormvariate(0, 1) for row in articles}
    reads, installs = [], []
    for number in range(users):
        user, favorite_topic, arrival = f"u{number}", rng.choice(list(TOPICS)), rng.uniform(-120, 40)
        if number % 5:
            installs.append((user, GENRE_BY_TOPIC[favorite_topic], rng.randint(1, 3), arrival - 0.5))
            installs.append((user, rng.choice(["travel", "tools", "finance"]), 1, arrival + rng.uniform(-30, 30)))
        for visit in range(rng.randint(0, 25)):
            at = rng.uniform(arrival, 48) if visit else arrival
            if fresh := [row for row in articles if at - 8 < row["at"] < at]:
                weights = [popularity[row["id"]] * (6 if row["category"] == favorite_topic else 1) for row in fresh]
                reads.append((user, rng.choices(fresh, weights)[0]["id"], at))
    return reads, articles, installs
