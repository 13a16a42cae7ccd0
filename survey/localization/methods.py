"""The localization methods and their shipped models. Importing this needs no NumPy."""

from enum import StrEnum
from pathlib import Path


class Method(StrEnum):
    """What a localization classifier reads from a sequence."""

    DEFAULT = "default"
    FRAGMENT = "fragment"
    PAPER = "paper"
    ESM = "esm"


SHIPPED_METHODS = (Method.DEFAULT, Method.FRAGMENT, Method.ESM)


def get_shipped_path(method: Method) -> Path:
    """Return the path of the model file that ships for `method`."""
    return Path(__file__).with_name(f"{method}.npz")
