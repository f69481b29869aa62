"""The names that providers give to the reasons for which generation ends."""

_SYNONYMS = {
    "stop": "stop end_turn stop_sequence eos eos_token",
    "length": "length max_tokens max_output_tokens model_length model_context_window_exceeded",
    "tool_calls": "tool_calls tool_call tool_use function_call",
    "content_filter": "content_filter content_filtered safety refusal",
}
_STANDARD_NAMES = {
    synonym: reason for reason, synonyms in _SYNONYMS.items() for synonym in synonyms.split()
}
FINISH_REASONS = tuple(_SYNONYMS)


def normalize_finish_reason(reason: str | None) -> str:
    """Return one of `FINISH_REASONS`, or else `reason` case-folded. None gives an empty string."""
    name = (reason or "").casefold()
    return _STANDARD_NAMES.get(name, name)
