"""The tables of ntl.toml, except those of `sources`. Field names are the file's keys."""

from pathlib import Path
from typing import Any, Literal
from zoneinfo import ZoneInfo

from pydantic import Field, NonNegativeInt, PositiveInt

from ntl_tasks.config.base import BaseSettings, Label
from ntl_tasks.config.sources import LimitSettings, SourcesSettings

PAPER_IGNORED_GENRES = ("tools", "communication", "social", "entertainment", "productivity", "weather", "dating")
_CENTURY_DAYS = 36_500


class HistorySettings(BaseSettings):
    window_days: int = Field(default=21, ge=1, le=_CENTURY_DAYS)
    crawler_reads_per_day: PositiveInt = 1000


class NtlSettings(BaseSettings):
    neighbors: int = Field(default=100, ge=1, le=10_000)
    min_similarity: float = Field(default=0.1, ge=0, le=1)
    ignored_genres: tuple[Label, ...] = PAPER_IGNORED_GENRES


class ContentSettings(BaseSettings):
    words: int = Field(default=64, ge=1, le=10_000)


class KnnSettings(BaseSettings):
    neighbors: int = Field(default=30, ge=1, le=10_000)
    average: Literal["baseline", "deviations", "raw"] = "baseline"


class SvdSettings(BaseSettings):
    factors: int = Field(default=32, ge=1, le=512)


class ServingSettings(BaseSettings):
    # A built-in model id, or a plug-in as "my_package.models:Newest". `models.registry` resolves and validates it.
    cold_model: str = "blend"
    warm_model: str = "blend"
    k: int = Field(default=15, ge=1, le=500)
    spare: int = Field(default=15, ge=0, le=500)
    candidate_hours: float = Field(default=168, gt=0, le=24 * _CENTURY_DAYS)
    max_category_share: float = Field(default=0.5, gt=0, le=1)
    sensitive_genres: tuple[Label, ...] = ("health", "medical", "dating", "parenting", "finance")
    quote_headlines: bool = False


class PipelineSettings(BaseSettings):
    artifacts: str | None = None
    shards: int = Field(default=1, ge=1, le=256)
    refresh_schedule: str = "0 * * * *"
    notifier: str | None = None
    notifier_arguments: dict[str, Any] = {}


class CheckSettings(BaseSettings):
    wait_hours: float = Field(default=6, ge=0, le=24 * _CENTURY_DAYS)
    min_volume: float = Field(default=0.15, ge=0, le=1)
    max_volume: float = Field(default=10, ge=1)
    min_coverage: float = Field(default=0.15, ge=0, le=1)
    max_unmatched_share: float = Field(default=0.5, ge=0, le=1)
    # None: derived from the schedules that are running.
    max_release_age_hours: float | None = Field(default=None, gt=0, le=24 * _CENTURY_DAYS)
    max_event_age_hours: float = Field(default=30, gt=0, le=24 * _CENTURY_DAYS)


class RetentionSettings(BaseSettings):
    daily_releases: int = Field(default=4, ge=1, le=10_000)
    refresh_releases: int = Field(default=3, ge=1, le=10_000)
    artifacts_days: float = Field(default=2, gt=0, le=_CENTURY_DAYS)
    rejected_rows_days: float = Field(default=30, gt=0, le=_CENTURY_DAYS)
    run_records_days: float = Field(default=90, gt=0, le=_CENTURY_DAYS)
    reads_days: int | None = Field(default=None, ge=1, le=_CENTURY_DAYS)


class Settings(BaseSettings):
    timezone: ZoneInfo = ZoneInfo("UTC")
    seed: NonNegativeInt = 0
    sources: SourcesSettings = SourcesSettings()
    limits: LimitSettings = LimitSettings()
    history: HistorySettings = HistorySettings()
    ntl: NtlSettings = NtlSettings()
    content: ContentSettings = ContentSettings()
    knn: KnnSettings = KnnSettings()
    svd: SvdSettings = SvdSettings()
    serving: ServingSettings = ServingSettings()
    pipeline: PipelineSettings = PipelineSettings()
    checks: CheckSettings = CheckSettings()
    retention: RetentionSettings = RetentionSettings()

    def dump_ranking_settings(self) -> dict[str, object]:
        """Return the settings that determine the recommendations, as JSON values. They hold no path and no secret."""
        return self.model_dump(mode="json", exclude={"sources", "limits", "pipeline", "checks", "retention"})


class ProjectFile(BaseSettings):
    """A parsed ntl.toml, with its path and the directory of its local state."""

    path: Path
    home: Path
    settings: Settings

    def resolve_location(self, location: str) -> str:
        """Return a URL unchanged, and a path resolved against the directory of the settings file."""
        return location if "://" in location else str(self.path.parent / Path(location).expanduser())
