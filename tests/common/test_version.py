import pytest

from ntl_tasks.common.version import get_code_version, strip_comments

PYTHON = 'def f(x):\n    return g(x, "#a")\n'
SQL = "-- name: a\nSELECT '--x' - 1;\n"


@pytest.mark.parametrize(
    ("suffix", "source", "edited", "is_equivalent"),
    [
        (".py", PYTHON, f'"""It\'s a module."""\n\n# a "comment\n{PYTHON}', True),
        (".py", PYTHON, PYTHON.replace(":\n", ':  # why\n    """A "b".\n\n    # c\n    """\n'), True),
        (".py", PYTHON, PYTHON.replace("#a", "#b"), False),
        (".py", "if a:\n    b\n    c\n", "if a:\n    b\nc\n", False),
        (".py", 'f(\n    """a"""\n)\n', 'f(\n    """b"""\n)\n', False),
        (".py", 'x = """\n# a\n"""\n', 'x = """\n# b\n"""\n', False),
        (".sql", SQL, SQL.replace("\nSELECT", "\n-- it's new\nSELECT").replace(";", ";  -- why"), True),
        (".sql", SQL, SQL.replace("--x", "--y"), False),
        (".sql", SQL, SQL.replace("name: a", "name: b"), False),
        (".sql", SQL, SQL.replace("- 1", "- 2"), False),
    ],
)
def test_strip_comments_removes_only_comments_and_docstrings(suffix, source, edited, is_equivalent):
    assert (strip_comments(source, suffix) == strip_comments(edited, suffix)) == is_equivalent


@pytest.mark.parametrize("file_name", ["plugin.py", "plugin/nested/helpers.py", "plugin/query.sql"])
def test_the_code_version_changes_with_the_code_of_a_plugin(tmp_path, monkeypatch, file_name):
    path = tmp_path / file_name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.touch()
    monkeypatch.syspath_prepend(tmp_path)
    versions = []
    for source in ("x = 1\n", "x = 1\n\n", "x = 2\n"):
        path.write_text(source)
        versions.append(get_code_version.__wrapped__("plugin"))
    assert versions[0] == versions[1] != versions[2] != get_code_version()
