import pytest

from ntl_tasks.config import Settings, read_project_file
from ntl_tasks.config.sweep import expand_sweep
from ntl_tasks.errors import NtlError


def read_settings(tmp_path, text):
    (tmp_path / "ntl.toml").write_text(text, encoding="utf-8")
    return read_project_file(tmp_path / "ntl.toml")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[ntl]\nneighbours = 5", "ntl: unknown key neighbours. Did you mean neighbors?"),
        ("[servng]", "Did you mean serving?"),
        ("[sources.read]\npath = 'x'", "Did you mean reads?"),
        ("timezone = 'Mars/Base'", "timezone: invalid timezone"),
        ("[serving]\nk = 0", "serving.k"),
        ("timezone = ", "Cannot read .*ntl.toml"),
    ],
)
def test_invalid_setting_error_names_the_key(tmp_path, text, message):
    with pytest.raises(NtlError, match=message):
        read_settings(tmp_path, text)


def test_missing_settings_file_error_suggests_ntl_init(tmp_path):
    with pytest.raises(NtlError, match="ntl init"):
        read_project_file(tmp_path / "ntl.toml")


def test_paths_and_home_resolve_against_the_settings_directory(tmp_path):
    file = read_settings(tmp_path, "\ufeff[ntl]\nignored_genres = [' Tools ']")
    assert (file.home, file.resolve_location("a/*.csv")) == (tmp_path / ".ntl", f"{tmp_path}/a/*.csv")
    assert file.resolve_location("s3://logs/a") == "s3://logs/a"
    assert file.settings.ntl.ignored_genres == ("tools",)


def test_sweep_expands_every_combination_and_preserves_other_settings():
    variants = expand_sweep(Settings(timezone="Asia/Tokyo"), ["ntl.neighbors=5,10", "min_similarity=0.5"])
    assert list(variants) == ["ntl.neighbors=5 ntl.min_similarity=0.5", "ntl.neighbors=10 ntl.min_similarity=0.5"]
    assert [(each.ntl.neighbors, each.timezone.key) for each in variants.values()] == [
        (5, "Asia/Tokyo"),
        (10, "Asia/Tokyo"),
    ]


@pytest.mark.parametrize(
    ("assignment", "message"),
    [
        ("ntl.neighbors", "key=a,b,c"),
        ("ntl.neighbours=1", "Did you mean ntl.neighbors"),
        ("ntl.neighbors=many", "integer"),
    ],
)
def test_invalid_sweep_assignment_raises_with_the_cause(assignment, message):
    with pytest.raises(NtlError, match=message):
        expand_sweep(Settings(), [assignment])


@pytest.mark.parametrize("key", ["cold_model", "warm_model"])
def test_model_setting_accepts_an_import_path(tmp_path, key):
    name = "my_package.models:Newest"
    settings = read_settings(tmp_path, f'[serving]\n{key} = "{name}"').settings
    assert getattr(settings.serving, key) == name
    assert [getattr(each.serving, key) for each in expand_sweep(Settings(), [f"{key}=blend,{name}"]).values()] == [
        "blend",
        name,
    ]
