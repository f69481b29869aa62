"""Reads single chunks of a Gemini stream, and ends one that was partly released."""

from scoregate_schemas.codec import Body
from scoregate_schemas.errors import UnreadableResponseError
from scoregate_schemas.providers.frames import TextDelta
from scoregate_schemas.providers.gemini.fields import get_field, list_spellings
from scoregate_schemas.providers.gemini.response import read_finish_reason, read_parts

# The others wait: a function call, media, and audio, which can run ahead of its transcript.
_RELEASED_PART_KEYS = list_spellings(
    *("text", "thought", "thoughtSignature"),
    *("executableCode", "codeExecutionResult", "toolCall", "toolResponse"),
)
_FINISH_MESSAGE = "The answer was stopped by the quality policy."


def read_text_deltas(event: Body) -> list[TextDelta] | None:
    if event.get("error") or not isinstance(candidates := event.get("candidates") or [], list):
        return None
    deltas = []
    for position, candidate in enumerate(candidates):
        try:
            parts = read_parts(candidate)
        except UnreadableResponseError:
            return None
        index = read_candidate_index(candidate, position)
        if not isinstance(index, int) or read_finish_reason(candidate):
            return None
        if _has_segments(candidate):
            return None
        for part in parts:
            if any(part[key] is not None for key in part.keys() - _RELEASED_PART_KEYS):
                return None
            if text := part.get("text"):
                is_answer = part.get("thought") is not True
                deltas.append(TextDelta(index, is_answer, text, is_answer))
    return deltas


def read_candidate_index(candidate: Body, position: int) -> object:
    """Gemini omits an index of 0. A list of several candidates with no index is in order."""
    return position if (index := candidate.get("index")) is None else index


def _has_segments(candidate: Body) -> bool:
    """A segment quotes the answer, possibly beyond the text that has been checked."""
    return bool(get_field(get_field(candidate, "groundingMetadata"), "groundingSupports"))


class GeminiStreamEnding:
    def add_frames(self, frames: bytes) -> None:
        """No chunk refers to an earlier one."""

    def build_events(self, fallback_response: Body) -> list[Body]:
        candidates = []
        for candidate in fallback_response["candidates"]:
            [part] = candidate["content"]["parts"]
            content = {"role": "model", "parts": [{"text": f"\n\n{part['text']}"}]}
            ending = {"finishReason": "SAFETY", "finishMessage": _FINISH_MESSAGE}
            candidates.append(candidate | {"content": content} | ending)
        return [fallback_response | {"candidates": candidates}]
