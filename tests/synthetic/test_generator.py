import hashlib
from datetime import date, timedelta
from zoneinfo import ZoneInfo

import pandas as pd
import pytest

from ntl_tasks.common.timestamps import get_last_finished_day
from ntl_tasks.config import read_project_file
from ntl_tasks.config.settings import PAPER_IGNORED_GENRES
from ntl_tasks.synthetic import DEMO, SPARSE, TINY, write_sample

LAST_DAY = date(2024, 3, 12)
TIME_COLUMNS = {"reads": "read_at", "articles": "published_at", "installs": "installed_at"}


def read_logs(directory):
    return {
        source: pd.concat(
            pd.read_csv(path, parse_dates=[column]).assign(file=path.stem)
            for path in sorted((directory / source).iterdir())
        )
        for source, column in TIME_COLUMNS.items()
    }


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    return read_logs(write_sample(tmp_path_factory.mktemp("demo"), DEMO, last_day=LAST_DAY).parent)


def test_output_is_determined_by_the_seed(tmp_path):
    def hash_sample(name, seed):
        write_sample(tmp_path / name, TINY, last_day=LAST_DAY, seed=seed)
        return hashlib.sha256(b"".join(path.read_bytes() for path in sorted((tmp_path / name).rglob("*.csv"))))

    assert hash_sample("a", 1).digest() == hash_sample("b", 1).digest() != hash_sample("c", 2).digest()


def test_sample_ends_yesterday_and_is_labeled_synthetic(tmp_path):
    zone = ZoneInfo("Pacific/Auckland")
    yesterday = get_last_finished_day(zone)
    settings_path = write_sample(tmp_path, TINY, timezone=zone.key)
    assert "SYNTHETIC" in settings_path.read_text()
    assert read_project_file(settings_path).settings.timezone == zone
    assert max(path.stem for path in (tmp_path / "reads").iterdir()) in {
        str(yesterday),
        str(get_last_finished_day(zone)),
    }


def test_each_file_holds_one_local_day_across_a_dst_transition(tmp_path):
    write_sample(tmp_path, TINY, last_day=LAST_DAY, timezone="America/New_York")
    for source, rows in read_logs(tmp_path).items():
        day = rows[TIME_COLUMNS[source]].dt.tz_convert("America/New_York").dt.strftime("%Y-%m-%d")
        is_initial = rows.file.str.contains("earlier")
        assert (day == rows.file)[~is_initial].all()
        assert (day < str(LAST_DAY - timedelta(days=TINY.day_count - 1)))[is_initial].all()
        assert rows.file[~is_initial].nunique() == TINY.day_count


def test_genre_and_category_counts_match_the_paper(demo):
    genres = set(demo["installs"].genre.str.lower())
    assert genres >= set(PAPER_IGNORED_GENRES)
    assert len(genres - set(PAPER_IGNORED_GENRES)) == 39
    assert demo["installs"].groupby("app_id").genre.nunique().max() == 1
    assert (demo["articles"].category.nunique(), demo["articles"].subcategory.nunique()) == (26, 222)


def test_reads_follow_publication_decay_within_hours_and_are_heavy_tailed(demo):
    reads = demo["reads"].merge(demo["articles"], on="article_id", validate="many_to_one")
    assert len(reads) == len(demo["reads"])
    age = reads.read_at - reads.published_at
    assert age.min() >= timedelta(0)
    assert timedelta(hours=1) < age.median() < timedelta(hours=6)
    assert reads.article_id.value_counts().head(len(demo["articles"]) // 10).sum() > 0.4 * len(reads)


def test_traffic_is_low_at_night(demo):
    by_hour = demo["reads"].read_at.dt.hour.value_counts()
    assert by_hour[20] > 5 * by_hour[3]


def test_every_day_has_new_readers_whose_installs_precede_their_reads(demo):
    first_read = demo["reads"].groupby("user_id").read_at.min()
    first_install = demo["installs"].groupby("user_id").installed_at.min()
    first_events = pd.concat([first_read, first_install], axis=1, join="inner")
    assert (first_events.installed_at < first_events.read_at).all()
    read_day = first_events.read_at.dt.date
    assert read_day[first_events.installed_at.dt.date == read_day].nunique() == DEMO.day_count
    assert len(first_events) < min(len(first_read), len(first_install))  # some have no apps, and some never read


def test_apps_are_partly_predictive_of_read_categories(demo):
    reads = demo["reads"].merge(demo["articles"], on="article_id")
    with_food_app = reads.user_id.isin(demo["installs"].query("genre == 'Food & Drink'").user_id)
    share = (reads.category == "Food").groupby(with_food_app).mean()
    assert 2 * share[False] < share[True] < 0.5


def test_titles_are_distinct_with_a_few_near_duplicates(demo):
    titles = demo["articles"].title
    base_titles = titles.str.replace(r"^(Update: |Live: )+|( \(updated\)| - report)+$", "", regex=True)
    assert 0.9 < base_titles.nunique() / len(titles) < 0.99
    assert titles.nunique() > 0.99 * len(titles)


def test_sparse_preset_has_hundreds_of_genres_and_half_its_users_never_read(tmp_path):
    logs = read_logs(write_sample(tmp_path, SPARSE.scale_by(0.01), last_day=LAST_DAY).parent)
    assert logs["installs"].genre.nunique() > 300
    assert 0.4 < logs["reads"].user_id.nunique() / logs["installs"].user_id.nunique() < 0.6
