"""Matches each tool result of a conversation with the call that produced it."""

from collections import defaultdict, deque
from collections.abc import Iterable
from typing import Any

from scoregate_schemas.exchange import ToolCall


class ToolCallIndex:
    """The calls read so far, by id. An id that is not a string counts as the empty id.

    Some servers reuse an id in each turn, or give parallel calls the same one. A later group of
    calls therefore replaces an earlier one, and within a group the results match in order.
    """

    def __init__(self) -> None:
        self._calls_by_id: dict[str, deque[ToolCall]] = {}

    def add_group(self, calls: Iterable[tuple[Any, ToolCall]]) -> None:
        """Add the `(call_id, call)` pairs of one model turn."""
        group = defaultdict[str, deque[ToolCall]](deque)
        for call_id, call in calls:
            group[_normalize_id(call_id)].append(call)
        self._calls_by_id |= group

    def match_result(self, call_id: Any) -> ToolCall | None:
        """Return the call for the next result with `call_id`. A call may have several results."""
        if calls := self._calls_by_id.get(_normalize_id(call_id)):
            return calls.popleft() if len(calls) > 1 else calls[0]
        return None


def _normalize_id(call_id: Any) -> str:
    return call_id if isinstance(call_id, str) else ""
