from scoregate_schemas.errors import ScoregateError


class TransientStoreError(ScoregateError):
    """The database or the archive is unavailable, locked or full, so a retry may succeed."""
