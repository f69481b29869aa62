"""A policy's thresholds, and the score in a decision to which each applies."""

from collections import Counter
from collections.abc import Iterator
from itertools import islice
from typing import Any, Literal, NamedTuple

from scoregate_schemas.codec import Body
from scoregate_schemas.details import Details
from scoregate_schemas.metric_definitions import LENGTH_RULES, METRICS_BY_NAME
from scoregate_scorer import Scorer

# One score for each threshold: a count, a percentage, or None if the event was not scored for it.
type Scores = list[float | None]


class Threshold(NamedTuple):
    kind: Literal["length", "metric", "assertion"]
    name: str  # the policy key, or the assertion's name
    score_name: str  # the name in the details
    reason_code: str
    value: float | None
    is_gating: bool = True
    is_decisive: bool = True  # whether a score below `value` stops the answer by itself
    overriding_profiles: frozenset[str] = frozenset()  # industry profiles with their own value
    occurrence_index: int = 0  # among the enabled assertions that share `name`


class ThresholdSet:
    """Lists the length rules, then the metrics, then the assertions."""

    def __init__(self, scorer: Scorer) -> None:
        self.policy_name = scorer.policy.pack.name
        metrics = list(_list_metric_thresholds(scorer))
        self.thresholds = [
            *_list_length_thresholds(scorer),
            *metrics,
            *_list_assertion_thresholds(scorer),
        ]
        self._metric_names = [threshold.score_name for threshold in metrics]
        self._profiles = frozenset().union(*(metric.overriding_profiles for metric in metrics))

    def get_profile(self, industry: str | None) -> str | None:
        """Return the name of the profile for `industry`, if it overrides any threshold."""
        return industry.casefold() if industry and industry.casefold() in self._profiles else None

    def extract_scores(self, details: Details) -> Scores:
        """`list_check_results` gives the same scores, but is too slow to call for every event."""
        scores: Scores = [None] * len(LENGTH_RULES)
        if not details["tool_turn"]:
            scores = [details[rule.details_key] for rule in LENGTH_RULES]
        scores += map(details["metrics"].get, self._metric_names)
        scores += [entry["score"] for entry in details["assertions"]]
        # The details of an answer that was never scored list no assertions.
        return scores + [None] * (len(self.thresholds) - len(scores))


def find_definition(document: Body, threshold: Threshold, profile: str | None = None) -> Any:
    """Return a threshold's value, or an assertion's entry, in a `PolicyRecord.document`."""
    rules = document.get("policy", {}).get("quality-scorer", {})
    if threshold.kind == "assertion":
        entries = (
            entry
            for entry in rules.get("assertions", [])
            if entry.get("enabled", True) and entry.get("name", entry["type"]) == threshold.name
        )
        return next(islice(entries, threshold.occurrence_index, None), None)
    if profile is not None:
        profiles = {_normalize_profile(k): v for k, v in rules.get("industry_profiles", {}).items()}
        return profiles.get(profile, {}).get(threshold.name)
    section = rules if threshold.kind == "length" else rules.get("thresholds", {})
    return section.get(threshold.name)


def _list_length_thresholds(scorer: Scorer) -> Iterator[Threshold]:
    for rule in LENGTH_RULES:
        value = getattr(scorer.policy.rules, rule.threshold_key) or None
        yield Threshold("length", rule.threshold_key, rule.details_key, rule.reason_code, value)


def _list_metric_thresholds(scorer: Scorer) -> Iterator[Threshold]:
    """List the metrics that are measured or that have a threshold."""
    rules = scorer.policy.rules
    measured = {metric.definition for plan in scorer.plans.values() for metric in plan.metrics}
    for metric in METRICS_BY_NAME.values():
        value = getattr(rules.thresholds, metric.threshold_key)
        overriding_profiles = frozenset(
            _normalize_profile(name)
            for name, profile in rules.industry_profiles.items()
            if getattr(profile, metric.threshold_key) is not None
        )
        if metric in measured or value is not None or overriding_profiles:
            yield Threshold(
                "metric",
                metric.threshold_key,
                metric.name,
                metric.reason_code,
                value,
                overriding_profiles=overriding_profiles,
            )


def _list_assertion_thresholds(scorer: Scorer) -> Iterator[Threshold]:
    must_all_pass = scorer.policy.rules.pass_policy.strategy == "all"
    name_counts = Counter[str]()
    for step in scorer.plans[None].steps:
        assertion = step.assertion
        yield Threshold(
            "assertion",
            name=step.name,
            score_name=step.name,
            reason_code=step.name,
            value=None if assertion.is_negated else assertion.effective_threshold,
            is_gating=assertion.is_gating,
            is_decisive=must_all_pass and assertion.is_gating,
            occurrence_index=name_counts[step.name],
        )
        name_counts[step.name] += 1


def _normalize_profile(name: str) -> str:
    return name.strip().casefold()
