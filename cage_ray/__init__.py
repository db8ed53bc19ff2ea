"""Teach language models to explain commonsense answers, and measure whether it helps."""

from typing import TYPE_CHECKING, Any

from cage_ray.errors import InfrastructureError, InputError, UnexpectedResult

if TYPE_CHECKING:
    from cage_ray.api import (
        Result,
        check,
        diff,
        evaluate,
        explain,
        export,
        predict,
        prepare,
        run,
        status,
        train_classifier,
        train_explainer,
    )

__version__ = "0.1.0"
__all__ = [
    "InfrastructureError",
    "InputError",
    "Result",
    "UnexpectedResult",
    "check",
    "diff",
    "evaluate",
    "explain",
    "export",
    "predict",
    "prepare",
    "run",
    "status",
    "train_classifier",
    "train_explainer",
]


def __getattr__(name: str) -> Any:
    """Imported late, since the command starts here too and needs none of it."""
    if name not in __all__:
        raise AttributeError(f"module 'cage_ray' has no attribute {name!r}")
    from cage_ray import api

    return getattr(api, name)


def __dir__() -> list[str]:
    return __all__
