"""The `sources` and `limits` tables. Their field names and order are inputs of the stored config hash."""

import io
from datetime import date
from typing import Self
from zoneinfo import ZoneInfo

from pydantic import Field, PositiveInt, field_validator, model_validator

from ntl_tasks.config.base import BaseSettings
from ntl_tasks.errors import suggest_choice

# The canonical columns of each source, in load order: catalogs first.
COLUMNS = {
    "apps": ("app_id", "genre", "updated_at"),
    "articles": (
        "article_id",
        "category",
        "subcategory",
        "title",
        "text",
        "published_at",
        "withdrawn_at",
        "updated_at",
    ),
    "installs": ("user_id", "app_id", "genre", "count", "installed_at", "updated_at"),
    "reads": ("user_id", "article_id", "read_at", "rating"),
}
EPOCH_UNITS = {"epoch_s": 1_000_000, "epoch_ms": 1000, "epoch_us": 1}  # in microseconds

FilterValue = str | int | bool


class SourceSettings(BaseSettings):
    path: str = Field(min_length=1)
    columns: dict[str, str] = {}
    time_format: str | None = None
    timezone: ZoneInfo | None = None  # of times without an offset; None means the project's
    null_values: list[str | int] = []  # in addition to the default ones
    where: dict[str, FilterValue | list[FilterValue]] = {}
    header: list[str] | None = None
    delimiter: str | None = Field(default=None, pattern=r'^[^"\r\n]+$')
    encoding: str | None = None
    connection: str | None = None

    @field_validator("where", mode="before")
    @classmethod
    def _join_dotted_keys(cls, value: object) -> object:
        """TOML reads `event.type = "open"` as a nested table."""
        while isinstance(value, dict) and (key := next((k for k in value if isinstance(value[k], dict)), None)):
            others = {name: item for name, item in value.items() if name != key}
            value = others | {f"{key}.{name}": item for name, item in value[key].items()}
        return value

    @field_validator("time_format")
    @classmethod
    def _check_time_format(cls, value: str | None) -> str | None:
        if value is not None and value not in EPOCH_UNITS and "%Y" not in value.upper():
            raise ValueError(
                f'{value} is not {", ".join(EPOCH_UNITS)} or a strptime pattern such as "%d/%m/%Y %H:%M". '
                "ISO 8601 needs no time_format."
            )
        return value

    @field_validator("encoding")
    @classmethod
    def _check_encoding(cls, value: str | None) -> str | None:
        try:
            io.TextIOWrapper(io.BytesIO(), value or "utf-8")
        except LookupError:
            raise ValueError(f"{value} is not an encoding such as utf-8, cp1252 or shift_jis.") from None
        return value


class SourcesSettings(BaseSettings):
    reads: SourceSettings | None = None
    articles: SourceSettings | None = None
    installs: SourceSettings | None = None
    apps: SourceSettings | None = None

    def get_configured(self) -> dict[str, SourceSettings]:
        """Return the sources that are set, by name, in load order."""
        return {name: source for name in COLUMNS if (source := getattr(self, name))}

    @model_validator(mode="after")
    def _check_columns(self) -> Self:
        for name, source in self.get_configured().items():
            for column in sorted(source.columns.keys() - COLUMNS[name]):
                suggestion = suggest_choice(column, COLUMNS[name])
                raise ValueError(f"{name} has no column {column}; the keys of `columns` are ntl's names. {suggestion}")
        return self


class LimitSettings(BaseSettings):
    """A row or file that exceeds one of these is rejected."""

    name_characters: int = Field(default=256, ge=1, le=600)  # the longest that PostgreSQL can always index
    field_characters: int = Field(default=1_000_000, ge=1, le=100_000_000)
    line_characters: int = Field(default=4_000_000, ge=1, le=100_000_000)
    file_gigabytes: float = Field(default=50, gt=0)
    compression_ratio: PositiveInt = 200
    rejected_rows: PositiveInt = 1_000_000
    genres: PositiveInt = 2000
    categories: PositiveInt = 10_000
    earliest_day: date = Field(default=date(1980, 1, 1), ge=date(1700, 1, 1))
    latest_day: date = Field(default=date(2099, 12, 31), le=date(2250, 1, 1))
