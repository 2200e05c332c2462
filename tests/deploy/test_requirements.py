"""The version ranges in pyproject.toml."""

import ast
import subprocess
import sys
import tomllib
from importlib.metadata import packages_distributions
from importlib.resources import files
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

# From `uv pip compile --resolution lowest-direct --python-version 3.14 --only-binary :all:`.
FIRST_RELEASES_FOR_PYTHON_3_14 = {
    "msgspec": "0.20",
    "numpy": "2.3.2",
    "pandas": "2.3.3",
    "psycopg2-binary": "2.9.11",
    "pyarrow": "22",
    "pydantic": "2.12",
    "scikit-learn": "1.7.2",
    "scipy": "1.16.1",
}
OWN_PACKAGES = {"ntl_dags", "ntl_page", "ntl_sql", "ntl_tasks"}


@pytest.fixture(scope="module")
def specifiers(checkout):
    dependencies = tomllib.loads((checkout / "pyproject.toml").read_text())["project"]["dependencies"]
    return {requirement.name: requirement.specifier for requirement in map(Requirement, dependencies)}


@pytest.fixture(scope="module")
def lower_bounds(specifiers):
    return {
        name: next(Version(clause.version) for clause in specifier if clause.operator == ">=")
        for name, specifier in specifiers.items()
    }


@pytest.fixture(scope="module")
def pins(checkout):
    return dict(line.split()[0].split("==") for line in (checkout / "constraints.txt").read_text().splitlines())


def test_lower_bounds_exclude_releases_without_a_wheel(lower_bounds):
    assert [name for name, first in FIRST_RELEASES_FOR_PYTHON_3_14.items() if lower_bounds[name] < Version(first)] == []


def test_numba_is_limited_to_the_pinned_minor_version(specifiers, pins):
    minor = Version(pins["numba"]).minor
    assert list(specifiers["numba"].filter(f"0.{minor + step}.0" for step in (-1, 0, 1))) == [f"0.{minor}.0"]


def test_pins_are_within_the_ranges(specifiers, pins):
    assert [name for name, specifier in specifiers.items() if pins[name] not in specifier] == []


def test_every_imported_package_is_declared(specifiers):
    modules = set()
    for path in (path for package in OWN_PACKAGES - {"ntl_sql"} for path in files(package).rglob("*.py")):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                modules |= {alias.name for alias in node.names}
            elif isinstance(node, ast.ImportFrom) and not node.level:
                modules.add(node.module)
    packages = {module.partition(".")[0] for module in modules} - sys.stdlib_module_names - OWN_PACKAGES - {"airflow"}
    distributions = packages_distributions()
    assert {
        name for name in packages if specifiers.keys().isdisjoint(map(canonicalize_name, distributions[name]))
    } == set()


@pytest.mark.slow
def test_lower_bounds_resolve_together_to_wheels(lower_bounds):
    """As of the release of Airflow 3.2.0, except for the packages that Airflow does not depend on."""
    command = [Path(sys.executable).with_name("uv"), "pip", "compile", "-", "--python", sys.executable]
    command += ["--only-binary", ":all:", "--exclude-newer", "2026-04-09"]
    command += [f"--exclude-newer-package={name}=2100-01-01" for name in ("llvmlite", "numba", "threadpoolctl")]
    requirements = "\n".join(f"{name}=={version}" for name, version in lower_bounds.items())
    result = subprocess.run(command, input=requirements, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
