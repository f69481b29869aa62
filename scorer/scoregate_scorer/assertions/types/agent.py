"""Agent steps"""

from collections.abc import Sequence
from functools import partial
from itertools import chain
from typing import Any, Literal, NamedTuple

from pydantic import Field

from scoregate_schemas.codec import Body
from scoregate_schemas.providers.openai_chat.examples import (
    build_text_choice,
)
from scoregate_scorer.answer import Answer
from scoregate_scorer.assertions.base import (
    AssertionSettings,
    Check,
    Example,
    Score,
    ScoreFunction,
)
from scoregate_scorer.assertions.support.fields import CountCheck, NonEmptyList, Phrase, score_range
from scoregate_scorer.assertions.support.pattern_search import NamePattern, filter_names
from scoregate_scorer.errors import CheckError
from scoregate_scorer.text.words import iterate_ngrams

_TOOL_STEP_TYPES = ("tool", "tool_call", "tool_use", "function", "function_call")
_MAX_TRAJECTORY_STEPS = 100_000


class AgentStep(NamedTuple):
    type: str
    name: str


def _normalize_step_type(step_type: str) -> str:
    return "tool" if step_type.casefold() in _TOOL_STEP_TYPES else step_type.casefold()


def _parse_step(step: Any) -> AgentStep:
    if isinstance(step, str):
        return AgentStep("tool", step)
    if not isinstance(step, dict):
        raise CheckError("a step of verdictan.trajectory is neither a name nor an object")
    tool = step.get("tool") or step.get("tool_name") or step.get("function")
    name = (tool.get("name") if isinstance(tool, dict) else tool) or step.get("name")
    step_type = step.get("type") or step.get("step_type") or ("tool" if name else "")
    return AgentStep(_normalize_step_type(str(step_type)), str(name or ""))


def _build_example_choice(*tools: str) -> Body:
    steps = [{"type": "tool", "name": tool} for tool in tools]
    return build_text_choice("Done.", trajectory=steps)


class TrajectoryCheck(Check):
    """The base of checks that read the steps of an agent."""

    reads_text = False

    scope: Literal["turn", "conversation"] = Field(
        "turn", description="Whether tool calls before the last user message count."
    )

    def list_steps(self, answer: Answer) -> list[AgentStep]:
        trajectory = answer.exchange.get_extension_field("trajectory")
        if trajectory is None:
            turns = answer.exchange.tool_calls_by_turn
            calls = chain(*turns[-1 if self.scope == "turn" else 0 :], answer.choice.tool_calls)
            return [AgentStep("tool", call.name) for call in calls]
        if not isinstance(trajectory, list):
            raise CheckError("verdictan.trajectory is not a list")
        if len(trajectory) > _MAX_TRAJECTORY_STEPS:
            raise CheckError(f"verdictan.trajectory has more than {_MAX_TRAJECTORY_STEPS:,} steps")
        return list(map(_parse_step, trajectory))

    def list_tool_names(self, answer: Answer) -> list[str]:
        return [step.name for step in self.list_steps(answer) if step.type == "tool"]


class ToolUsed(TrajectoryCheck):
    """Scores the fraction of `tools` that the agent used.

    The steps come from `verdictan.trajectory`, which is a list of `{type, name}` objects or of tool
    names. If the request has no such list, the steps are the tool calls since the last user
    message, including those in this response. `scope: conversation` adds all earlier calls.

    `not-trajectory:tool-used` bans each of `tools`. To ban only their combination, set
    `match_all: true`.
    """

    type_names = ("trajectory:tool-used",)
    flat_option = "tools"
    example = Example(
        {"tools": ["track"]},
        _build_example_choice("log_in", "track"),
        _build_example_choice("log_in"),
    )

    tools: NonEmptyList[Phrase]
    match_all: bool | None = Field(
        None,
        description="If `false`, any one tool scores 1. The default is `true`, or with `not-`, "
        "`false`.",
    )

    def bind_settings(self, settings: AssertionSettings) -> ScoreFunction:
        return partial(self.score_answer, is_negated=settings.is_negated)

    def score_answer(self, answer: Answer, is_negated: bool = False) -> Score:
        used_tools = set(self.list_tool_names(answer))
        missing = [tool for tool in self.tools if tool not in used_tools]
        fraction = 1 - len(missing) / len(self.tools)
        should_match_all = not is_negated if self.match_all is None else self.match_all
        return fraction if should_match_all else float(fraction > 0), {"missing": missing}


class ToolSequence(TrajectoryCheck):
    """Passes if the agent used `tools` in the given order."""

    type_names = ("trajectory:tool-sequence",)
    flat_option = "tools"
    example = Example(
        {"tools": ["track", "refund"]},
        _build_example_choice("track", "refund"),
        _build_example_choice("refund", "track"),
    )

    tools: NonEmptyList[Phrase]
    allow_gaps: bool = Field(True, description="Other tools may be used between them.")

    def score_answer(self, answer: Answer) -> Score:
        used_tools = self.list_tool_names(answer)
        ordered_count = _count_in_order(self.tools, used_tools)
        if self.allow_gaps:
            is_passed = ordered_count == len(self.tools)
        else:
            is_passed = tuple(self.tools) in iterate_ngrams(used_tools, len(self.tools))
        return float(is_passed), {"tool_steps": len(used_tools), "in_order": ordered_count}


def _count_in_order(expected_tools: Sequence[str], used_tools: Sequence[str]) -> int:
    remaining_tools = iter(used_tools)  # each `in` continues where the previous one stopped
    return sum(tool in remaining_tools for tool in expected_tools)


class StepCount(TrajectoryCheck, CountCheck):
    """Passes if the agent took from `min` to `max` steps."""

    type_names = ("trajectory:step-count",)
    example = Example(
        {"max": 1}, _build_example_choice("track"), _build_example_choice("track", "track")
    )

    step_type: Phrase | None = Field(None, description="Counts only the steps of this `type`.")
    pattern: NamePattern = None

    def score_answer(self, answer: Answer) -> Score:
        step_type = self.step_type and _normalize_step_type(self.step_type)
        names = [step.name for step in self.list_steps(answer) if step_type in (None, step.type)]
        matching_names = filter_names(self.pattern, names)
        step_count = sum(name in matching_names for name in names)
        return score_range(step_count, *self.bounds), {"steps": step_count}


CHECKS = (ToolUsed, ToolSequence, StepCount)
