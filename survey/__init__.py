"""Find waters and ions that are probably mislabelled in macromolecular models.

`check` takes one model, `run` surveys many, and `Survey` reads the result as data frames.
"""

from typing import TYPE_CHECKING, Any

from survey.errors import SurveyError

if TYPE_CHECKING:
    from survey.api import Check, Survey, check, run

__all__ = ["Check", "Survey", "SurveyError", "check", "run"]


def __getattr__(name: str) -> Any:
    """Import on first use: every command starts here, and most need few of the libraries."""
    if name not in __all__:
        raise AttributeError(f"module 'survey' has no attribute {name!r}")
    from importlib import import_module

    return getattr(import_module("survey.api"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
