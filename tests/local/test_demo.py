import pytest

from ntl_tasks.errors import NtlError
from ntl_tasks.local.demo import create_demo
from ntl_tasks.local.postgres import run_embedded_postgres


@pytest.fixture(autouse=True)
def _enter_empty_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_second_demo_replaces_the_first_unless_it_is_in_use(tmp_path):
    settings, home, _ = create_demo(tmp_path / "demo")
    stale_file = settings.parent / "reads/2001-01-01.csv"
    stale_file.touch()
    with run_embedded_postgres(home), pytest.raises(NtlError, match="Stop it first"):
        create_demo(tmp_path / "demo")
    assert stale_file.exists()
    create_demo(tmp_path / "demo")
    assert not stale_file.exists()
    assert not (home / "postgres").exists()


def test_directory_with_other_files_is_rejected_unchanged(tmp_path):
    (tmp_path / "notes.txt").touch()
    with pytest.raises(NtlError, match="not the demo's"):
        create_demo(tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]


def test_demo_uses_ntl_home_only_without_a_user_project(tmp_path, monkeypatch):
    monkeypatch.setenv("NTL_HOME", str(tmp_path / "state"))
    assert create_demo(tmp_path / "demo")[1] == tmp_path / "state"
    assert create_demo(tmp_path / "demo", tmp_path / "other.toml")[1] == tmp_path / "demo/.ntl"
    (tmp_path / "ntl.toml").touch()
    assert create_demo(tmp_path / "demo")[1] == tmp_path / "demo/.ntl"
