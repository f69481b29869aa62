"""Calls the function of a `python` assertion. This code runs in a child process."""

from collections.abc import Callable, Mapping
from functools import partial
from pkgutil import resolve_name
from typing import Any

from scoregate_schemas.codec import Body
from scoregate_scorer.assertions.base import Score, combine_pass_and_score
from scoregate_scorer.errors import CheckError
from scoregate_scorer.isolation import limit_memory_growth

type UserFunction = Callable[[str, Body], Any]


def create_handler(function_name: str, max_memory_mib: int) -> Callable[..., Score | CheckError]:
    function = resolve_name(function_name)
    limit_memory_growth(max_memory_mib)
    return partial(_call_function, function)


def _call_function(
    function: UserFunction, text: str, context: Body, threshold: float
) -> Score | CheckError:
    try:
        return _convert_result(function(text, context), threshold)
    except _InvalidResultError as error:
        return CheckError(str(error))
    except BaseException as error:  # its message could quote the answer
        return CheckError(f"the function raised {type(error).__name__}")


class _InvalidResultError(Exception):
    """The function returned a value that is not a score."""


def _convert_result(result: Any, threshold: float) -> Score:
    if not isinstance(result, Mapping):
        return _convert_score(result), {}
    if "pass" not in result:
        return _convert_score(result.get("score")), {}
    if result["pass"] not in (True, False):
        raise _InvalidResultError("the function's pass is neither true nor false")
    reported_score = None if result.get("score") is None else _convert_score(result["score"])
    score = combine_pass_and_score(bool(result["pass"]), reported_score, threshold)
    return score, {"reported_score": reported_score}


def _convert_score(value: Any) -> float:
    """NumPy's numbers and bools are accepted, but strings are not."""
    if hasattr(value, "__float__") and 0 <= float(value) <= 1:
        return float(value)
    raise _InvalidResultError("the function returned no bool, score from 0 to 1, or {pass, score}")
