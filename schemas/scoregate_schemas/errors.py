"""Exceptions. The command line prints a `ScoregateError` or `InputError` without a traceback."""


class ScoregateError(Exception):
    """An external dependency failed, such as a broker, a database or a port."""


class InputError(ScoregateError, ValueError):
    """An option, a policy, a file or a record is invalid."""


class UnreadableResponseError(Exception):
    """A response has a value other than text where the answer belongs."""


class MaskError(Exception):
    """A value cannot be masked, so the answer is blocked. The message never quotes it."""


class BrokenStreamError(Exception):
    """A stream is incomplete or malformed. The message completes "the stream ..."."""


class ProviderError(Exception):
    """A failure that the provider reported inside a response or stream with HTTP status 200.

    `message` is for the caller only. It can quote the prompt, so `str(error)` leaves it out.
    """

    def __init__(self, status: int, code: str | int, message: str = "") -> None:
        super().__init__(f"the provider reported an error (status={status})")
        self.status = status
        self.code = code
        self.message = message or f"The provider failed to generate a response ({code})."
