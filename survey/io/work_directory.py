"""Temporary directories for large files. That of a killed process is deleted on the next use."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from filelock import FileLock

_LOCK_NAME = "in-use.lock"


@contextmanager
def create_work_directory(parent: Path, prefix: str) -> Iterator[Path]:
    """Yield a private directory in `parent`, after deleting the abandoned ones with `prefix`."""
    for lock_path in parent.glob(f"{prefix}*/{_LOCK_NAME}"):
        with suppress(OSError), FileLock(lock_path, timeout=0):  # Timeout is an OSError
            shutil.rmtree(lock_path.parent)
    with TemporaryDirectory(prefix=prefix, dir=parent) as name, FileLock(Path(name, _LOCK_NAME)):
        yield Path(name).absolute()
