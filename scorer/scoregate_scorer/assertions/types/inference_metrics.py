"""Cost, latency and perplexity"""

from contextlib import suppress
from math import exp, inf
from typing import Annotated, Any

from pydantic import Field

from scoregate_schemas.codec import Body
from scoregate_schemas.providers.openai_base import COST_PATH
from scoregate_schemas.providers.openai_chat.examples import (
    build_logprob_choice,
    build_text_choice,
)
from scoregate_scorer.answer import Answer
from scoregate_scorer.assertions.base import Check, Example, Score
from scoregate_scorer.assertions.support.fields import NonEmptyList, NonNegativeNumber, Phrase
from scoregate_scorer.errors import CheckError

_MAX_EXPONENT = 700  # OpenAI gives a very unlikely token the logprob -9999, which would overflow

DottedPaths = Annotated[
    NonEmptyList[Phrase],
    Field(description="Dotted paths. Each is tried on the request and then on the response."),
]


def parse_measurement(value: Any, name: str) -> float:
    with suppress(TypeError, ValueError, OverflowError):
        if not isinstance(value, bool) and 0 <= float(value) < inf:
            return float(value)
    raise CheckError(f"{name} is not a number of 0 or more")


def _resolve_path(value: Any, path: str) -> Any:
    for key in path.split("."):
        if isinstance(value, list) and key.isdecimal() and int(key) < len(value):
            value = value[int(key)]
        else:
            value = value.get(key) if isinstance(value, dict) else None
    return value


def _read_measurement(answer: Answer, paths: list[str]) -> Body:
    """Return the first value that exists, with its path, in the form of the details."""
    for path in paths:
        for body in (answer.exchange.request, answer.exchange.response):
            if (value := _resolve_path(body, path)) is not None:
                return {"value": parse_measurement(value, path), "from": path}
    raise CheckError(f"no value at {' or '.join(paths)}")


class Cost(Check):
    """Passes if the provider call cost at most `max_cost`. A missing value is an error."""

    type_names = ("cost",)
    flat_option = "max_cost"
    reads_text = False
    example = Example(
        {"max_cost": 0.01},
        build_text_choice("Done.", cost=0.002),
        build_text_choice("Done.", cost=0.03),
    )

    max_cost: NonNegativeNumber
    paths: DottedPaths = ["verdictan.cost", COST_PATH]

    def score_answer(self, answer: Answer) -> Score:
        measurement = _read_measurement(answer, self.paths)
        return float(measurement["value"] <= self.max_cost), measurement


class Latency(Check):
    """Passes if the provider call took at most `max_ms`. A missing value is an error.

    The gateway writes its own measurement to `verdictan.latency_ms`. Other producers may set that
    field too.
    """

    type_names = ("latency",)
    flat_option = "max_ms"
    reads_text = False
    example = Example(
        {"max_ms": 2000},
        build_text_choice("Done.", latency_ms=850),
        build_text_choice("Done.", latency_ms=4100),
    )

    max_ms: NonNegativeNumber
    paths: DottedPaths = ["verdictan.latency_ms"]

    def score_answer(self, answer: Answer) -> Score:
        measurement = _read_measurement(answer, self.paths)
        return float(measurement["value"] <= self.max_ms), measurement


class PerplexityBase(Check):
    """The base of checks that read the perplexity."""

    reads_text = False

    paths: DottedPaths = ["verdictan.perplexity"]

    def read_perplexity(self, answer: Answer) -> Body:
        if not (logprobs := answer.choice.list_logprobs()):
            return _read_measurement(answer, self.paths)
        mean_logprob = sum(logprobs) / len(logprobs)
        return {"value": exp(min(_MAX_EXPONENT, -mean_logprob)), "from": "logprobs"}


class Perplexity(PerplexityBase):
    """Passes if the answer's perplexity is at most `max_value`.

    The perplexity is computed from the logprobs in the response, or else read from `paths`. If
    neither exists, the assertion is an error.
    """

    type_names = ("perplexity",)
    flat_option = "max_value"
    example = Example(
        {"max_value": 1.5}, build_logprob_choice("Yes", -0.1), build_logprob_choice("Yes", -2.3)
    )

    max_value: float = Field(ge=1, description="A perplexity is never below 1.")

    def score_answer(self, answer: Answer) -> Score:
        measurement = self.read_perplexity(answer)
        return float(measurement["value"] <= self.max_value), measurement


class PerplexityScore(PerplexityBase):
    """Scores 1 divided by the perplexity: the geometric mean of the token probabilities."""

    type_names = ("perplexity-score",)
    default_threshold = 0.5
    example = Example({}, build_logprob_choice("Yes", -0.1), build_logprob_choice("Yes", -2.3))

    def score_answer(self, answer: Answer) -> Score:
        measurement = self.read_perplexity(answer)
        return 1 / max(1.0, measurement["value"]), measurement


CHECKS = (Cost, Latency, Perplexity, PerplexityScore)
