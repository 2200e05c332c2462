"""Which lists a task computes. `str(spec)` is the reference that tasks pass through XCom."""

from dataclasses import dataclass
from datetime import UTC, date, datetime
from enum import StrEnum, auto
from typing import Self
from zoneinfo import ZoneInfo

from ntl_tasks.common.timestamps import get_day_end, get_day_start, get_last_finished_day, to_datetime, to_timestamp
from ntl_tasks.errors import NtlError


class RunKind(StrEnum):
    """The values are the ids of the DAGs' task groups."""

    HOLDOUT = auto()  # as of the start of a day, and evaluated on that day's reads
    RELEASE = auto()  # as of the end of a day, and published
    REFRESH = auto()  # as of any time, from an earlier midnight's fit, and published


@dataclass(frozen=True)
class RunSpec:
    kind: RunKind
    as_of: int  # epoch microseconds

    @classmethod
    def for_holdout(cls, day: date, zone: ZoneInfo) -> Self:
        return cls(RunKind.HOLDOUT, get_day_start(require_finished_day(day, zone), zone))

    @classmethod
    def for_release(cls, day: date, zone: ZoneInfo) -> Self:
        return cls(RunKind.RELEASE, get_day_end(require_finished_day(day, zone), zone))

    @classmethod
    def for_refresh(cls, as_of: datetime) -> Self:
        if as_of > datetime.now(UTC):  # its release would stay live, ahead of every real one, until then
            raise NtlError(f"{as_of.isoformat()} is in the future. Refresh as of now or earlier.")
        return cls(RunKind.REFRESH, to_timestamp(as_of))

    @classmethod
    def parse(cls, reference: str) -> Self:
        kind, as_of = reference.split(" as of ")
        return cls(RunKind(kind), to_timestamp(datetime.fromisoformat(as_of)))

    @property
    def is_holdout(self) -> bool:
        return self.kind == RunKind.HOLDOUT

    @property
    def is_refresh(self) -> bool:
        return self.kind == RunKind.REFRESH

    def __str__(self) -> str:
        return f"{self.kind} as of {to_datetime(self.as_of).isoformat()}"


def get_release_kind(spec: RunSpec) -> str:
    """Return the `kind` column of ntl.releases and ntl.checks."""
    return "refresh" if spec.is_refresh else "daily"


def require_ordered_days(first: date | None, last: date | None) -> None:
    if first and last and first > last:
        raise NtlError(f"--from {first} is after --to {last}.")


def require_finished_day(day: date, zone: ZoneInfo) -> date:
    if day > (last_finished_day := get_last_finished_day(zone)):
        raise NtlError(f"{day} has not ended in {zone.key}. The last finished day is {last_finished_day}.")
    return day
