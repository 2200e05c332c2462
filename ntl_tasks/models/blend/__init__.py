"""The default model, `blend`. Start at model.py."""

from ntl_tasks.models.blend.model import Blend

__all__ = ["Blend"]
