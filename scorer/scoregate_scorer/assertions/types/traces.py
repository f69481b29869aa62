"""Trace spans"""

from math import ceil
from typing import Any, Self

from pydantic import Field, model_validator

from scoregate_schemas.codec import Body
from scoregate_schemas.providers.openai_chat.examples import (
    build_text_choice,
)
from scoregate_scorer.answer import Answer
from scoregate_scorer.assertions.base import AssertionSettings, Check, Example, Score
from scoregate_scorer.assertions.support.fields import (
    CountCheck,
    NonNegativeNumber,
    list_range_warnings,
    score_range,
    validate_range,
)
from scoregate_scorer.assertions.support.pattern_search import NamePattern, filter_names
from scoregate_scorer.assertions.types.inference_metrics import parse_measurement
from scoregate_scorer.config_model import Count
from scoregate_scorer.errors import CheckError

_ERROR_STATUSES = ("error", "status_code_error", "statuscode.error", "failed", "failure", "2")
_MAX_TRACE_SPANS = 200_000


def _build_example_choice(*spans: Body) -> Body:
    return build_text_choice("Done.", trace={"spans": list(spans)})


def _is_error_status(status: Any) -> bool:
    """Accept OpenTelemetry's error status in any of its spellings, or an HTTP error status."""
    if isinstance(status, dict):
        status = status.get("code", status.get("status_code"))
    code = str(status).casefold()
    return code in _ERROR_STATUSES or (len(code) == 3 and "400" <= code <= "599")


class TraceCheck(Check):
    """The base of checks that read the spans of a trace."""

    reads_text = False

    name_pattern: NamePattern = None

    def select_spans(self, answer: Answer) -> list[Body]:
        trace = answer.exchange.get_extension_field("trace")
        spans = trace.get("spans") if isinstance(trace, dict) else None
        if not isinstance(spans, list) or not all(isinstance(span, dict) for span in spans):
            raise CheckError("the request has no list of objects at verdictan.trace.spans")
        if len(spans) > _MAX_TRACE_SPANS:
            raise CheckError(f"verdictan.trace.spans has more than {_MAX_TRACE_SPANS:,} spans")
        names = [str(span.get("name") or "") for span in spans]
        matching_names = filter_names(self.name_pattern, names)
        return [span for span, name in zip(spans, names, strict=True) if name in matching_names]


class SpanCount(TraceCheck, CountCheck):
    """Passes if the trace has from `min` to `max` spans.

    The spans come from `verdictan.trace.spans`, which is a list of `{name, status, duration_ms}`
    objects. A request without that list is an error.
    """

    type_names = ("trace-span-count",)
    example = Example(
        {"name_pattern": "db*", "min": 1},
        _build_example_choice({"name": "db.query"}),
        _build_example_choice({"name": "llm"}),
    )

    def score_answer(self, answer: Answer) -> Score:
        span_count = len(self.select_spans(answer))
        return score_range(span_count, *self.bounds), {"count": span_count}


class SpanDuration(TraceCheck):
    """Passes if the given `percentile` of the span durations is from `min_ms` to `max_ms`.

    The percentile uses the nearest-rank method. The assertion is an error if no span matches, or if
    a matching span has no duration.
    """

    type_names = ("trace-span-duration",)
    example = Example(
        {"max_ms": 500},
        _build_example_choice({"duration_ms": 80}),
        _build_example_choice({"duration_ms": 900}),
    )

    min_ms: NonNegativeNumber | None = None
    max_ms: NonNegativeNumber | None = None
    percentile: float = Field(95, ge=0, le=100)

    @model_validator(mode="after")
    def _validate_bounds(self) -> Self:
        validate_range(self.min_ms, self.max_ms, "min_ms", "max_ms")
        return self

    def score_answer(self, answer: Answer) -> Score:
        durations_ms = sorted(
            parse_measurement(span.get("duration_ms"), "duration_ms")
            for span in self.select_spans(answer)
        )
        if not durations_ms:
            raise CheckError("the trace has no span to measure")
        duration_ms = durations_ms[max(0, ceil(self.percentile * len(durations_ms) / 100) - 1)]
        details = {"count": len(durations_ms), "duration_ms": duration_ms}
        return score_range(duration_ms, self.min_ms, self.max_ms), details

    def list_warnings(self, settings: AssertionSettings) -> list[str]:
        warnings = list_range_warnings(self.min_ms, self.max_ms)
        if 0 < self.percentile < 1:
            warnings.append("percentile runs to 100: write 95, not 0.95")
        return warnings


class ErrorSpans(TraceCheck):
    """Passes if at most `max_errors` spans have the status `error`, code 2, or 400 to 599."""

    type_names = ("trace-error-spans",)
    flat_option = "max_errors"
    example = Example(
        {}, _build_example_choice({"status": "ok"}), _build_example_choice({"status": "error"})
    )

    max_errors: Count = 0

    def score_answer(self, answer: Answer) -> Score:
        spans = self.select_spans(answer)
        error_count = sum(_is_error_status(span.get("status")) for span in spans)
        return float(error_count <= self.max_errors), {"errors": error_count}


CHECKS = (SpanCount, SpanDuration, ErrorSpans)
