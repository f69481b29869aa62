"""Tool calls"""

from collections.abc import Iterator
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, Self

import orjson
from pydantic import Field, model_validator

from scoregate_schemas.codec import Body
from scoregate_schemas.exchange import ToolCall
from scoregate_schemas.providers.openai_chat.examples import (
    build_tool_call_choice,
    build_tool_request,
)
from scoregate_scorer.answer import Answer
from scoregate_scorer.assertions.base import (
    AssertionSettings,
    Check,
    Example,
    Score,
    ScoreFunction,
)
from scoregate_scorer.assertions.support.event_cache import compute_once
from scoregate_scorer.assertions.support.fields import NonEmptyList, Phrase
from scoregate_scorer.assertions.support.json_parsing import parse_json
from scoregate_scorer.assertions.support.json_schema import (
    SchemaCheck,
    SchemaValidator,
    get_validator,
)
from scoregate_scorer.assertions.support.limits import MAX_SPANS, LoopGuard
from scoregate_scorer.assertions.support.overlap import compute_f_score
from scoregate_scorer.assertions.support.schema_dialects import compile_schema
from scoregate_scorer.config_model import ConfigModel, Json

if TYPE_CHECKING:
    from jsonschema_rs import Validator

_EXAMPLE_REQUEST = build_tool_request("track", {"required": ["id"]})


def _parse_arguments(call: ToolCall) -> Body | None:
    """Some providers send an empty string for a function without parameters."""
    try:
        arguments = parse_json(call.arguments or "{}")
    except orjson.JSONDecodeError:
        return None
    return arguments if isinstance(arguments, dict) else None


def _iterate_calls(answer: Answer) -> Iterator[ToolCall]:
    guard = LoopGuard()
    for call in answer.choice.tool_calls:
        yield call
        guard.enforce_limits()


class ToolCallCheck(SchemaCheck):
    """The base of checks that validate tool calls."""

    reads_text = False

    function_name: Phrase | None = Field(None, description="The function that must be called.")
    allow_partial: bool = Field(False, description="Required arguments may be missing.")

    def find_problem(self, call: ToolCall, answer: Answer) -> Body | None:
        """Return why `call` is invalid under the options of this check, or None."""
        if self.function_name not in (None, call.name):
            return {"problem": "function_name"}
        return self.find_schema_problem(call, answer, self._policy_validator)

    def find_schema_problem(
        self, call: ToolCall, answer: Answer, validator: SchemaValidator | None = None
    ) -> Body | None:
        """Return why `call` is malformed, or None. `validator` replaces the tool's own schema."""
        if not call.name:
            return {"problem": "function_name"}
        schemas = answer.exchange.tool_schemas
        if call.kind in ("function", "custom") and schemas and call.qualified_name not in schemas:
            return {"problem": "not_offered"}
        if call.kind != "function" and validator is None:
            return None  # its input is free text, or the provider validates it
        if (arguments := _parse_arguments(call)) is None:
            return {"problem": "syntax"}
        is_policy_schema = validator is not None  # a path in the request's would quote the prompt
        validator = validator or compute_once(
            answer,
            (ToolCallCheck, call.qualified_name, self.allow_partial),
            lambda: self._build_validator(schemas.get(call.qualified_name)),
        )
        return validator.find_violation(arguments, call.arguments or "{}", explain=is_policy_schema)

    @cached_property
    def _policy_validator(self) -> SchemaValidator | None:
        return None if self.json_schema is None else self._build_validator(self.json_schema)

    def _build_validator(self, schema: Any) -> SchemaValidator:
        if self.allow_partial and isinstance(schema, dict):
            schema = {keyword: value for keyword, value in schema.items() if keyword != "required"}
        return get_validator(orjson.dumps(schema or {}) if schema is not False else b"false")


def _build_details(problems: list[Body | None]) -> Body:
    invalid = [{"index": index, **problem} for index, problem in enumerate(problems) if problem]
    return {"calls": len(problems), "invalid": invalid[:MAX_SPANS]}


class ValidToolCalls(ToolCallCheck):
    """Passes if the response has at least one tool call and every call is valid.

    A valid call names a tool that the request offers, if the request lists any. Its arguments are a
    JSON object that is valid under `schema`, or else under the tool's own parameters. With
    `function_name`, a call to any other function is invalid.
    """

    type_names = ("is-valid-openai-tools-call",)
    example = Example(
        {},
        build_tool_call_choice("track", '{"id": 7}'),
        build_tool_call_choice("track"),
        _EXAMPLE_REQUEST,
    )

    def score_answer(self, answer: Answer) -> Score:
        problems = [self.find_problem(call, answer) for call in _iterate_calls(answer)]
        return float(bool(problems) and not any(problems)), _build_details(problems)


class ValidFunctionCall(ToolCallCheck):
    """Passes if at least one function call is valid and no call is malformed.

    Validity is defined as for `is-valid-openai-tools-call`. With `function_name`, other functions
    may be called too, and their calls are validated against the request's own schemas. With `not-`,
    one valid call is a failure, whatever the other calls are.
    """

    type_names = ("is-valid-function-call", "is-valid-openai-function-call")
    example = Example(
        {"function_name": "track"},
        build_tool_call_choice("track"),
        build_tool_call_choice("track", '{"id":'),
    )

    def bind_settings(self, settings: AssertionSettings) -> ScoreFunction:
        return partial(self.score_answer, is_negated=settings.is_negated)

    def score_answer(self, answer: Answer, is_negated: bool = False) -> Score:
        problems: list[Body | None] = []
        has_valid_call = False
        for call in _iterate_calls(answer):
            if self.function_name in (None, call.name):
                problem = self.find_problem(call, answer)
                has_valid_call |= call.kind == "function" and not problem
            else:
                problem = self.find_schema_problem(call, answer)
            problems.append(problem)
        if self.function_name and not has_valid_call:
            problems = [problem or {"problem": "function_name"} for problem in problems]
        return float(has_valid_call and (is_negated or not any(problems))), _build_details(problems)


class ExpectedToolCall(ConfigModel):
    name: Phrase
    arguments: Json = None

    @model_validator(mode="before")
    @classmethod
    def _wrap_name(cls, value: Any) -> Any:
        return {"name": value} if isinstance(value, str) else value

    @cached_property
    def arguments_validator(self) -> Validator:
        """Tests JSON equality, in which 1 equals 1.0 but not true, and key order is irrelevant."""
        value = self.arguments
        return compile_schema({"const": orjson.loads(value) if isinstance(value, str) else value})

    @model_validator(mode="after")
    def _validate_arguments(self) -> Self:
        if self.arguments is not None:
            _ = self.arguments_validator
        return self


class ToolCallF1(Check):
    """Scores the F1 of the response's tool calls against `expected_tools`, in any order.

    Repeated calls to one tool count once.
    """

    type_names = ("tool-call-f1",)
    flat_option = "expected_tools"
    reads_text = False
    example = Example(
        {"expected_tools": ["track"]},
        build_tool_call_choice("track"),
        build_tool_call_choice("refund"),
    )

    expected_tools: NonEmptyList[ExpectedToolCall] = Field(
        description="A list of names, or of `{name, arguments}` objects."
    )
    match_arguments: bool = Field(False, description="Any `arguments` given must be equal too.")

    def score_answer(self, answer: Answer) -> Score:
        expected_calls = list(enumerate(self.expected_tools))
        matched_indices: set[int] = set()
        unexpected_calls = set()
        for call in _iterate_calls(answer):
            indices = {index for index, tool in expected_calls if self._is_match(call, tool)}
            matched_indices |= indices
            if not indices:
                unexpected_calls.add((call.name, self.match_arguments and call.arguments))
        match_count = len(matched_indices)
        precision = match_count / (match_count + len(unexpected_calls) or 1)
        missing = [tool.name for index, tool in expected_calls if index not in matched_indices]
        details = {"missing": missing, "unexpected": len(unexpected_calls)}
        return compute_f_score(precision, match_count / len(expected_calls)), details

    def _is_match(self, call: ToolCall, expected: ExpectedToolCall) -> bool:
        if call.name != expected.name or not self.match_arguments or expected.arguments is None:
            return call.name == expected.name
        return expected.arguments_validator.is_valid(_parse_arguments(call))

    def list_warnings(self, settings: AssertionSettings) -> list[str]:
        if self.match_arguments == any(tool.arguments is not None for tool in self.expected_tools):
            return []
        return [
            "arguments are compared only if expected_tools gives them and match_arguments is on"
        ]


CHECKS = (ValidToolCalls, ValidFunctionCall, ToolCallF1)
