"""Convert Globo.com's click log, as its publisher lays it out, into an ntl project.

    python examples/globo.py DOWNLOAD_DIRECTORY PROJECT_DIRECTORY

The log has no app installs, so this makes a proxy: a click in an odd-numbered category stands in for an install (the
article is the app, and its category the genre), and the even-numbered categories are the news. README.md has more.
"""

import argparse
from pathlib import Path

import pandas as pd

TIMEZONE = "Etc/GMT+3"  # UTC-3 all year
CREATED_AT_OFFSET_MS = 3 * 3_600_000  # `created_at_ts` is local time stored as if it were UTC
SETTINGS_TEXT = f"""\
# A proxy made from Globo.com's click log: clicks in odd-numbered categories stand in for app installs.
timezone = "{TIMEZONE}"
""" + "".join(
    f'\n[sources.{source}]\npath = "{source}/*.csv.gz"\ntime_format = "epoch_ms"\n'
    for source in ("reads", "articles", "installs")
)


def read_download(download_directory: Path) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the clicks (user_id, article_id, time) and the articles (article_id, category_id, time)."""
    click_files = sorted(download_directory.rglob("clicks_hour_*.csv*"))
    metadata = next(download_directory.rglob("articles_metadata.csv*"), None)
    if not click_files or not metadata:
        raise SystemExit(f"{download_directory} must hold articles_metadata.csv and the unzipped clicks_hour_*.csv.")
    names = {"user_id": "user_id", "click_article_id": "article_id", "click_timestamp": "time"}
    clicks = pd.concat(pd.read_csv(path, usecols=list(names), dtype="int64") for path in click_files)
    articles = pd.read_csv(metadata, usecols=["article_id", "category_id", "created_at_ts"], dtype="int64")
    articles["time"] = articles.pop("created_at_ts") + CREATED_AT_OFFSET_MS
    return clicks.rename(columns=names).sort_values(["time", "user_id", "article_id"]), articles


def write_by_day(rows: pd.DataFrame, directory: Path, names: dict[str, str]) -> None:
    directory.mkdir(parents=True, exist_ok=True)
    days = pd.to_datetime(rows["time"], unit="ms", utc=True).dt.tz_convert(TIMEZONE).dt.date
    for day, part in rows.groupby(days):
        part[list(names)].rename(columns=names).to_csv(directory / f"{day}.csv.gz", index=False)


def convert_download(download_directory: Path, project_directory: Path) -> str:
    """Write the project's files, and return a summary."""
    clicks, catalog = read_download(download_directory)
    matched = clicks.merge(catalog[["article_id", "category_id"]], on="article_id")
    is_install = matched["category_id"] % 2 == 1
    installs, reads = matched[is_install], matched[~is_install]
    articles = catalog[catalog["category_id"] % 2 == 0]
    install_names = {"user_id": "user_id", "article_id": "app_id", "category_id": "genre", "time": "installed_at"}
    for source, rows, names in (
        ("reads", reads, {"user_id": "user_id", "article_id": "article_id", "time": "read_at"}),
        ("articles", articles, {"article_id": "article_id", "category_id": "category", "time": "published_at"}),
        ("installs", installs, install_names),
    ):
        write_by_day(rows, project_directory / source, names)
    if not (project_directory / "ntl.toml").exists():
        (project_directory / "ntl.toml").write_text(SETTINGS_TEXT, encoding="utf-8")
    return (
        f"Wrote {len(reads):,} reads, {len(articles):,} articles and {len(installs):,} installs "
        f"to {project_directory}. Skipped {len(clicks) - len(matched):,} clicks on articles that the metadata lacks."
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("download", type=Path)
    parser.add_argument("project", type=Path)
    arguments = parser.parse_args()
    print(convert_download(arguments.download, arguments.project))
