"""An article's content is stored once, and is read back in queries of bounded size."""

import random
from itertools import groupby

import pytest

from ntl_tasks.admin.unload import unload_files
from ntl_tasks.pipeline.load import load_sources
from ntl_tasks.store.events import reader
from tests.support.event_store import create_project_fixture, get_catalog_rows, read_stored_events
from tests.support.log_files import fetch_rows, parse_timestamp, write_log_file

SOURCE = '[sources.articles]\npath = "articles/"\n'
HEADER = "article_id,category,published_at,updated_at,text"


project = create_project_fixture(SOURCE)


def read_texts(project):
    return get_catalog_rows(read_stored_events(project), "updated_at", "text")


@pytest.mark.parametrize("seed", range(3))
def test_revisions_are_stored_once_per_content_in_any_load_order(project, seed):
    rng = random.Random(seed)
    days = [f"2024-03-0{day}" for day in range(1, 7)]
    texts = {(f"a{index}", day): rng.choice("AAB") for index in range(10) for day in days}
    for day in rng.sample(days, len(days)):
        rows = (
            f"{article},news,2024-03-01,{day},{text}"
            for (article, updated_at), text in texts.items()
            if updated_at == day
        )
        write_log_file(project, f"articles/{day}", HEADER, *rows)
        load_sources(project)
    assert fetch_rows(project, "ntl_data.article_revisions", "count(*)") == [
        (len({(key[0], text) for key, text in texts.items()}),)
    ]

    for unloaded_day in rng.sample(days, 2):
        unload_files(project, [f"articles/{unloaded_day}"])
        days.remove(unloaded_day)
        rows = [(article, parse_timestamp(day), text) for (article, day), text in texts.items() if day in days]
        assert read_texts(project) == [next(run) for _, run in groupby(rows, lambda row: (row[0], row[2]))]
        expected = [(article, day, text) for (article, day), text in texts.items() if day == days[-1]]
        assert fetch_rows(project, "ntl.articles", "article_id, updated_at::date::text, text") == expected


def test_catalog_queries_are_bounded_in_bytes(project, monkeypatch):
    def measure_rows(*arguments, **parameters):
        rows = fetch_raw_rows(*arguments, **parameters)
        sizes.extend(sum(len(field or b"") for field in row) for row in rows)
        return rows

    rows = [("a", f"2024-03-01T{index // 60:02}:{index % 60:02}", f"{index % 50:01000}") for index in range(200)]
    write_log_file(
        project,
        "articles/1",
        HEADER,
        *(f"{article},news,2024-03-01,{updated_at},{text}" for article, updated_at, text in rows),
    )
    load_sources(project)
    fetch_raw_rows, sizes = reader.fetch_raw_rows, []
    monkeypatch.setattr(reader, "fetch_raw_rows", measure_rows)
    monkeypatch.setattr(reader, "_CATALOG_BYTES_PER_QUERY", 20_000)
    assert read_texts(project) == [(article, parse_timestamp(updated_at), text) for article, updated_at, text in rows]
    assert max(sizes) < 40_000
