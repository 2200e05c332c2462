"""Model names. A class is imported when it is requested, so naming or listing models imports no numerical library."""

import inspect
from pkgutil import resolve_name
from typing import TYPE_CHECKING

from ntl_tasks import models
from ntl_tasks.errors import NtlError, suggest_choice

if TYPE_CHECKING:
    from ntl_tasks.models.base import Model

BUILTIN_MODELS = {
    "random": "baselines:Random",
    "poprank_c1": "baselines:PopRankC1",
    "poprank_c2": "baselines:PopRankC2",
    "ntl_c1": "ntl:NtlC1",
    "ntl_c2": "ntl:NtlC2",
    "trending": "baselines:Trending",
    "content": "content:Content",
    "user_knn": "collaborative.knn:UserKnn",
    "item_knn": "collaborative.knn:ItemKnn",
    "svd": "collaborative.svd:Svd",
    "blend": "blend:Blend",
}
PAPER_MODELS = ("random", "poprank_c1", "poprank_c2", "ntl_c1", "ntl_c2")
FALLBACK_MODEL = "poprank_c2"
MODEL_INPUTS = ("profiles", "history", "neighbors", "article_text")  # fields of UserBatch, and non-candidates' text


def get_model_class(name: str) -> type[Model]:
    """Import a built-in model by its name, or a plug-in by its path, `package.module:Class`."""
    if name in BUILTIN_MODELS:
        return resolve_name(f"{models.__name__}.{BUILTIN_MODELS[name]}")
    if ":" not in name:
        raise NtlError(
            f"There is no model {name}. {suggest_choice(name, BUILTIN_MODELS)} A plug-in is package.module:Class."
        )
    try:
        model_class = resolve_name(name)
    except (ImportError, AttributeError, SyntaxError, ValueError) as error:
        raise NtlError(
            f"Cannot import model {name!r}: {error}. Check the path, and install its package or add it to PYTHONPATH."
        ) from error
    if not (isinstance(model_class, type) and issubclass(model_class, models.Model)):
        raise NtlError(f"Model {name!r} is not a subclass of ntl_tasks.models.Model.")
    if inspect.isabstract(model_class):
        raise NtlError(f"Model {name!r} does not implement {', '.join(sorted(model_class.__abstractmethods__))}.")
    for attribute, choices in (("segments", models.Model.segments), ("inputs", MODEL_INPUTS)):
        if not set(values := getattr(model_class, attribute)) <= set(choices):
            raise NtlError(f"Model {name!r} has `{attribute}` = {values!r}, expected a tuple of any of {choices}.")
    return model_class
