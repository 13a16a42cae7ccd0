"""Localization model files: NumPy archives of plain arrays."""

import io
import zlib
from dataclasses import fields
from pathlib import Path
from zipfile import BadZipFile

import numpy as np

from survey.errors import UnreadableFileError
from survey.io.output import replace_atomically
from survey.localization.classifier import LocalizationClassifier
from survey.localization.esm.classifier import EsmClassifier
from survey.localization.methods import Method

FORMAT_VERSION = 1  # of the file and the features


def load_classifier(path: Path) -> LocalizationClassifier:
    """Read the model file at `path`."""
    try:
        with np.load(io.BytesIO(path.read_bytes()), allow_pickle=False) as archive:
            if (version := int(archive["version"])) != FORMAT_VERSION:
                raise UnreadableFileError(
                    f"{path} has format {version}, not {FORMAT_VERSION}: upgrade ionsurvey"
                )
            is_esm = Method(archive["method"].item()) is Method.ESM
            cls = EsmClassifier if is_esm else LocalizationClassifier
            return cls(**{field.name: archive[field.name] for field in fields(cls)})
    except (ValueError, TypeError, KeyError, EOFError, BadZipFile, zlib.error) as error:
        raise UnreadableFileError(
            f"{path} is not a localization model: make one with `ionsurvey localize train`"
        ) from error


def save_classifier(classifier: LocalizationClassifier, path: Path) -> None:
    """Write `classifier` to `path` atomically."""
    arrays = {field.name: getattr(classifier, field.name) for field in fields(classifier)}
    with (
        replace_atomically(path) as temporary_path,
        temporary_path.open("wb") as file,
    ):
        np.savez_compressed(file, version=FORMAT_VERSION, **arrays)
