"""The draft rule exists in Python for candidates, and in SQL for pins of articles that are newer than the release."""

from datetime import UTC, datetime, timedelta

import numpy as np
import pytest

from ntl_tasks.admin.editorial import pin_article
from ntl_tasks.data.candidates import find_drafts
from tests.support.daily_files import ARTICLES
from tests.support.releases import SOURCES, write_and_load_file


@pytest.mark.parametrize(("dated_count", "expected"), [(0, False), (4, False), (5, True), (49, True)])
def test_pins_and_candidates_agree_on_whether_an_undated_article_is_a_draft(
    create_project, tmp_path, dated_count, expected
):
    project, is_undated = create_project(tmp_path, SOURCES), np.arange(50) >= dated_count
    rows = [f"a{index},news,{'' if is_undated[index] else '2024-03-01'}" for index in range(50)]
    write_and_load_file(project, "articles/a.csv", ARTICLES, rows)
    message = pin_article(project, "a49", 1, datetime.now(UTC) + timedelta(days=1))
    assert ("not published" in message) == find_drafts(is_undated, np.ones(50, bool), np.zeros(50, int))[49] == expected
