"""Searches for regular expressions within a time limit."""

import re
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from itertools import islice
from typing import TYPE_CHECKING, Annotated

from pydantic import AfterValidator, Field

from scoregate_scorer.assertions.support.delegation import delegate_call
from scoregate_scorer.assertions.support.fields import Phrase
from scoregate_scorer.assertions.support.limits import (
    MAX_MASK_COUNT,
    LoopGuard,
    build_timeout_error,
)

if TYPE_CHECKING:
    from regex import Pattern

_TASK_NAME = "the pattern search"
# `regex` reads the clock once in 256 steps, and one step may cross the whole text. Its timeout is
# therefore reliable only on a short text.
_MAX_INLINE_CHARS = 50_000
_INLINE_TIMEOUT_SECONDS = 0.01
_INLINE_ATTEMPTS = 2  # one stall of a busy machine should not start a child process
_BASE_TIMEOUT_SECONDS = 0.25
_TIMEOUT_SECONDS_PER_CHAR = 1e-7
_KILL_DELAY_SECONDS = 0.1


@cache
def compile_pattern(pattern: str, ignore_case: bool = False) -> Pattern[str]:
    import regex

    try:
        return regex.compile(pattern, regex.IGNORECASE | regex.FULLCASE if ignore_case else 0)
    except (regex.error, RecursionError) as error:
        raise ValueError(f"is not a valid pattern: {error}") from None


def search_pattern(pattern: Pattern[str], text: str) -> list[int] | None:
    """Return the span of the first match. A long or slow search runs in a child process."""
    for _ in range(_INLINE_ATTEMPTS if len(text) <= _MAX_INLINE_CHARS else 0):
        try:
            # Positional arguments, and keeping the GIL, halve the cost of a short search.
            match = pattern.search(text, None, None, False, False, _INLINE_TIMEOUT_SECONDS)
        except TimeoutError:
            continue
        return [*match.span()] if match else None
    return next(iter(_delegate_search(pattern, text, 1)), None)


def list_pattern_spans(pattern: Pattern[str], text: str) -> list[list[int]]:
    """Like `search_pattern` for all matches, up to one more than can be masked."""
    if len(text) <= _MAX_INLINE_CHARS:
        with suppress(TimeoutError):
            return _list_spans(pattern, text, MAX_MASK_COUNT + 1, _INLINE_TIMEOUT_SECONDS)
    return _delegate_search(pattern, text, MAX_MASK_COUNT + 1)


def _delegate_search(pattern: Pattern[str], text: str, max_count: int) -> list[list[int]]:
    timeout_seconds = _BASE_TIMEOUT_SECONDS + len(text) * _TIMEOUT_SECONDS_PER_CHAR
    arguments = pattern, text, max_count, timeout_seconds
    return delegate_call(
        _TASK_NAME, timeout_seconds + _KILL_DELAY_SECONDS, _search_in_child, *arguments
    )


def _search_in_child(
    pattern: Pattern[str], text: str, max_count: int, timeout_seconds: float
) -> list[list[int]]:
    with suppress(TimeoutError):
        return _list_spans(pattern, text, max_count, timeout_seconds)
    raise build_timeout_error(_TASK_NAME, timeout_seconds)


def _list_spans(
    pattern: Pattern[str], text: str, max_count: int, timeout_seconds: float
) -> list[list[int]]:
    matches = pattern.finditer(text, timeout=timeout_seconds)
    return [[*match.span()] for match in islice(matches, max_count)]


def _compile_name_pattern(pattern: str) -> Pattern[str]:
    """Accept a wildcard, such as promptfoo's `*llm*`, or a regular expression, such as `^llm`."""
    if re.fullmatch(r"[\w *.:/-]+", pattern) and re.search(r"(?<!\.)\*", pattern):
        return compile_pattern(f"^{'.*'.join(map(re.escape, pattern.split('*')))}$")
    return compile_pattern(pattern)


def filter_names(pattern: str | None, names: Iterable[str]) -> set[str]:
    """Return the distinct names that match a `NamePattern`."""
    if pattern is None:
        return set(names)
    compiled_pattern, guard = _compile_name_pattern(pattern), LoopGuard()
    matching_names = set()
    for name in set(names):
        guard.enforce_limits()
        if search_pattern(compiled_pattern, name):
            matching_names.add(name)
    return matching_names


Regex = Annotated[Phrase, AfterValidator(lambda pattern: compile_pattern(pattern).pattern)]
NamePattern = Annotated[
    Annotated[Phrase, AfterValidator(lambda name: _compile_name_pattern(name) and name)] | None,
    Field(description="Selects names by a regular expression, or by a wildcard such as `db*`."),
]
