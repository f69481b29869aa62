"""Raises the process's limit on open files."""

import resource
from contextlib import suppress

_MACOS_MAX_OPEN_FILES = 10_240  # macOS reports no hard limit, but rejects a higher soft limit


def raise_open_file_limit() -> None:
    """Each request holds sockets, and many systems set a soft limit of 1,024 files or fewer."""
    soft_limit, hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)
    new_limit = _MACOS_MAX_OPEN_FILES if hard_limit == resource.RLIM_INFINITY else hard_limit
    if soft_limit != resource.RLIM_INFINITY and soft_limit < new_limit:
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (new_limit, hard_limit))
