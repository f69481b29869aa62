"""Reads the `details` of a decision.

Any producer may have written a stored decision, so these functions accept missing keys and values
of the wrong type.
"""

from collections.abc import Collection, Iterator, Mapping
from typing import Any, Literal, NamedTuple, get_args

from scoregate_schemas.details import (
    MAX_FAILED_CLAIM_COUNT,
    EvidenceLocation,
    EvidenceSource,
    FailedClaim,
    MatchLocation,
)
from scoregate_schemas.metric_definitions import (
    AGGREGATE_COMPONENTS,
    LENGTH_RULES,
    METRICS_BY_NAME,
    NLI_ENTAILMENT,
    NO_CONTEXT,
    QUALITY_METRICS,
    WORK_LIMIT_EXCEEDED,
)

_GROUNDING_REASON_CODES = [metric.reason_code for metric in QUALITY_METRICS if metric.is_grounding]


class CheckResult(NamedTuple):
    """One length rule, metric, assertion or judge of a decision."""

    kind: Literal["length", "precondition", "metric", "aggregate_component", "assertion", "judge"]
    name: str
    status: str  # passed, failed, error, skipped, or recorded if no threshold is known
    score: float | None = None  # a percentage, or the count of a length rule
    threshold: float | None = None
    reason_code: str | None = None  # what `failures` holds if this check stops the answer
    is_gating: bool = True  # false if it cannot change the outcome
    note: str = ""  # for people: a unit, type, mode, error or rationale; the judge's verdict
    locations: tuple[MatchLocation, ...] = ()


def list_check_results(
    details: Mapping[str, Any], policy_document: Mapping[str, Any] | None = None
) -> list[CheckResult]:
    """List the length rules, then the metrics, the assertions in policy order, and the judge.

    The details do not hold the thresholds of the length rules. Those are read from
    `policy_document`, the `document` of the decision's `PolicyRecord`, if it is given.
    """
    failures = _as_list(details.get("failures"))
    rules = _as_dict(_as_dict((policy_document or {}).get("policy")).get("quality-scorer"))
    offset = get_thinking_chars(details)
    results = [*_list_length_results(details, failures, rules)]
    results += _list_metric_results(details, failures, offset)
    results += [_read_assertion(entry, offset) for entry in _list_dicts(details.get("assertions"))]
    results += map(_read_judge, _list_dicts([details.get("judge")]))
    return results


def list_failed_claims(
    details: Mapping[str, Any], reason_codes: Collection[str | None]
) -> list[FailedClaim]:
    """List the claims of the checks in `reason_codes`, once each and in the answer's order.

    A malformed claim, `value` or `evidence` is left out. A `cause` may be one of a later release.
    """
    entries = []
    if any(reason_code in reason_codes for reason_code in _GROUNDING_REASON_CODES):
        entries += _list_dicts(details.get("failed_claims"))
    for assertion in _list_dicts(details.get("assertions")):
        if str(assertion.get("name")) in reason_codes:
            entries += _list_dicts(_as_dict(assertion.get("details")).get("failed_claims"))
    claims = {repr(claim): claim for claim in map(_read_failed_claim, entries) if claim}
    return sorted(claims.values(), key=lambda claim: claim["start"])[:MAX_FAILED_CLAIM_COUNT]


def select_claim_details(details: Mapping[str, Any]) -> dict[str, Any] | None:
    """Return the part of `details` that holds and locates failed claims, or None without any."""
    assertions = [
        {"name": assertion.get("name"), "details": {"failed_claims": claims}}
        for assertion in _list_dicts(details.get("assertions"))
        if isinstance(fields := assertion.get("details"), dict)
        and (claims := fields.get("failed_claims"))
    ]
    if not (assertions or details.get("failed_claims")):
        return None
    keys = "choice_index", "thinking_chars", "failed_claims"
    return {key: details[key] for key in keys if key in details} | {"assertions": assertions}


def get_choice_index(details: Mapping[str, Any]) -> int:
    """Return the index of the choice that the details describe."""
    return index if type(index := details.get("choice_index")) is int else 0


def get_thinking_chars(details: Mapping[str, Any]) -> int:
    """Return the offset in the choice's text from which spans and claims are counted."""
    return max(0, int(_as_number(details.get("thinking_chars")) or 0))


def is_inconclusive(decision: Mapping[str, Any]) -> bool:
    """Whether a failed remote call may have changed the outcome.

    The call of a judge or of an assertion that is not gating never does.
    """
    if not decision.get("degraded"):
        return False
    details = _as_dict(decision.get("details"))
    calls = [call.get("call") for call in _list_dicts(details.get("failed_calls"))]
    if not calls or details.get("outage") or any(c not in ("judge", "assertion") for c in calls):
        return True
    return "assertion" in calls and any(
        result.kind == "assertion" and result.is_gating and result.status == "error"
        for result in list_check_results(details)
    )


def find_permanent_failure(details: Mapping[str, Any]) -> Mapping[str, Any] | None:
    """Return an assertion's `FailedCall` that a retry of the request would repeat, if any."""
    for call in _list_dicts(details.get("failed_calls")):
        if call.get("call") == "assertion" and call.get("permanent") is True:
            return call
    return None


def get_nli_source(details: Mapping[str, Any]) -> Literal["endpoint", "local"] | None:
    """Return which scorer was configured for `nli_entailment`, or None if it has no score."""
    if _as_dict(details.get("metrics")).get(NLI_ENTAILMENT.name) is None:
        return None
    return "endpoint" if details.get("nli_external") or details.get("nli_error") else "local"


def _list_length_results(
    details: Mapping[str, Any], failures: list[Any], rules: dict[str, Any]
) -> Iterator[CheckResult]:
    for rule in LENGTH_RULES:
        count = _as_number(details.get(rule.details_key))
        minimum = _as_number(rules.get(rule.threshold_key))
        if rule.reason_code in failures:
            status = "failed"
        elif count is None or details.get("tool_turn"):
            status, count = "skipped", None
        else:
            status = "passed" if minimum and count >= minimum else "recorded"
        yield CheckResult(
            "length", rule.name, status, count, minimum, rule.reason_code, True, rule.unit
        )
    for name, reason_code, note in (
        ("context", NO_CONTEXT, "the request had no context"),
        ("work limit", WORK_LIMIT_EXCEEDED, str(details.get("work_limit_error"))),
    ):
        if reason_code in failures:
            yield CheckResult("precondition", name, "failed", reason_code=reason_code, note=note)


def _list_metric_results(
    details: Mapping[str, Any], failures: list[Any], offset: int
) -> Iterator[CheckResult]:
    thresholds = _as_dict(details.get("thresholds"))
    for name, value in _as_dict(details.get("metrics")).items():
        score = _as_number(value)
        if (metric := METRICS_BY_NAME.get(name)) is None:
            if score is not None and name in AGGREGATE_COMPONENTS:
                yield CheckResult("aggregate_component", name, "recorded", score, is_gating=False)
            elif score is not None:  # a metric of a later release
                yield CheckResult("metric", name, "recorded", score, is_gating=False)
            continue
        threshold = _as_number(thresholds.get(metric.threshold_key))
        note = str(details.get("nli_error") or "") if metric is NLI_ENTAILMENT else ""
        spans = None
        if metric.reason_code in failures:
            status = "failed"
            spans = details.get("unsupported_spans") if metric.is_grounding else None
        elif score is not None:
            status = "recorded" if threshold is None else "passed"
        elif threshold is not None:
            status, note = "skipped", note or "not scored"
        else:
            continue
        yield CheckResult(
            "metric",
            name,
            status,
            score,
            threshold,
            metric.reason_code,
            threshold is not None,
            note,
            _locate_in_answer(spans, offset),
        )


def _read_assertion(entry: dict[str, Any], offset: int) -> CheckResult:
    name, mode = str(entry.get("name")), entry.get("mode", "enforce")
    details = _as_dict(entry.get("details"))
    notes = (
        entry.get("type") != name and entry.get("type"),
        mode not in ("enforce", None) and f"{mode} mode",
        entry.get("error") or details.get("reason") or details.get("rationale"),
    )
    if "locations" in entry:
        locations = tuple(filter(_is_location, _as_list(entry["locations"])))
    else:
        locations = _locate_in_answer(details.get("spans"), offset)
    return CheckResult(
        "assertion",
        name,
        str(entry.get("status")),
        _as_number(entry.get("score")),
        _as_number(entry.get("threshold")),
        name,
        mode == "enforce" and entry.get("severity", "critical") == "critical",
        "; ".join([note for note in notes if isinstance(note, str)]),
        locations,
    )


def _read_judge(judge: dict[str, Any]) -> CheckResult:
    status = "error" if "error" in judge else "recorded"
    note = str(judge.get("error") or judge.get("verdict") or "")
    score = _as_number(judge.get("score"))
    return CheckResult("judge", "judge", status, score, is_gating=False, note=note)


def _read_failed_claim(entry: dict[str, Any]) -> FailedClaim | None:
    if not (_is_range(entry.get("start"), entry.get("end")) and type(entry.get("cause")) is str):
        return None
    claim = FailedClaim(start=entry["start"], end=entry["end"], cause=entry["cause"])
    if _is_span(entry.get("value")):
        claim["value"] = entry["value"]
    if evidence := _read_evidence(_as_dict(entry.get("evidence"))):
        claim["evidence"] = evidence
    return claim


def _read_evidence(entry: dict[str, Any]) -> EvidenceLocation | None:
    if entry.get("source") not in get_args(EvidenceSource) or not _has_index_and_range(entry):
        return None
    evidence = EvidenceLocation(
        source=entry["source"], index=entry["index"], start=entry["start"], end=entry["end"]
    )
    if _is_span(entry.get("value")):
        evidence["value"] = entry["value"]
    return evidence


def _locate_in_answer(spans: Any, offset: int) -> tuple[MatchLocation, ...]:
    """Spans are counted from the end of a stripped thinking block, which is at `offset`."""
    if not spans:
        return ()
    return tuple(
        MatchLocation(part="answer", index=0, start=span[0] + offset, end=span[1] + offset)
        for span in _as_list(spans)
        if _is_span(span)
    )


def _is_location(value: Any) -> bool:
    location = _as_dict(value)
    return isinstance(location.get("part"), str) and _has_index_and_range(location)


def _has_index_and_range(location: dict[str, Any]) -> bool:
    has_index = type(index := location.get("index")) is int and index >= 0
    return has_index and _is_range(location.get("start"), location.get("end"))


def _is_span(value: Any) -> bool:
    return isinstance(value, list) and len(value) == 2 and _is_range(*value)


def _is_range(start: Any, end: Any) -> bool:
    return type(start) is int and type(end) is int and 0 <= start < end


def _list_dicts(value: Any) -> list[dict[str, Any]]:
    return [item for item in _as_list(value) if isinstance(item, dict)]


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []


def _as_dict(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def _as_number(value: Any) -> float | None:
    return value if type(value) in (int, float) else None
