"""Explains why a policy test failed."""

from collections.abc import Iterator

from scoregate_schemas.codec import Body, encode_json
from scoregate_schemas.metric_definitions import LENGTH_RULES, METRICS_BY_NAME, NO_CONTEXT
from scoregate_scorer.policy_tests.runner import CaseResult


def explain_failure(case_result: CaseResult) -> Iterator[str]:
    """Yield the expected and actual values, and each check that failed or was expected to."""
    expected, actual = case_result.expected, case_result.actual
    yield f"expected  {_format_fields(expected)}"
    keys = dict.fromkeys([*expected, "verdict", "reason_code"])
    yield f"actual    {_format_fields({key: actual[key] for key in keys})}"
    failures = actual["failures"]
    expected_failures = [*expected.get("reason_code", "").split(","), *expected.get("failures", ())]
    for reason_code, measurement in _list_measurements(case_result):
        if reason_code in failures or reason_code in expected_failures or not failures:
            status = "failing" if reason_code in failures else "held"
            yield f"{status:9} {reason_code}: {measurement}"


def _format_fields(fields: Body) -> str:
    return " ".join(
        f"{key}={value if isinstance(value, str) else encode_json(value).decode()}"
        for key, value in fields.items()
    )


def _list_measurements(case_result: CaseResult) -> Iterator[tuple[str, str]]:
    """Yield each check's reason code, and what it measured."""
    details, rules = case_result.result.details, case_result.rules
    note = " (not applied to a tool turn)" if details["tool_turn"] else ""
    for rule in LENGTH_RULES:
        if minimum := getattr(rules, rule.threshold_key):
            count = details[rule.details_key]
            yield rule.reason_code, f"{rule.details_key} {count}, minimum {minimum}{note}"
    if rules.reading.require_context:
        yield NO_CONTEXT, f"has_context {str(details['has_context']).lower()}{note}"
    for name, metric in METRICS_BY_NAME.items():
        if (threshold := details["thresholds"].get(metric.threshold_key)) is not None:
            yield metric.reason_code, _format_score(details["metrics"][name], threshold)
    for entry in details["assertions"]:
        score = _format_score(entry["score"], entry["threshold"])
        cause = entry.get("error") or encode_json(entry["details"]).decode()
        if parts := sorted({location["part"] for location in entry.get("locations", ())}):
            cause += f" in {', '.join(parts)}"
        is_gating = entry["mode"] == "enforce" and entry["severity"] == "critical"
        status = entry["status"] + ("" if is_gating else ", not gating")
        yield entry["name"], f"{entry['type']} {status}, {score}, {cause}"


def _format_score(score: float | None, threshold: float) -> str:
    return "not scored" if score is None else f"score {score:g}%, threshold {threshold:g}%"
