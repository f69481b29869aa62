"""The errors of a remote call. No message holds a URL, a key or the text of a response."""

from scoregate_scorer.errors import RemoteError


class CallError(RemoteError):
    """A request got no successful response.

    `is_permanent` is true if the same request would fail again. `status` is the HTTP status, and
    `code` is the endpoint's own error code.
    """

    def __init__(
        self,
        message: str,
        *,
        is_permanent: bool = False,
        status: int | None = None,
        code: str | None = None,
    ) -> None:
        super().__init__(message)
        self.is_permanent = is_permanent
        self.status = status
        self.code = code


class InvalidResponseError(Exception):
    """A successful response has unusable content. The message completes "the grader ..."."""
