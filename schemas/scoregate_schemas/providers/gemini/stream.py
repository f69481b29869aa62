"""Assembles a Gemini stream, in which each chunk is a response with the new parts."""

from collections import defaultdict
from typing import Any

from scoregate_schemas.codec import Body
from scoregate_schemas.errors import UnreadableResponseError
from scoregate_schemas.providers.gemini.errors import parse_google_error
from scoregate_schemas.providers.gemini.fields import get_field, list_spellings, pop_field
from scoregate_schemas.providers.gemini.incremental import read_candidate_index
from scoregate_schemas.providers.gemini.merging import merge_fields
from scoregate_schemas.providers.gemini.partial_args import FunctionCallAssembler
from scoregate_schemas.providers.gemini.response import (
    CONTINUATION,
    LOGPROBS_KEY,
    MAX_CANDIDATE_COUNT,
    SCHEMA,
    compact_logprobs,
    is_prompt_blocked,
    read_finish_reason,
    read_parts,
)
from scoregate_schemas.providers.provider_errors import find_error
from scoregate_schemas.providers.stream_assembler import StreamAssembler

# Each chunk adds whole items to the lists in these fields of a candidate.
_CUMULATIVE_KEYS = list_spellings("groundingMetadata", "citationMetadata", "urlContextMetadata")


class GeminiStreamAssembler(StreamAssembler):
    """A stream has no end marker. It is complete when each candidate has a finish reason."""

    def __init__(self) -> None:
        super().__init__(SCHEMA)
        self._envelope: Body = {}
        self._candidates: dict[int, _CandidateAssembler] = defaultdict(_CandidateAssembler)

    def _add_event(self, event: Body, name: bytes) -> None:
        if name == b"error" or find_error(event):
            raise parse_google_error(event.get("error"))
        if not isinstance(candidates := event.pop("candidates", None) or [], list):
            raise UnreadableResponseError
        for position, candidate in enumerate(candidates):
            self._add_candidate(candidate, position)
        changed_fields = {k: v for k, v in event.items() if v and v != self._envelope.get(k)}
        if changed_fields:
            SCHEMA.visit_envelope(changed_fields, self._collect_value)
            self._envelope |= changed_fields
        reasons = {candidate.finish_reason for candidate in self._candidates.values()}
        self.is_complete = bool(reasons) and reasons.isdisjoint((None, CONTINUATION))

    def _parse_field(self, line: bytes) -> None:
        """Gemini reports a failure as bare JSON, on several lines."""
        if line.startswith(b"{") or (self._data_lines and self._event_name == b"error"):
            self._event_name = b"error"
            self._data_lines.append(line)
        else:
            super()._parse_field(line)

    def _is_fragment(self, event: Body, text: str) -> bool:
        match event:
            case {"candidates": [{"content": {"parts": [{"text": value} as part]}} as candidate]}:
                return (
                    value == text
                    and part.keys() <= {"text", "thought"}
                    and candidate.keys() <= {"content", "index", "safetyRatings"}
                    and SCHEMA.list_response_strings(event) == [text]
                )
        return False

    def _add_done_marker(self) -> None:
        """Only proxies send it, and it does not show that the answer is whole."""

    def _has_complete_response(self) -> bool:
        if not self._candidates:
            return is_prompt_blocked(self._envelope)
        return all(candidate.finish_reason for candidate in self._candidates.values())

    def _list_joined_strings(self) -> list[str]:
        calls = [call for candidate in self._candidates.values() for call in candidate.calls]
        return [text for call in calls for text in call.list_strings()]

    def _build_response(self) -> Body:
        candidates = [c.build_candidate(index) for index, c in sorted(self._candidates.items())]
        return self._envelope | {"candidates": candidates}

    def _add_candidate(self, fields: Any, position: int) -> None:
        parts = read_parts(fields)
        if not isinstance(index := read_candidate_index(fields, position), int):
            raise UnreadableResponseError
        candidate = self._candidates[index]
        if len(self._candidates) > MAX_CANDIDATE_COUNT:
            raise UnreadableResponseError
        for part in parts:
            self._add_part(candidate, part)
        content = fields.pop("content", None) or {}
        content.pop("parts", None)
        fields.pop("index", None)
        if content and content != {"role": "model"}:
            SCHEMA.visit_output(content, self._collect_value, (index, "content"))
        if fields:
            self._add_candidate_fields(candidate, index, fields)

    def _add_part(self, candidate: _CandidateAssembler, part: Body) -> None:
        is_thought = part.get("thought") is True and part.pop("thought")
        if text := part.pop("text", None):
            self._count_retained(text)
            candidate.add_text(text, is_thought)
        if part:
            [part] = SCHEMA.redact({"candidates": [part]})["candidates"]
            if part := {key: value for key, value in part.items() if value is not None}:
                self._count_retained(part)
                self._collect_strings(candidate.add_part(part))

    def _add_candidate_fields(
        self, candidate: _CandidateAssembler, index: int, fields: Body
    ) -> None:
        candidate.finish_reason = read_finish_reason(fields) or candidate.finish_reason
        cumulative_fields = {k: fields.pop(k) for k in _CUMULATIVE_KEYS.intersection(fields)}
        if cumulative_fields:
            self._collect_strings(SCHEMA.list_strings(cumulative_fields))
        if logprobs := pop_field(fields, LOGPROBS_KEY):
            cumulative_fields[LOGPROBS_KEY] = compact_logprobs(logprobs)
        if cumulative_fields:
            self._count_retained(cumulative_fields)
            merge_fields(candidate.fields, cumulative_fields)
        SCHEMA.visit_output(fields, self._collect_value, index)
        candidate.fields |= {key: value for key, value in fields.items() if value}


class _CandidateAssembler:
    """Joins consecutive text parts, as a response that is not streamed does."""

    def __init__(self) -> None:
        self.fields: Body = {}
        self.finish_reason: str | None = None
        self.calls: list[FunctionCallAssembler] = []
        self._parts: list[Body | _TextRun | FunctionCallAssembler] = []
        self._is_call_open = False

    def add_text(self, text: str, is_thought: bool) -> None:
        run = self._parts[-1] if self._parts else None
        if not isinstance(run, _TextRun) or run.is_thought != is_thought:
            self._parts.append(run := _TextRun(is_thought))
        run.fragments.append(text)

    def add_part(self, part: Body) -> list[str]:
        """Return the strings of `part` that the candidate may not hold."""
        if not isinstance(call := get_field(part, "functionCall"), dict):
            self._parts.append(part)
            return []
        if not self._is_call_open or call.get("name") or call.get("args"):
            self.calls.append(FunctionCallAssembler(call))
            self._parts.append(self.calls[-1])
        self._is_call_open = self.calls[-1].add_chunk(call)
        return SCHEMA.list_strings(part)

    def build_candidate(self, index: int) -> Body:
        content = {"role": "model", "parts": list(map(_build_part, self._parts))}
        return self.fields | {"content": content, "index": index}


class _TextRun:
    def __init__(self, is_thought: bool) -> None:
        self.is_thought = is_thought
        self.fragments: list[str] = []


def _build_part(part: Body | _TextRun | FunctionCallAssembler) -> Body:
    if isinstance(part, _TextRun):
        return {"text": "".join(part.fragments)} | ({"thought": True} if part.is_thought else {})
    return part if isinstance(part, dict) else {"functionCall": part.build_call()}
