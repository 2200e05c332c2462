import re
import subprocess
import sys

import pytest
from markupsafe import escape
from ntl_page.health import get_health
from ntl_page.render import render_template
from ntl_page.report import render_report

from ntl_tasks.admin.rollback import roll_back_release
from ntl_tasks.errors import NtlError
from ntl_tasks.pipeline.step_recording import record_step
from tests.support.dashboard_data import CATEGORY, DAYS, GENRE, HEADLINE
from tests.support.releases import build_daily_spec, publish_test_release


def extract_text(html):
    return " ".join(re.sub(r"<script.*?</script>|<style.*?</style>|<[^>]*>", " ", html, flags=re.DOTALL).split())


def test_report_has_all_views_in_one_small_file(site, ntl, tmp_path):
    ntl(site, "report", "--out", tmp_path / "report.html", "--from", DAYS[2])
    html = (tmp_path / "report.html").read_text()
    for expected in ("Warm users 480", "read_at is not a time (1 row of reads)", "over 2 days", "Only “sports” apps"):
        assert expected in extract_text(html)
    assert not re.findall(r"""(?:src|href)=["'](?!#|data:)""", html)
    assert len(html) < 3_000_000


def test_report_omits_user_ids_that_the_page_shows(site):
    assert "reader-" in render_template("health.html", health=get_health(site), in_airflow=True)
    html = render_report(site)
    assert "A file is rejected, so its rows are missing." in html
    assert "reader-" not in html


def test_report_omits_the_error_of_a_failed_step(create_project, tmp_path):
    project = create_project(tmp_path, "")
    with pytest.raises(NtlError), record_step(project, "load"):
        raise NtlError("Cannot read the line: reader-secret,1")
    html = render_report(project)
    assert "Step load of ntl_daily failed." in html
    assert "reader-secret" not in html


def test_markup_in_the_logs_is_escaped(site):
    html = render_report(site)
    assert str(escape(GENRE)) in html
    assert str(escape(CATEGORY)) in html
    assert not [text for text in (HEADLINE, CATEGORY, GENRE) if text in html]


def test_views_give_instructions_before_the_first_run(create_project, tmp_path):
    text = extract_text(render_report(create_project(tmp_path, "")))
    for expected in ("Nothing has run yet", "No day has metrics yet", "No release has been published yet"):
        assert expected in text


def test_problems_come_first_and_include_a_rollback(create_project, tmp_path):
    project = create_project(tmp_path, "")
    for day in (0, 1):
        publish_test_release(project, build_daily_spec(day), ["a1", "b1"], {"u": ["a1"], "v": ["b1"]}, fallback=["v"])
    roll_back_release(project, None)
    text = extract_text(render_report(project))
    assert text.index("is stale") < text.index("A rollback has held release 1") < text.index("On the fallback 50.0%")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--from", "2024-03-02", "--to", "2024-03-01"], "is after"),
        (["--out", "no/such/directory.html"], "No such file"),
    ],
)
def test_invalid_arguments_exit_with_one_message(site, ntl, arguments, message):
    process = ntl(site, "report", *arguments, check=False)
    assert process.returncode
    assert message in process.stderr


@pytest.mark.parametrize(
    ("module", "forbidden_module"),
    [("ntl_page.report", "airflow"), ("ntl_page.plugin", "ntl_page.routes"), ("ntl_page.plugin", "ntl_tasks")],
)
def test_report_imports_no_airflow_and_plugin_imports_no_page(module, forbidden_module):
    subprocess.run(
        [sys.executable, "-c", f"import sys, {module}; sys.exit({forbidden_module!r} in sys.modules)"], check=True
    )
