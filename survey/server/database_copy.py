"""Private copies of a database file, made without a lock so that no job ever waits for one."""

import shutil
import time
from contextlib import suppress
from pathlib import Path

from survey.store.connection import DatabaseBusyError, DatabaseError, get_sidecar_path

type FileState = tuple[tuple[int, int, int] | None, ...]

# Longer than the resolution of file times, so that a write during the copy changes the state.
_SETTLE_SECONDS = 0.05


def get_file_state(database: Path) -> FileState:
    """Return the inode, size and modification time of `database` and of its write-ahead log."""

    def get_state(path: Path) -> tuple[int, int, int] | None:
        with suppress(FileNotFoundError):
            status = path.stat()
            return status.st_ino, status.st_size, status.st_mtime_ns
        return None

    return get_state(database), get_state(get_sidecar_path(database, "wal"))


def copy_database(database: Path, target: Path) -> FileState:
    """Copy `database` and any write-ahead log to `target`, and return the state that was copied.

    If nothing is written meanwhile, the copy is what a crash would leave, which DuckDB recovers.
    Otherwise `DatabaseBusyError` is raised. File systems with reflinks share the copy's blocks.
    """
    state = get_file_state(database)
    size, free_size = database.stat().st_size, shutil.disk_usage(target.parent).free
    if free_size < size:
        raise DatabaseError(
            f"The server needs {size / 2**20:,.0f} MB for its copy of {database}, and only "
            f"{free_size / 2**20:,.0f} MB are free. Make room, or give another --snapshot-dir."
        )
    time.sleep(_SETTLE_SECONDS)
    shutil.copyfile(database, target)
    with suppress(FileNotFoundError):
        shutil.copyfile(get_sidecar_path(database, "wal"), get_sidecar_path(target, "wal"))
    if get_file_state(database) != state:
        raise DatabaseBusyError(f"{database} changed while it was being copied.")
    return state
