"""One entry of a policy's `assertions`."""

from collections.abc import Iterable
from typing import Any, Literal, get_args

from pydantic import (
    ConfigDict,
    Field,
    SerializeAsAny,
    ValidationInfo,
    field_validator,
    model_validator,
)

from scoregate_scorer.answer import Answer
from scoregate_scorer.assertions.base import AssertionSettings, BaseCheck, Check, RemoteCheck, Score
from scoregate_scorer.assertions.registry import CHECK_CLASSES
from scoregate_scorer.config_model import ConfigModel, Fraction, Weight
from scoregate_scorer.errors import CheckError
from scoregate_scorer.remote.settings import Grader

Remedy = Literal["block", "retry", "fallback", "mask"]  # the strictest first
_REMEDIES = get_args(Remedy)


def select_strictest_remedy(remedies: Iterable[Remedy]) -> Remedy:
    return min(remedies, key=_REMEDIES.index)


class UnsupportedCheck(Check):
    """Replaces a type that is not in the registry, so that offline scoring can report it."""

    model_config = ConfigDict(extra="ignore")
    flat_option = "value"
    reads_text = False

    def score_answer(self, answer: Answer) -> Score:
        raise CheckError("unsupported assertion type")


def get_check_class(type_name: str) -> type[BaseCheck]:
    return CHECK_CLASSES.get(type_name.removeprefix("not-"), UnsupportedCheck)


def is_remote_check(check: BaseCheck, grader: Grader | None) -> bool:
    return isinstance(check, RemoteCheck) and check.requires_remote_call(grader)


class Assertion(ConfigModel):
    type: str = Field(min_length=1)
    name: str | None = Field(None, min_length=1, max_length=200)
    enabled: bool = True
    threshold: Fraction | None = None
    weight: Weight = 1.0
    mode: Literal["enforce", "audit", "shadow"] = "enforce"
    severity: Literal["critical", "warning", "info"] = "critical"
    when: Literal["answer", "tool_turn"] | None = None
    include: list[Literal["tool_arguments", "reasoning"]] | None = None
    on_fail: Remedy | None = None
    config: SerializeAsAny[BaseCheck]

    @model_validator(mode="before")
    @classmethod
    def _move_flat_value(cls, entry: Any) -> Any:
        if not isinstance(entry, dict):
            return entry
        entry = {**entry, "config": entry.get("config") or {}}
        option = get_check_class(str(entry.get("type"))).flat_option
        if "value" in entry and option and isinstance(entry["config"], dict):
            if option in entry["config"]:
                raise ValueError(f"give either value or config.{option}, not both")
            entry["config"] = {**entry["config"], option: entry.pop("value")}
        return entry

    @field_validator("config", mode="before")
    @classmethod
    def _build_check(cls, config: Any, info: ValidationInfo) -> BaseCheck:
        return get_check_class(info.data.get("type", "")).model_validate(config)

    @property
    def label(self) -> str:
        return self.name or self.type

    @property
    def is_negated(self) -> bool:
        return self.type.startswith("not-")

    @property
    def is_gating(self) -> bool:
        """Whether the assertion can change an outcome."""
        return self.enabled and self.mode == "enforce" and self.severity == "critical"

    @property
    def effective_threshold(self) -> float:
        return self.config.default_threshold if self.threshold is None else self.threshold

    @property
    def is_ban(self) -> bool:
        """Whether it is a negated search, which by default reads all that the caller receives."""
        return self.is_negated and self.config.is_search

    @property
    def settings(self) -> AssertionSettings:
        return AssertionSettings(self.effective_threshold, self.is_negated)
