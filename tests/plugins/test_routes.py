import pytest
from markupsafe import escape

from ntl_tasks.store.db.engine import Database
from tests.support.dashboard_data import COLD_USER, HEADLINE
from tests.support.dashboard_server import create_client, set_connection
from tests.support.releases import execute_sql

pytestmark = pytest.mark.slow

VIEWS = ("health", "quality", "newcomers")


@pytest.fixture(scope="module")
def routes(tmp_path_factory):
    """Taken from the app itself, so that a new route cannot be forgotten here."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AIRFLOW_HOME", str(tmp_path_factory.mktemp("airflow")))
        from ntl_page.routes import app
    return [(method, route.path.lstrip("/")) for route in app.routes for method in route.methods]


def test_every_route_rejects_unauthenticated_requests(airflow, routes):
    assert {("GET", "health"), ("POST", "user"), ("GET", "plotly.js")} <= set(routes)
    anonymous = create_client(airflow)
    for method, path in routes:
        assert anonymous.request(method, path).status_code == 401, path
        assert anonymous.request(method, path, headers={"Authorization": "Bearer wrong"}).status_code == 403, path


def test_every_route_rejects_a_user_without_dag_read_permission(airflow, routes):
    guest = create_client(airflow, "guest")
    for method, path in routes:
        response = guest.request(method, path)
        assert (response.status_code, "permission to read the DAG" in response.text) == (403, True), path


def test_viewer_can_open_aggregate_views_but_not_the_lookup(airflow):
    viewer = create_client(airflow, "viewer")
    assert [viewer.get(view).status_code for view in (*VIEWS, "user")] == [200, 200, 200, 403]
    for form in ({"user_id": "reader-0-0-0"}, {"sample": "warm"}):
        response = viewer.post("user", data=form)
        assert response.status_code == 403
        assert "permission to edit the DAG" in response.text
        assert "reader-" not in response.text


@pytest.mark.parametrize(
    ("form", "expected"),
    [
        ({"user_id": " reader-3-0-0 "}, ["Warm", escape(HEADLINE)]),
        ({"user_id": COLD_USER}, ["Cold", "<strong>100</strong>", "<strong>1.00</strong>", escape(COLD_USER)]),
        ({"user_id": "unknown-id"}, ["so they get the default list"]),
        ({"user_id": "\0"}, ["as it is in the logs"]),
        ({"sample": "cold"}, [escape(COLD_USER)]),
        ({"sample": "warm"}, ["The list of reader-"]),
    ],
)
def test_user_role_can_look_up_users(airflow, form, expected):
    response = create_client(airflow, "user").post("user", data=form)
    assert response.status_code == 200
    assert response.headers["Cache-Control"] == "no-store"
    assert not [text for text in expected if str(text) not in response.text]


def test_invalid_day_returns_400_with_the_format(airflow):
    response = create_client(airflow, "viewer").get("quality", params={"from": "last week"})
    assert (response.status_code, "Write days as" in response.text) == (400, True)


def test_views_of_an_empty_database_give_instructions(airflow, create_database_url):
    set_connection(airflow, Database(create_database_url()))
    admin = create_client(airflow, "admin")
    responses = [
        *map(admin.get, VIEWS),
        *(admin.post("user", data=form) for form in ({"user_id": "a"}, {"sample": "cold"})),
    ]
    assert all(response.status_code == 200 and " yet" in response.text for response in responses)


def test_database_errors_return_503_without_the_password(airflow, create_project, tmp_path):
    newer = create_project(tmp_path, "")
    execute_sql(newer, "INSERT INTO ntl_data.migrations VALUES (999)")
    stopped = Database(f"host={tmp_path} password=made-up-password")
    viewer = create_client(airflow, "viewer")
    for database, advice in (
        (None, "no connection ntl_default"),
        (stopped, "does not respond"),
        (newer.database, "Upgrade"),
    ):
        set_connection(airflow, database)
        for response in map(viewer.get, VIEWS):
            assert (response.status_code, advice in response.text) == (503, True)
            assert "made-up-password" not in response.text
