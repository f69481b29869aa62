"""The interface for an API that can spread one answer over several responses."""

from typing import Protocol


class Continuation(Protocol):
    """Joins the pieces of one answer. What it returns gives a caller no means to continue."""

    @property
    def may_add_choices(self) -> bool:
        """Whether a stream can have further choices after all of its earlier ones have finished."""

    def add_body(self, content: bytes) -> bytes:
        """Add one piece. The result for the last piece is the whole response.

        Raises `InputError` or `ProviderError`.
        """

    def filter_frames(self, frames: bytes) -> bytes:
        """Return whole frames of one piece, as frames of one stream that has all pieces."""

    def build_next_request(self) -> bytes | None:
        """Call it at the end of each piece. It returns None if there is no further piece."""
