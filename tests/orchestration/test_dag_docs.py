from tests.support.task_context import parse_dag


def test_daily_dag_docs_name_the_time_zone_for_backfills(create_project, tmp_path, monkeypatch):
    dag = parse_dag("ntl_daily", create_project(tmp_path, 'timezone = "Asia/Tokyo"'), monkeypatch)
    assert "set the UI's time zone to Asia/Tokyo" in dag.doc_md
