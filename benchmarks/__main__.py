"""Runs the named benchmarks, or all, each at its default size. `python -m benchmarks.NAME --help` has others."""

import argparse
import os
import platform
import subprocess
import sys
from pathlib import Path

import psutil

# The other modules are parts of benchmarks.
NAMES = sorted(
    path.stem for path in Path(__file__).parent.glob("[a-z]*.py") if '__name__ == "__main__"' in path.read_text("utf-8")
)

parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(NAMES))
names = parser.parse_args().names or NAMES
if unknown := sorted(set(names) - set(NAMES)):
    parser.error(f"there is no benchmark {unknown[0]}. Choose from {', '.join(NAMES)}")

memory = psutil.virtual_memory().total / 2**30
print(f"{platform.platform()}, {os.cpu_count()} cores, {memory:.0f} GB, Python {platform.python_version()}", flush=True)
failed = [name for name in names if subprocess.run([sys.executable, "-m", f"benchmarks.{name}"]).returncode]
sys.exit(f"Failed: {', '.join(failed)}" if failed else 0)
