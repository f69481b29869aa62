"""Your own function"""

import inspect
from functools import cache, partial
from pkgutil import resolve_name

from pydantic import Field, field_validator

from scoregate_schemas.codec import Body
from scoregate_scorer.answer import Answer
from scoregate_scorer.assertions.base import (
    AssertionSettings,
    Check,
    Example,
    Score,
    ScoreFunction,
)
from scoregate_scorer.assertions.support.limits import require_blocking
from scoregate_scorer.assertions.support.user_function import create_handler
from scoregate_scorer.config_model import Json
from scoregate_scorer.errors import CheckError
from scoregate_scorer.isolation import ChildExitedError, ProcessPool

_USAGE = "name a function as module:name, in a module that is installed or on PYTHONPATH"
_MAX_PROCESSES = 2  # for each function


@cache
def _get_pool(function_name: str, max_memory_mib: int) -> ProcessPool[Score | CheckError]:
    """Policies share pools, so that a reload does not start new processes."""
    return ProcessPool(create_handler, function_name, max_memory_mib, max_processes=_MAX_PROCESSES)


class PythonFunction(Check):
    """Calls `function(text, context)`, which returns a bool, a score from 0 to 1, or a dict.

    `context` contains `prompt` (the question), `documents`, `tool_calls`, `request`, `response` and
    `config`. A returned dict contains `pass`, `score` or both. `pass: false` always fails. With
    `pass: true` and a `threshold` below 1, `score` must also reach the threshold.

    The function runs in a child process, which imports its module once and is then reused. Load
    models and other slow resources at import, which neither limit covers. If the function raises
    an exception, exits, or exceeds a limit, the assertion is an error. Only the type of an
    exception is recorded. Put work that waits for the network behind a `webhook`.

    The example's module is `def is_calm(text, context): return "!" not in text`.
    """

    type_names = ("python",)
    reads_context = True
    flat_option = "function"
    may_block = True
    example = Example({"function": "house_rules:is_calm"}, "It has left.", "It has left!")

    function: str = Field(description="`module:name`, in a module that Python can import.")
    config: Json = Field(None, description="Passed to the function unchanged.")
    timeout_ms: int = Field(2000, ge=1, le=600_000, description="The time limit for one call.")
    max_memory_mib: int = Field(
        200, ge=1, le=2**20, description="How much the process may grow after import, on Linux."
    )

    @field_validator("function")
    @classmethod
    def _validate_function(cls, name: str) -> str:
        module, _, attribute = name.partition(":")
        if not all(map(str.isidentifier, f"{module}.{attribute}".split("."))):
            raise ValueError(f"code in a policy is never run: {_USAGE}")
        if module == "__main__":
            raise ValueError(f"a child process cannot import __main__: {_USAGE}")
        try:
            function = resolve_name(name)
            inspect.signature(function).bind("text", "context")
        except (Exception, SystemExit) as error:
            cause = f"{type(error).__name__}: {error}"
            raise ValueError(f"cannot be called with (text, context) ({cause}): {_USAGE}") from None
        if inspect.iscoroutinefunction(function):
            raise ValueError("must not be async: put work that waits behind a webhook")
        return name

    def bind_settings(self, settings: AssertionSettings) -> ScoreFunction:
        return partial(self.score_answer, threshold=settings.threshold)

    def score_answer(self, answer: Answer, threshold: float = 1.0) -> Score:
        require_blocking()
        # After a timeout or a crash, the event's other choices do not wait for another one.
        failure_key = (PythonFunction, id(self))
        result = answer.context.cache.get(failure_key)
        if result is None:
            try:
                result = _get_pool(self.function, self.max_memory_mib).call(
                    answer.raw,
                    self._build_context(answer),
                    threshold,
                    timeout_seconds=self.timeout_ms / 1000,
                )
            except TimeoutError:
                result = CheckError(f"the function took too long (timeout_ms={self.timeout_ms})")
                answer.context.cache[failure_key] = result
            except ChildExitedError as error:
                result = CheckError(f"the function's process exited with code {error.exit_code}")
                answer.context.cache[failure_key] = result
        if isinstance(result, CheckError):
            raise result
        return result

    def _build_context(self, answer: Answer) -> Body:
        calls = answer.choice.tool_calls
        return {
            "prompt": answer.question,
            "documents": [document.text for document in answer.documents],
            "tool_calls": [{"name": call.name, "arguments": call.arguments} for call in calls],
            "request": answer.exchange.request,
            "response": answer.exchange.response,
            "config": self.config or {},
        }


CHECKS = (PythonFunction,)
