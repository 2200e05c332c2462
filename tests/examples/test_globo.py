import csv
import gzip
import subprocess
import sys
from pathlib import Path

from ntl_tasks.common.timestamps import to_datetime
from ntl_tasks.pipeline.load import load_sources
from tests.support.log_files import fetch_rows

CONVERTER = Path(__file__).parents[2] / "examples" / "globo.py"


def run_converter(download, directory):
    return subprocess.run([sys.executable, CONVERTER, download, directory], capture_output=True, text=True)


def read_csv_rows(path):
    with (gzip.open if path.suffix == ".gz" else open)(path, "rt") as file:
        return list(csv.DictReader(file))


def test_even_categories_become_reads_and_odd_categories_installs(real_data_directory, create_project, tmp_path):
    download = real_data_directory / "globo-raw"
    assert run_converter(download, tmp_path).returncode == 0
    project = create_project(tmp_path)
    assert not any(file.rejected for file in load_sources(project).loaded)

    categories = {row["article_id"]: row["category_id"] for row in read_csv_rows(download / "articles_metadata.csv")}
    clicks = [row for path in download.glob("clicks_*") for row in read_csv_rows(path)]
    reads, installs = set(), {}
    for click in sorted(clicks, key=lambda click: -int(click["click_timestamp"])):
        user, article, clicked_at = (
            click["user_id"],
            click["click_article_id"],
            to_datetime(int(click["click_timestamp"]) * 1000),
        )
        if article in categories and int(categories[article]) % 2:
            installs[user, article] = (user, article, categories[article], clicked_at)
        elif article in categories:
            reads.add((user, article, clicked_at))
    assert min(len(reads), len(installs)) > 500
    assert set(fetch_rows(project, "ntl.reads", "user_id, article_id, read_at")) == reads
    assert set(fetch_rows(project, "ntl.installs", "user_id, app_id, genre, installed_at")) == set(installs.values())
    news = {(article, category) for article, category in categories.items() if int(category) % 2 == 0}
    assert set(fetch_rows(project, "ntl.articles", "article_id, category")) == news


def test_published_at_is_created_at_ts_plus_three_hours_and_not_the_first_click(tmp_path):
    (tmp_path / "articles_metadata.csv").write_text("article_id,category_id,created_at_ts\n7,2,1506945600000\n")
    (tmp_path / "clicks_hour_000.csv").write_text("user_id,click_article_id,click_timestamp\n1,7,1506700000000\n")
    assert run_converter(tmp_path, tmp_path / "out").returncode == 0
    assert read_csv_rows(tmp_path / "out" / "articles" / "2017-10-02.csv.gz") == [
        {"article_id": "7", "category": "2", "published_at": "1506956400000"}
    ]


def test_directory_without_the_download_fails_with_one_message(tmp_path):
    process = run_converter(tmp_path, tmp_path / "out")
    assert process.returncode == 1
    assert process.stderr.startswith(f"{tmp_path} must hold articles_metadata.csv")
