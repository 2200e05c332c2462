"""The base class of the tables of ntl.toml."""

from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, ConfigDict, model_validator

from ntl_tasks.errors import suggest_choice


def normalize_label(name: str) -> str:
    """Return a genre or category as it is stored: trimmed and in lower case."""
    return name.strip().lower()


Label = Annotated[str, AfterValidator(normalize_label)]


class BaseSettings(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _reject_unknown_keys(cls, value: Any) -> Any:
        for key in value if isinstance(value, dict) else ():
            if key not in cls.model_fields:
                raise ValueError(f"unknown key {key}. {suggest_choice(key, cls.model_fields)}")
        return value
