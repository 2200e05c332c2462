"""The entry point: registers the commands, and reports an expected error as one message without a traceback."""

import logging
import signal
import sys
import traceback
from pathlib import Path
from typing import Annotated

import psycopg2
import typer

from ntl_tasks.cli import admin, airflow, editorial, evaluate, inspect, pipeline, setup
from ntl_tasks.errors import NtlError
from ntl_tasks.escaping import escape_lines, escape_log_records

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
for module in (setup, airflow, pipeline, evaluate, inspect, editorial, admin):
    app.add_typer(module.app)


@app.callback()
def apply_global_options(
    context: typer.Context,
    config: Annotated[Path | None, typer.Option(help="Settings file. Default: NTL_CONFIG, else ./ntl.toml.")] = None,
) -> None:
    """News recommendations for new users and new articles."""
    context.obj = config


def main() -> None:
    escape_log_records()
    logger = logging.getLogger("ntl_tasks")
    logger.addHandler(logging.StreamHandler())
    logger.setLevel(logging.INFO)
    for stop_signal in (signal.SIGTERM, signal.SIGHUP):  # SystemExit unwinds the stack, which stops child servers
        if signal.getsignal(stop_signal) == signal.SIG_DFL:
            signal.signal(stop_signal, lambda number, _: sys.exit(128 + number))
    try:
        app()
    except (NtlError, OSError, UnicodeError) as error:
        sys.exit(escape_lines(f"Error: {error}"))
    except psycopg2.Error as error:
        sys.exit(escape_lines(f"Error from PostgreSQL: {error}".strip().expandtabs()))
    except Exception:
        sys.exit(escape_lines(traceback.format_exc().rstrip()))
