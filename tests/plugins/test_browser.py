import re
from urllib.parse import unquote

import pytest
from ntl_page.report import render_report
from playwright.sync_api import expect

from tests.support.dashboard_data import CATEGORY, COLD_USER, GENRE, HEADLINE, LAST_DAY
from tests.support.dashboard_server import log_in, open_monitored_tab

pytestmark = pytest.mark.slow
expect.set_options(timeout=90_000)


@pytest.fixture
def tab(browser, airflow):
    with open_monitored_tab(browser, airflow.url) as tab:
        log_in(tab, airflow, "user")
        yield tab


def open_from_menu(tab):
    tab.get_by_role("link", name="Recommendations").click()
    return tab.frame_locator("iframe")


def assert_quality_is_drawn(page):
    by_day = page.get_by_role("figure", name="New users")
    expect(by_day.locator(".scatterlayer .point")).to_have_count(5 * 3)
    expect(by_day.locator(".errorbar path")).to_have_count(5 * 3)
    page.get_by_label("Charts show").select_option("coverage")
    expect(by_day.locator(".ytitle")).to_have_text("Coverage")
    transfer = page.get_by_role("figure", name="The lift")
    expect(transfer.locator(".heatmaplayer image")).to_be_visible()
    assert set(transfer.locator(".xtick, .ytick").all_text_contents()) == {CATEGORY, "football", GENRE, "sports"}


def test_page_opens_from_the_menu_draws_charts_and_looks_up_a_user(tab):
    page = open_from_menu(tab)
    expect(page.get_by_role("figure", name="Reads and installs").locator(".bars .point")).to_have_count(2 * 4)

    page.get_by_role("link", name="Quality").click()
    assert_quality_is_drawn(page)
    page.get_by_label("From", exact=True).fill(str(LAST_DAY))
    page.get_by_role("button", name="Show").click()
    expect(page.get_by_text("One day is too little to compare ntl_c2 with poprank_c2.")).to_be_visible()

    page.get_by_role("link", name="Look up a user").click()
    page.get_by_label("A user's id").fill(COLD_USER)
    page.get_by_role("button", name="Look up").click()
    expect(page.get_by_role("heading", name=f"The list of {COLD_USER}")).to_be_visible()
    expect(page.locator("#list li")).to_have_count(15)
    expect(page.get_by_role("figure", name="interests").locator(".ytick")).to_have_text([CATEGORY])

    page.get_by_label("A user's id").fill("reader-3-0-0")
    page.get_by_role("button", name="Look up").click()
    expect(page.get_by_text(HEADLINE, exact=True)).to_be_visible()
    expect(page.locator("main img, main i, main u")).to_have_count(0)


def test_page_is_a_tab_of_the_dags(tab, airflow):
    tab.set_viewport_size({"width": 2200, "height": 900})  # Airflow folds the tabs that do not fit under "More"
    tab.goto(f"{airflow.url}/dags/ntl_refresh")
    tab.locator("a[href$='plugin/dag-recommendations']").click()
    expect(tab.frame_locator("iframe").get_by_text("Latest checks")).to_be_visible()


def test_problem_link_opens_its_run_in_the_top_window(tab, airflow):
    run_id = f"scheduled__{LAST_DAY}T00:00:00+00:00"
    open_from_menu(tab).locator(".notice", has_text="A file is rejected").get_by_role("link").click()
    expect(tab.locator("iframe")).to_have_count(0)
    assert unquote(tab.url) == f"{airflow.url}/dags/ntl_daily/runs/{run_id}"


def test_page_follows_the_airflow_theme(tab):
    root = open_from_menu(tab).locator("html")
    expect(root).to_have_css("color-scheme", "light")
    tab.emulate_media(color_scheme="dark")
    expect(tab.locator("html")).to_have_class(re.compile("dark"))
    expect(root).to_have_css("color-scheme", "dark")


def test_report_draws_charts_offline(browser, site, tmp_path):
    file = tmp_path / "report.html"
    file.write_text(render_report(site))
    with open_monitored_tab(browser, file.as_uri(), offline=True) as tab:
        tab.goto(file.as_uri())
        assert_quality_is_drawn(tab)
