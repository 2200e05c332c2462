"""Synthetic logs, for the demo, the tests and the benchmarks. Figures measured on them do not describe real readers.

Users follow a few topics, which their apps partly reveal. Article popularity is heavy-tailed, and decays within hours.
"""

from collections.abc import Iterator
from datetime import date, timedelta
from pathlib import Path
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa
import pyarrow.csv
from numpy.random import Generator

from ntl_tasks.common.timestamps import HOUR_US, get_day_end, get_day_start, get_last_finished_day, list_days
from ntl_tasks.synthetic.articles import Articles, Taxonomy
from ntl_tasks.synthetic.presets import DEMO, PAPER, SPARSE, TINY, Preset
from ntl_tasks.synthetic.sampling import READING_HOURS, sample_indices, sample_timestamps
from ntl_tasks.synthetic.users import MINUTE_US, READS_PER_SESSION, Population, generate_reads

__all__ = ["DEMO", "PAPER", "SPARSE", "TINY", "Preset", "write_sample"]

_INITIAL_USERS_PER_FILE = 50_000
_LATER_INSTALLS_PER_USER_DAY = 0.02
_WEEKEND_FACTOR = 0.85
_SETTINGS_TEMPLATE = """\
# SYNTHETIC sample logs (seed {seed}). Every user, article and read is made up,
# so figures measured on them say nothing about real readers.
timezone = "{timezone}"
""" + "".join(f'\n[sources.{source}]\npath = "{source}/*.csv"\n' for source in ("reads", "articles", "installs"))


def write_sample(
    directory: Path, preset: Preset = DEMO, *, last_day: date | None = None, timezone: str = "UTC", seed: int = 0
) -> Path:
    """Write SOURCE/DAY.csv for the days up to `last_day` (default: yesterday) and an ntl.toml, and return its path.

    Installs from before the first day are in installs/FIRST_DAY-earlier-N.csv.
    """
    zone, rng = ZoneInfo(timezone), np.random.default_rng(seed)
    last_day = last_day or get_last_finished_day(zone)
    days = list_days(last_day - timedelta(days=preset.day_count - 1), last_day)
    users, start = Population(rng, Taxonomy(rng, preset.category_count), preset), get_day_start(days[0], zone)
    for part, first in enumerate(range(0, preset.initial_user_count, _INITIAL_USERS_PER_FILE)):
        batch = np.arange(first, min(first + _INITIAL_USERS_PER_FILE, preset.initial_user_count))
        user = np.repeat(batch, users.sample_app_counts(rng, len(batch)))
        installs = users.generate_installs(rng, user, rng.integers(start - 90 * 24 * HOUR_US, start, len(user)))
        _write_csv(directory / "installs" / f"{days[0]}-earlier-{part:03}.csv", installs)
    for day, source, table in _generate_daily_logs(rng, users, days, zone):
        _write_csv(directory / source / f"{day}.csv", table)
    settings_path = directory / "ntl.toml"
    settings_path.write_text(_SETTINGS_TEMPLATE.format(seed=seed, timezone=timezone), encoding="utf-8")
    return settings_path


def _generate_daily_logs(
    rng: Generator, users: Population, days: list[date], zone: ZoneInfo
) -> Iterator[tuple[date, str, pa.Table]]:
    preset, taxonomy, available = users.preset, users.taxonomy, list[Articles]()
    for index, day in enumerate(days):
        span = get_day_start(day, zone), get_day_end(day, zone)
        articles = Articles(rng, taxonomy, index * preset.articles_per_day, preset.articles_per_day, span)
        available = [*available[-1:], articles]
        yield day, "articles", articles.to_table(taxonomy)

        user_count = preset.initial_user_count + index * preset.new_users_per_day
        new_users = user_count + np.arange(preset.new_users_per_day)
        signed_up_at = sample_timestamps(rng, READING_HOURS, span, len(new_users))
        app_counts = users.sample_app_counts(rng, len(new_users))
        installers = rng.integers(user_count, size=round(user_count * _LATER_INSTALLS_PER_USER_DAY))
        user = np.append(np.repeat(new_users, app_counts), installers)
        later_at = sample_timestamps(rng, READING_HOURS, span, len(installers))
        installed_at = np.append(np.repeat(signed_up_at, app_counts), later_at)
        yield day, "installs", users.generate_installs(rng, user, installed_at).sort_by("installed_at")

        is_reader = users.activity[new_users] > 0
        session_count = preset.reads_per_day / READS_PER_SESSION * (_WEEKEND_FACTOR if day.weekday() >= 5 else 1)
        returning = sample_indices(rng, users.activity[:user_count], max(0, round(session_count - is_reader.sum())))
        returned_at = sample_timestamps(rng, READING_HOURS, span, len(returning))
        visitors = np.append(new_users[is_reader], returning)
        arrived_at = np.append(signed_up_at[is_reader] + MINUTE_US, returned_at)
        yield day, "reads", generate_reads(rng, users, available, visitors, arrived_at, span[1])


def _write_csv(path: Path, table: pa.Table) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    quoting = "needed" if "title" in table.column_names else "none"  # "needed" quotes every string
    with path.open("wb") as file:
        file.write(f"{','.join(table.column_names)}\n".encode())
        pyarrow.csv.write_csv(table, file, pyarrow.csv.WriteOptions(include_header=False, quoting_style=quoting))
