"""Factories of small releases and log files, for the tests of publishing, serving and operations."""

from datetime import UTC, date, datetime

import numpy as np
from scipy.sparse import csr_array

from ntl_tasks.common.arrays import to_string_array
from ntl_tasks.common.timestamps import HOUR_US, to_datetime, to_timestamp
from ntl_tasks.config import read_project_file
from ntl_tasks.pipeline.context import PipelineContext
from ntl_tasks.pipeline.load import load_sources
from ntl_tasks.pipeline.publish import publish_lists
from ntl_tasks.pipeline.run_spec import RunKind, RunSpec, get_release_kind
from ntl_tasks.serving.release import Neighborhoods, RankedLists, RecommendationBatch, ReleaseMetadata
from ntl_tasks.store.events.versions import fetch_data_version
from ntl_tasks.synthetic import TINY, write_sample

MIDNIGHT = to_timestamp(datetime(2024, 3, 10, tzinfo=UTC))


def build_daily_spec(day=0):
    return RunSpec(RunKind.RELEASE, MIDNIGHT + day * 24 * HOUR_US)


def build_refresh_spec(hour):
    return RunSpec(RunKind.REFRESH, MIDNIGHT + hour * HOUR_US)


def build_test_batch(articles, lists, seen=None, warm=(), fallback=()):
    """`lists` and `seen` map users to articles. The entry at rank r scores 100 - r, for "reason r"."""
    users, depth = list(lists), max(map(len, lists.values()), default=0)
    candidates = np.full((len(users), depth), -1, np.int32)
    is_seen = np.zeros((len(users), len(articles)), bool)
    for row, user in enumerate(users):
        candidates[row, : len(lists[user])] = [articles.index(article) for article in lists[user]]
        is_seen[row, [articles.index(article) for article in (seen or {}).get(user, ())]] = True
    codes = np.arange(1, depth + 1, dtype=np.int32)
    ranks = np.tile(codes, (len(users), 1))
    cold_users = [user for user in users if user not in warm]
    return RecommendationBatch(
        user_ids=to_string_array(users),
        is_warm=np.array([user in warm for user in users], bool),
        lists=RankedLists(candidates, 100.0 - ranks, ranks, np.array([user in fallback for user in users], bool)),
        seen=csr_array(is_seen),
        reason_codes=codes,
        reason_texts=to_string_array([f"reason {code}" for code in codes]),
        neighborhoods=Neighborhoods(
            to_string_array(cold_users),
            np.full(len(cold_users), 2),
            np.full(len(cold_users), 0.75),
            np.tile(np.array([1, -1], np.int32), (len(cold_users), 1)),
            np.tile([2.5, 0], (len(cold_users), 1)),
        ),
    )


def build_test_release(spec, articles, lists, default=None, duplicates=None, **user_options):
    """An article's category is the first letter of its id. `duplicates` maps a near-duplicate to the original."""
    indices = {article: index for index, article in enumerate(articles)}
    duplicates = duplicates or {}
    metadata = ReleaseMetadata(
        as_of=spec.as_of,
        article_ids=to_string_array(articles),
        categories=to_string_array([article[0] for article in articles]),
        duplicate_clusters=np.array([indices[duplicates.get(article, article)] for article in articles], np.int32),
        subcategories=to_string_array(["finance", "football"]),
        default_batch=build_test_batch(articles, {"": articles if default is None else default}),
        known_user_count=len(lists),
        batch_count=1,
        cold_model="for_cold",
        warm_model="for_warm",
        fallback_model="for_the_rest",
        overview="{}",
    )
    return metadata, [build_test_batch(articles, lists, **user_options)]


def fetch_current_version(project, spec):
    with project.database.transaction() as transaction:
        return fetch_data_version(transaction, spec.as_of)


def publish_test_release(project, spec, articles, lists, force=False, **options):
    metadata, batches = build_test_release(spec, articles, lists, **options)
    publish_lists(project, spec, metadata, batches, fetch_current_version(project, spec), force=force)


def execute_sql(project, statement, *parameters):
    with project.database.transaction() as transaction:
        transaction.cursor.execute(statement, parameters or None)
        return transaction.cursor.fetchall() if transaction.cursor.description else None


def fetch_recommendations(project, user, k=15, exclude=()):
    rows = execute_sql(project, "SELECT * FROM ntl.recommend(%s, %s, %s)", user, k, list(exclude))
    assert [row.rank for row in rows] == list(range(1, len(rows) + 1))
    return [row.article_id for row in rows]


def fetch_live_timestamp(project):
    """Return the live release's as_of, or None."""
    rows = execute_sql(project, "SELECT as_of FROM ntl.releases WHERE is_live")
    return to_timestamp(rows[0].as_of) if rows else None


def fetch_check_outcomes(project, spec):
    rows = execute_sql(
        project,
        "SELECT name, outcome FROM ntl.checks WHERE kind = %s AND as_of = %s",
        get_release_kind(spec),
        to_datetime(spec.as_of),
    )
    return dict(rows)


SOURCES = """
[sources.reads]
path = "reads/*.csv"
[sources.articles]
path = "articles/*.csv"
"""


def write_and_load_file(project, name, header, rows):
    """Write a file such as reads/monday.csv, and load it."""
    path = project.file.path.parent / name
    path.parent.mkdir(exist_ok=True)
    path.write_text("\n".join([header, *rows, ""]))
    load_sources(project)


def replace_settings(project, toml):
    project.file.path.write_text(toml)
    return PipelineContext(read_project_file(project.file.path), project.database)


def fetch_public_tables(project):
    """Return the rows of the schema `ntl`, without release ids and wall-clock times."""
    return [
        execute_sql(
            project,
            "SELECT user_id, rank, article_id, score, model, reason, as_of FROM ntl.recommendations ORDER BY 1, 2",
        ),
        execute_sql(project, "SELECT rank, article_id, score, model, reason, as_of FROM ntl.recommend(NULL)"),
        execute_sql(
            project,
            "SELECT DISTINCT as_of, kind, candidates, cold_users, warm_users, checks FROM ntl.releases ORDER BY 1, 2",
        ),
        execute_sql(project, "SELECT * FROM ntl.metrics ORDER BY day, protocol, segment, model, metric"),
        execute_sql(project, "SELECT file, line, reason FROM ntl.rejected_rows ORDER BY 1, 2"),
    ]


LAST_DAY = date(2024, 3, 9)  # the day that ends at build_daily_spec().as_of


def create_sample_project(create_project, directory, toml=""):
    path = write_sample(directory, TINY, last_day=LAST_DAY)
    return create_project(directory, path.read_text() + toml)
