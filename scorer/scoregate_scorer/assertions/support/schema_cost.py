"""Estimates the cost of validating against a JSON Schema, from the schema alone."""

import re
from math import inf
from typing import Any

_PATTERN_COST = 100
_MAX_PATTERN_CHARS = 1000
_BACKTRACKING_SYNTAX = re.compile(r"\(\?<?[=!>]|\\[1-9k]")  # lookarounds and backreferences
_REPEAT_COUNT = re.compile(r"([)}]?)\{(?:\d*,)?(\d{1,9}),?\}")
_UNBOUNDED_KEYWORDS = frozenset(
    ["$dynamicRef", "$recursiveRef", "unevaluatedItems", "unevaluatedProperties"]
)


def estimate_schema_cost(root: Any) -> float:
    """Return the number of nodes with every `$ref` expanded, or infinity if there is no bound.

    Validation visits each part of a value at most this often. A short schema can cost exponential
    time, through recursion or through references that each use the next one twice.
    """
    return _CostEstimator(root).estimate_node(root)


class _CostEstimator:
    def __init__(self, root: Any) -> None:
        self._root = root
        self._reference_costs: dict[str, float] = {}

    def estimate_node(self, node: Any) -> float:
        if isinstance(node, list):
            return sum(map(self.estimate_node, node))
        if not isinstance(node, dict):
            return 1.0
        if node is not self._root and isinstance(node.get("$id", node.get("id")), str):
            return inf  # it changes what a pointer refers to
        return 1.0 + sum(self._estimate_keyword(key, value) for key, value in node.items())

    def _estimate_keyword(self, keyword: str, value: Any) -> float:
        match keyword, value:
            case "$ref", str():
                return self._estimate_reference(value)
            case "pattern", str():
                return _estimate_pattern(value)
            case "patternProperties", dict():
                return sum(map(_estimate_pattern, value)) + self.estimate_node(value)
        return inf if keyword in _UNBOUNDED_KEYWORDS else self.estimate_node(value)

    def _estimate_reference(self, reference: str) -> float:
        if reference not in self._reference_costs:
            self._reference_costs[reference] = inf  # the result, if the target refers to itself
            if (target := _resolve_pointer(self._root, reference)) is not None:
                self._reference_costs[reference] = self.estimate_node(target)
        return self._reference_costs[reference]


def _estimate_pattern(pattern: str) -> float:
    """A counted repeat is compiled to that many copies, and a repeated group multiplies them."""
    if len(pattern) > _MAX_PATTERN_CHARS or _BACKTRACKING_SYNTAX.search(pattern):
        return inf
    copy_count = 1.0
    for group_end, count in _REPEAT_COUNT.findall(pattern):
        copy_count = copy_count * max(1, int(count)) if group_end else copy_count + int(count)
    return _PATTERN_COST + copy_count


def _resolve_pointer(root: Any, reference: str) -> Any:
    """Return None for any reference but a plain path through objects."""
    if not reference.startswith("#/") or "%" in reference or "~" in reference:
        return None
    for key in reference.split("/")[1:]:
        root = root.get(key) if isinstance(root, dict) else None
    return root
