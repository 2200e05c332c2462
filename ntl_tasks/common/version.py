"""The version of the running code, which releases record and artifact keys include."""

import hashlib
import re
from functools import cache
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path

_LONG_STRING = "|".join(rf"(?>{quote * 3}(?:[^{quote}\\]++|\\.|{quote})*?{quote * 3})" for quote in "\"'")
_STRING = "|".join([_LONG_STRING, *(rf"{quote}(?:[^{quote}\\\n]++|\\.)*+{quote}" for quote in "\"'")])
# By file suffix, applied in order: only group 1 of each match is preserved. `tokenize` takes several times as long.
_PASSES = {
    ".py": (  # comments, then docstrings and blank lines
        rf"""#[^\n]*|([^"'#]++|{_STRING}|.)""",
        rf"""(?:\A|(?<=:) *\n)\s*+(?:{_LONG_STRING})(?= *\n)|\s+(?=\n)|([^"'\n]*[^"'\s]|{_STRING}|\n *|.)""",
    ),
    ".sql": (r"\s*+--(?! name: )[^\n]*|('[^']*'|[^'\n-]*[^'\s-]|\s+|.)",),
}


@cache
def get_code_version(*plugin_packages: str) -> str:
    """Return ntl's version and a digest of its Python and SQL and of `plugin_packages`, which are top-level names."""
    digest = hashlib.sha256()
    for spec in filter(None, map(find_spec, ("ntl_tasks", "ntl_sql", *plugin_packages))):
        paths = [path for root in spec.submodule_search_locations or () for path in sorted(Path(root).rglob("*"))]
        for path in paths or [Path(spec.origin or "")]:
            if path.suffix in _PASSES and path.is_file():
                digest.update(strip_comments(path.read_text("latin-1"), path.suffix).encode())
    return f"{version('ntl')}+{digest.hexdigest()[:8]}"


def strip_comments(source: str, suffix: str) -> str:
    """Return the `source` of a .py or .sql file without comments and docstrings."""
    for pattern in _PASSES[suffix]:
        source = "".join(re.findall(pattern, source, re.DOTALL))
    return source.strip()
