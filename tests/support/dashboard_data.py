"""A small site with markup in every kind of text."""

import csv
from datetime import timedelta
from zoneinfo import ZoneInfo

from ntl_tasks.common.timestamps import get_last_finished_day

HEADLINE = "<img src=x onerror=\"document.title='run'\"><b>Bold</b> &amp; </script> {{ 7 * 7 }}"
CATEGORY = "<i>x</i> %{y} &lt; 'q'"
GENRE = '<a href="x">g</a>'
COLD_USER = '<u>reader</u> "/?#'
LAST_DAY = get_last_finished_day(ZoneInfo("UTC"))
DAYS = [LAST_DAY - timedelta(days=ago) for ago in (3, 2, 1, 0)]

SETTINGS = """
sources.reads.path = "reads/*.csv"
sources.articles.path = "articles.csv"
sources.installs.path = "installs.csv"
serving = { cold_model = "ntl_c2", warm_model = "poprank_c2" }
"""


def write_site(directory):
    """Users of GENRE's apps read CATEGORY, and users of sports apps read football. Each day brings 60 of each."""
    articles = [("article_id", "category", "title", "published_at")]
    reads = [("user_id", "article_id", "read_at"), ("reader-late", "0-0-0", "noon")]
    installs = [("user_id", "app_id", "genre", "installed_at"), (COLD_USER, "app0", GENRE, f"{LAST_DAY}T20:00")]
    for number, day in enumerate(DAYS):
        for side, (category, genre) in enumerate({CATEGORY: GENRE, "football": "sports"}.items()):
            for index in range(20):
                title = HEADLINE if (side, index) == (0, 0) else f"{day.toordinal()}x{side}x{index}"
                articles.append((f"{number}-{side}-{index}", category, title, f"{day}T01:00"))
            for index in range(60):
                user = f"reader-{number}-{side}-{index}"
                installs.append((user, f"app{side}", genre, f"{day}T02:00"))
                reads.append((user, f"{number}-{side}-{index % 20}", f"{day}T{4 + index % 20:02}:30"))
    (directory / "reads").mkdir()
    for name, rows in {"articles": articles, "reads/all": reads, "installs": installs}.items():
        with (directory / f"{name}.csv").open("w", newline="") as file:
            csv.writer(file).writerows(rows)
    # It has no header, so the message that rejects it may quote its first row.
    (directory / "reads/reader-export.csv").write_text(f"reader-secret,0-0-0,{LAST_DAY}T10:00\n")
