"""The records of runs: check results, overrides, step timings and health."""

from dataclasses import asdict, dataclass, field
from datetime import date, datetime, timedelta
from typing import Literal, NamedTuple
from zoneinfo import ZoneInfo

from ntl_tasks.store.db.engine import Transaction

Outcome = Literal["passed", "warned", "failed", "overridden"]


@dataclass(frozen=True)
class Check:
    name: str
    outcome: Outcome
    message: str
    # Identify a failure, so that an override of it accepts no other. The cause defaults to the name.
    cause: str | None = field(default=None, kw_only=True)
    severity: float = field(default=0, kw_only=True)  # comparable within one cause; higher is worse


@dataclass(frozen=True)
class StoredCheck(Check):
    kind: str  # daily or refresh
    as_of: datetime
    day: date
    dag_id: str
    run_id: str
    checked_at: datetime


@dataclass(frozen=True)
class LatestCheck(StoredCheck):
    is_superseded: bool  # of a refresh, and another run has published since
    is_blocking: bool  # failed, and no release has a later as_of


@dataclass(frozen=True)
class StepRecord:
    dag_id: str
    run_id: str
    step: str
    started_at: datetime
    seconds: float | None  # None while it runs, or if it was killed
    error: str | None


class RefreshRecord(NamedTuple):
    as_of: datetime
    is_scheduled: bool


class HealthRow(NamedTuple):
    """The row of ntl.health."""

    is_healthy: bool
    problem: str | None
    release_id: int | None
    as_of: datetime | None
    release_age: timedelta | None
    max_release_age: timedelta | None
    held_since: datetime | None
    newest_event_at: datetime | None
    event_age: timedelta | None
    max_event_age: timedelta | None


def upsert_step(transaction: Transaction, step: StepRecord) -> None:
    transaction.run("checks.upsert_step", **asdict(step))


def fetch_latest_steps(transaction: Transaction) -> list[StepRecord]:
    """Return the steps of each DAG's latest run and of the live release's run, by start time."""
    return [StepRecord(**row._asdict()) for row in transaction.fetch_all("checks.latest_steps")]


def fetch_last_activity(transaction: Transaction) -> tuple[str, datetime | None]:
    """Return the data epoch and the end time of the latest step. It also works on older schema versions."""
    return transaction.fetch_one("checks.last_activity")


def upsert_check(
    transaction: Transaction, check: Check, *, kind: str, as_of: datetime, day: date, dag_id: str, run_id: str
) -> None:
    run_columns = {"kind": kind, "as_of": as_of, "day": day, "dag_id": dag_id, "run_id": run_id}
    transaction.run("checks.upsert_check", **asdict(check), **run_columns)


def fetch_daily_checks(transaction: Transaction, day: date) -> list[StoredCheck]:
    return [StoredCheck(**row._asdict()) for row in transaction.fetch_all("checks.daily", day=day)]


def fetch_latest_checks(transaction: Transaction) -> list[LatestCheck]:
    """Return the checks of the latest daily run and the latest refresh, and any day's failure of the past week."""
    return [LatestCheck(**row._asdict()) for row in transaction.fetch_all("checks.latest")]


def upsert_override(transaction: Transaction, check: Check, *, kind: str, as_of: datetime) -> None:
    cause = check.cause or check.name
    transaction.run("checks.upsert_override", kind=kind, as_of=as_of, cause=cause, severity=check.severity)


def fetch_overrides(transaction: Transaction, kind: str, as_of: datetime) -> dict[str, float]:
    """Return the severity that `force` has accepted for a run, by cause."""
    return dict(transaction.fetch_all("checks.overrides", kind=kind, as_of=as_of))


def list_recent_refreshes(transaction: Transaction, span: timedelta) -> list[RefreshRecord]:
    """Return the refreshes within `span` before the latest run's `as_of`, oldest first."""
    return [RefreshRecord(*row) for row in transaction.fetch_all("checks.recent_refreshes", span=span)]


def fetch_finished_days(transaction: Transaction) -> set[date]:
    """Return the days whose run completed all of its checks without a failure."""
    return {row.day for row in transaction.fetch_all("checks.finished_days")}


def fetch_days_with_reads(transaction: Transaction, zone: ZoneInfo) -> list[date]:
    return [row.day for row in transaction.fetch_all("checks.days_with_reads", zone=zone.key)]


def prune_run_records(transaction: Transaction, before: datetime) -> None:
    transaction.run("checks.prune_records", before=before)


def set_health_limits(transaction: Transaction, max_release_age: timedelta, max_event_age: timedelta) -> None:
    seconds = {"release_seconds": max_release_age.total_seconds(), "event_seconds": max_event_age.total_seconds()}
    transaction.run("checks.upsert_health_limits", **seconds)


def fetch_health(transaction: Transaction) -> HealthRow:
    return HealthRow(**transaction.fetch_one("checks.health")._asdict())
