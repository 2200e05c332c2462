"""Terminal output. Headlines and ids are untrusted, so control characters are escaped and Rich markup is off."""

from collections.abc import Sequence
from datetime import datetime
from zoneinfo import ZoneInfo

from rich import box
from rich.console import Console
from rich.table import Table

from ntl_tasks.escaping import escape_control_characters

console = Console(markup=False, emoji=False, highlight=False)


def format_cell(value: object) -> str:
    return "" if value is None else escape_control_characters(str(value))


def format_local_time(timestamp: datetime, zone: ZoneInfo) -> str:
    return timestamp.astimezone(zone).isoformat(sep=" ", timespec="minutes")


def print_line(text: str = "", style: str | None = None) -> None:
    console.print(format_cell(text), style=style, soft_wrap=True)


def print_table(header: Sequence[str], rows: Sequence[Sequence[object]], empty_message: str = "") -> None:
    """Print `rows` without their empty columns. In a pipe, cells are never wrapped or truncated."""
    if empty_message and not rows:
        print_line(empty_message)
        return
    cells = [[format_cell(value) for value in row] for row in rows]
    columns = [column for column in range(len(header)) if any(row[column] for row in cells)]
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for column in columns:
        table.add_column(header[column], overflow="fold")
    for row in cells:
        table.add_row(*(row[column] for column in columns))
    if not console.is_terminal:
        table.width = console.measure(table, options=console.options.update_width(10_000)).maximum
    console.print(table, crop=False)
