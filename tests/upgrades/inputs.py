"""The settings and log files from which schema_4.sql was made."""

import random

APP_ROLE, EDITOR_ROLE = "upgrade_app", "upgrade_editor"
ERASED_USER = "erased-reader"
UNLOADED_FILE, REJECTED_FILE = "reads/mistake.csv", "reads/unreadable.csv"
SETTINGS = """
[sources.reads]
path = "reads/*.csv"
[sources.installs]
path = "installs/*.csv"
[sources.articles]
path = "articles/*.csv"
[history]
crawler_reads_per_day = 7
[serving]
k = 4
spare = 2
warm_model = "content"
"""

_CATEGORIES = ["sports", "économie", "travel", "science"]
_GENRES = ["sports", "business", "maps", "education"]
_WORDS = [
    *("harbor", "budget", "glacier", "derby", "comet", "tariff", "museum"),
    *("sprint", "orchard", "reactor", "ferry", "summit", "vaccine", "bridge"),
]
_DAYS = range(5, 10)
_READS_HEADER = "user_id,article_id,read_at"


def write_inputs(directory):
    rng = random.Random(4)

    def select_item(items):
        return items[int(rng.random() * len(items))]  # only random() is stable across Python versions

    articles = ["article_id,category,subcategory,title,published_at,updated_at,withdrawn_at"]
    for day in _DAYS:
        for index in range(12):
            title, timestamp = " ".join(select_item(_WORDS) for _ in range(5)), f"2024-03-0{day}T{index:02}:00"
            articles.append(
                f"a{day}-{index},{_CATEGORIES[index % 4]},topic{index % 2},{title},{timestamp},{timestamp},"
            )
    files = {
        "articles/first.csv": articles,
        "articles/revisions.csv": [
            articles[0],
            "a9-4,sports,topic0,Corrected headline,2024-03-09T04:00,2024-03-09T15:00,",
            "a9-5,économie,topic1,Retracted,2024-03-09T05:00,2024-03-09T16:00,2024-03-10T05:00",
        ],
        "installs/all.csv": [
            "user_id,app_id,genre",
            *(f"u{user},app{app % 4},{_GENRES[app % 4]}" for user in range(20) for app in (user, user // 4)),
            f"{ERASED_USER},app0,sports",
        ],
        "reads/crawler.csv": [_READS_HEADER, *(f"crawler,a8-{index},2024-03-08T13:00" for index in range(9))],
        UNLOADED_FILE: [_READS_HEADER, "test-account,a9-1,2024-03-09T14:00"],
        REJECTED_FILE: ["who,what", "u1,a9-1"],
    }
    for day in _DAYS:
        reads = [_READS_HEADER, f"{ERASED_USER},a{day}-0,2024-03-0{day}T12:00", "u1,a5-0,never"]
        for user in range(2 * day - 2):  # two users read for the first time each day, and four never do
            for _ in range(2):
                index, hour = select_item([user % 4, *range(12)]), select_item(range(12, 24))
                reads.append(f"u{user},a{day}-{index},2024-03-0{day}T{hour}:30")
        files[f"reads/2024-03-0{day}.csv"] = reads

    (directory / "ntl.toml").write_text(SETTINGS)
    for name, lines in files.items():
        (directory / name).parent.mkdir(exist_ok=True)
        (directory / name).write_text("\n".join([*lines, ""]), encoding="utf-8")
