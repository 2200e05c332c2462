"""Parameter sweeps: the grid of settings that `--set key=a,b,c` describes."""

import tomllib
from collections.abc import Sequence
from itertools import product
from typing import Any

from ntl_tasks.config import Settings, parse_settings
from ntl_tasks.errors import NtlError, suggest_choice


def expand_sweep(settings: Settings, assignments: Sequence[str]) -> dict[str, Settings]:
    """Return each combination of values by a label such as "ntl.neighbors=50", which is "" for no `assignments`."""
    variants = {}
    for combination in product(*(_parse_assignment(settings, assignment) for assignment in assignments)):
        tables: dict[str, Any] = settings.dump_ranking_settings()
        for key, value in combination:
            *table, name = key.split(".")
            (tables[table[0]] if table else tables)[name] = value
        variants[" ".join(f"{key}={value}" for key, value in combination)] = parse_settings(tables, origin="--set")
    return variants


def _parse_assignment(settings: Settings, assignment: str) -> list[tuple[str, object]]:
    requested_key, equals, values = assignment.partition("=")
    if not (equals and values):
        raise NtlError(f"--set {assignment}: write it as key=a,b,c, such as ntl.neighbors=50,100.")
    tables = settings.dump_ranking_settings().items()
    keys = ["seed", *(f"{table}.{name}" for table, names in tables if isinstance(names, dict) for name in names)]
    requested_key = requested_key.strip()
    matches = [key for key in keys if requested_key in (key, key.rpartition(".")[2])]
    if len(matches) != 1:
        advice = f"Specify {' or '.join(matches)}." if matches else suggest_choice(requested_key, keys)
        raise NtlError(f"--set cannot sweep {requested_key}. {advice}")
    try:
        return [(matches[0], value) for value in tomllib.loads(f"values = [{values}]")["values"]]
    except tomllib.TOMLDecodeError:  # unquoted strings
        return [(matches[0], value.strip()) for value in values.split(",")]
