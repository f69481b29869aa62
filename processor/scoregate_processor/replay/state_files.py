"""The files in which interrupted replays keep their results."""

import time
from contextlib import suppress
from hashlib import sha256
from pathlib import Path

from platformdirs import user_state_path

from scoregate_schemas.errors import ScoregateError

_MAX_IDLE_SECONDS = 7 * 86_400


def create_state_file(name: str) -> Path:
    """Return the file for `name`, creating it if needed, and delete other files that expired."""
    directory = user_state_path("scoregate") / "replays"
    path = directory / f"{sha256(name.encode()).hexdigest()[:24]}.db"
    try:
        directory.mkdir(0o700, parents=True, exist_ok=True)
        for other_path in directory.glob("*.db"):
            if other_path != path:
                _delete_if_expired(other_path)
        path.touch(0o600)
    except OSError as error:
        raise ScoregateError(
            f"cannot store results in {directory}: {error.strerror}; "
            "set XDG_STATE_HOME to a writable directory"
        ) from None
    return path


def delete_state_file(path: Path) -> None:
    for file in (path, path.with_suffix(".db-wal")):
        file.unlink(missing_ok=True)


def _delete_if_expired(path: Path) -> None:
    with suppress(FileNotFoundError, ValueError):  # another replay has just deleted it
        modified_at = max(file.stat().st_mtime for file in path.parent.glob(f"{path.name}*"))
        if modified_at < time.time() - _MAX_IDLE_SECONDS:
            delete_state_file(path)
