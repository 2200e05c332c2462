"""The first argument of every task and admin operation. It is imported when a DAG is parsed."""

from dataclasses import dataclass, field
from datetime import UTC, datetime

from ntl_tasks.common.dag_ids import DAILY_DAG_ID
from ntl_tasks.config import ProjectFile, Settings
from ntl_tasks.escaping import escape_log_records
from ntl_tasks.store.db.engine import Database

escape_log_records()  # here, because every task imports this module before it logs


@dataclass(frozen=True)
class RunIdentity:
    """The DAG run or command that is recorded with steps, checks and releases."""

    dag_id: str = DAILY_DAG_ID
    run_id: str = field(default_factory=lambda: f"cli__{datetime.now(UTC).isoformat()}")


@dataclass(frozen=True)
class PipelineContext:
    file: ProjectFile
    database: Database
    run: RunIdentity = field(default_factory=RunIdentity)

    @property
    def settings(self) -> Settings:
        return self.file.settings

    @property
    def artifacts_url(self) -> str:
        location = self.settings.pipeline.artifacts
        return self.file.resolve_location(location) if location else str(self.file.home / "artifacts")
