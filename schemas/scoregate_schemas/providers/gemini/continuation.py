"""Follows an answer that Gemini spreads over several responses with a `continuationToken`.

The caller gets the whole answer and no token, so one decision covers every piece.
"""

from contextlib import suppress

from scoregate_schemas.codec import Body, decode_json, encode_body, filter_objects
from scoregate_schemas.errors import InputError, UnreadableResponseError
from scoregate_schemas.providers.frames import decode_frame, replace_frame_data, split_frames
from scoregate_schemas.providers.gemini.errors import read_error
from scoregate_schemas.providers.gemini.fields import get_field, pop_field
from scoregate_schemas.providers.gemini.merging import add_usage, merge_responses
from scoregate_schemas.providers.gemini.response import (
    CONTINUATION,
    is_prompt_blocked,
    read_finish_reason,
)

TOKEN_KEY = "continuationToken"

_TOKEN_MARKER = b'"continuationToken"'


class GeminiContinuation:
    """As in the SDK, only the first candidate's token is followed."""

    def __init__(self, request_json: bytes) -> None:
        self._request_json = request_json
        self._response: Body | None = None
        self._sent_token: object = None
        self._token: object = None  # the latest one of the current piece, until it is finished
        self._has_seen_token = False
        self._earlier_usage: Body = {}  # of a stream's earlier pieces
        self._usage: Body = {}

    @property
    def may_add_choices(self) -> bool:
        if b"andidate" not in self._request_json:
            return False
        config = get_field(decode_json(self._request_json), "generationConfig")
        return get_field(config, "candidateCount") not in (None, 1)

    def add_body(self, content: bytes) -> bytes:
        if self._response is None and _TOKEN_MARKER not in content:
            return content
        if not isinstance(response := decode_json(content), dict):
            raise InputError("it is not a JSON object")
        if error := read_error(response):
            raise error
        if not self._take_token(response) and self._response is None:
            return content
        if self._response is None:
            self._response = response
        else:
            try:
                merge_responses(self._response, response)
            except UnreadableResponseError, RecursionError:
                raise InputError("a piece of the answer is unreadable") from None
        return b"" if self._can_continue else encode_body(self._response)

    def filter_frames(self, frames: bytes) -> bytes:
        if not self._has_seen_token and _TOKEN_MARKER not in frames:
            return frames
        return b"".join(map(self._filter_frame, split_frames(frames)))

    def build_next_request(self) -> bytes | None:
        if not self._can_continue:
            return None
        self._sent_token, self._token, self._earlier_usage = self._token, None, self._usage
        return encode_body(decode_json(self._request_json) | {TOKEN_KEY: self._sent_token})

    @property
    def _can_continue(self) -> bool:
        """The same token again would only repeat the piece."""
        return self._token not in (None, self._sent_token)

    def _filter_frame(self, frame: bytes) -> bytes:
        with suppress(InputError):  # the assembler reports an unreadable frame
            event = decode_frame(frame)
            is_changed = self._take_token(event)
            if "usageMetadata" in event:
                self._usage = add_usage(self._earlier_usage, event["usageMetadata"])
                event["usageMetadata"] = self._usage
                is_changed |= bool(self._earlier_usage)
            if is_changed:
                return replace_frame_data(frame, event)
        return frame

    def _take_token(self, response: Body) -> bool:
        """Remove what would make a client continue by itself. Return whether there was any."""
        is_changed = False
        if is_prompt_blocked(response) or response.get("error"):
            self._token = None
        for position, candidate in enumerate(filter_objects(response.get("candidates"))):
            if token := candidate.pop(TOKEN_KEY, None):
                self._has_seen_token = is_changed = True
            if position or candidate.get("index"):
                continue
            reason = read_finish_reason(candidate)
            self._token = (token or self._token) if reason in (None, CONTINUATION) else None
            if reason and self._can_continue:
                pop_field(candidate, "finishReason")
                pop_field(candidate, "finishMessage")
                is_changed = True
        return is_changed
