"""The `check` task: data quality checks of the input of a finished day or of a refresh."""

from dataclasses import replace
from datetime import date, timedelta

from ntl_tasks.common.timestamps import get_day_end, get_last_finished_day, list_days, to_date, to_datetime
from ntl_tasks.config import Settings
from ntl_tasks.pipeline.checks.enforcement import apply_overrides, enforce_checks
from ntl_tasks.pipeline.checks.id_matching import check_unmatched_installs, check_unmatched_reads
from ntl_tasks.pipeline.checks.input import DailyInputStatistics, check_arrival, check_volume, fetch_input_statistics
from ntl_tasks.pipeline.checks.loaded_files import check_loaded_files
from ntl_tasks.pipeline.context import PipelineContext
from ntl_tasks.pipeline.run_spec import RunSpec
from ntl_tasks.store.db.engine import Transaction
from ntl_tasks.store.monitoring.activity import fetch_daily_event_counts
from ntl_tasks.store.monitoring.checks import Check, fetch_daily_checks, fetch_overrides

# A refresh recomputes these, since the files may have arrived after the daily run failed.
_RECOMPUTED_CHECKS = ("arrival", "volume", "unmatched_reads", "candidates")
_MAX_FIT_AGE_DAYS = 7


def has_input_arrived(context: PipelineContext, day: date) -> bool:
    """Return whether the `load` sensor can stop waiting for the reads of `day`."""
    with context.database.transaction(snapshot=True) as transaction:
        statistics = fetch_input_statistics(transaction, context.settings, day)
    return statistics.has_arrived or (not statistics.has_reads and check_arrival(statistics).outcome != "failed")


def check_day(context: PipelineContext, day: date, force: bool = False) -> None:
    settings, spec = context.settings, RunSpec.for_release(day, context.settings.timezone)
    with context.database.transaction(snapshot=True) as transaction:
        statistics = fetch_input_statistics(transaction, settings, day)
        checks = _check_reads(transaction, settings, statistics)
        checks += check_unmatched_installs(transaction, settings, day) + check_loaded_files(transaction, settings, day)
    # Not part of check_arrival: a refresh on the first day of the logs has such a yesterday.
    has_events = statistics.has_reads or statistics.has_other_events or statistics.earlier_read_counts
    if statistics.has_later_reads and not has_events:
        message = f"The logs hold nothing of {day}, only of later days. Check the date."
        checks[0] = Check("arrival", "failed", message, cause="missing_reads", severity=1)
    enforce_checks(context, spec, checks, force=force)


def check_refresh(context: PipelineContext, spec: RunSpec, force: bool = False) -> None:
    """A refresh serves a fit and the reads since, so none of those days may fail its checks. Late reads only warn."""
    settings, zone = context.settings, context.settings.timezone
    today = to_date(spec.as_of, zone)
    with context.database.transaction(snapshot=True) as transaction:
        days = list_days(find_fit_day(transaction, settings, today), today - timedelta(days=1))
        summaries = [_summarize_daily_checks(transaction, settings, "yesterday", day) for day in days]
        yesterday_check = next((check for check in summaries if check.outcome == "failed"), summaries[-1])
        if today <= get_last_finished_day(zone) and fetch_daily_checks(transaction, today):  # as of a past instant
            today_check = _summarize_daily_checks(transaction, settings, "today", today)
        else:
            statistics = fetch_input_statistics(transaction, settings, today)
            today_check = replace(check_volume(statistics, settings.checks, is_finished=False), name="today")
        unmatched_check = _check_unmatched_reads_until(transaction, settings, today, spec.as_of)
        checks = [yesterday_check, today_check, unmatched_check, *check_loaded_files(transaction, settings, today)]
    enforce_checks(context, spec, checks, force=force)


def find_fit_day(transaction: Transaction, settings: Settings, today: date) -> date:
    """Return the last day that the fit of a refresh covers: yesterday, or while its reads are late an earlier day."""
    days = [today - timedelta(days=offset) for offset in range(1, _MAX_FIT_AGE_DAYS + 1)]
    return next((day for day in days if fetch_input_statistics(transaction, settings, day).is_complete), days[0])


def _check_reads(transaction: Transaction, settings: Settings, statistics: DailyInputStatistics) -> list[Check]:
    unmatched_check = check_unmatched_reads(transaction, settings, statistics.day)
    return [check_arrival(statistics), check_volume(statistics, settings.checks), unmatched_check]


def _check_unmatched_reads_until(transaction: Transaction, settings: Settings, today: date, until: int) -> Check:
    """A catalog that is exported nightly lacks today's articles. That only warns if yesterday's reads match."""
    check = check_unmatched_reads(transaction, settings, today, until)
    if check.outcome == "failed":
        yesterday = today - timedelta(days=1)
        yesterdays_counts, todays_counts = fetch_daily_event_counts(transaction, settings.timezone, yesterday, today)
        is_lagging = yesterdays_counts.reads and not todays_counts.articles
        if is_lagging and check_unmatched_reads(transaction, settings, yesterday).outcome != "failed":
            return replace(check, outcome="warned")
    return check


def _summarize_daily_checks(transaction: Transaction, settings: Settings, name: str, day: date) -> Check:
    """Combine the checks of `day` into one. The input checks are recomputed: its run may be late or outdated."""
    statistics = fetch_input_statistics(transaction, settings, day)
    overrides = fetch_overrides(transaction, "daily", to_datetime(get_day_end(day, settings.timezone)))
    checks = apply_overrides(_check_reads(transaction, settings, statistics), overrides)
    checks += [check for check in fetch_daily_checks(transaction, day) if check.name not in _RECOMPUTED_CHECKS]
    failed = [check for check in checks if check.outcome == "failed"]
    if blocking := [check for check in failed if statistics.is_complete or check.cause != "missing_reads"]:
        check = blocking[0]
        advice = f"`ntl run --day {day} --force` accepts that day for every refresh."
        message = f"{day} fails its {check.name} check. {check.message} {advice}"
        return Check(name, "failed", message, cause=f"{day} {check.cause or check.name}", severity=check.severity)
    if failed or (statistics.has_reads and not statistics.has_arrived):
        message = f"The reads of {day} are late: {statistics.read_count:,} have arrived."
        return Check(name, "warned", f"{message} Refreshes continue without the rest.")
    return Check(name, "passed", f"No check of {day} is failing.")
