from asyncio import CancelledError
from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as st

from scoregate_schemas.metric_definitions import QUALITY_METRICS
from scoregate_scorer import Scorer
from scoregate_scorer.assertions.base import Check
from scoregate_scorer.assertions.registry import CHECK_CLASSES
from scoregate_scorer.engine.plan import compile_plans
from scoregate_scorer.errors import CheckError, NotApplicableError
from scoregate_scorer.policy.model import Policy
from tests.support.policies import build_policy, build_response, score_answers

CALL = {"id": "c", "type": "function", "function": {"name": "find", "arguments": '{"q": "pin"}'}}
EXCEPTIONS = {
    "skip": NotApplicableError("no"),
    "error": CheckError("no value"),
    "crash": KeyError("the answer"),
    "cancel": CancelledError(),
    "exit": SystemExit(0),
}


class FixedScoreCheck(Check):
    """Gives the score that it is told to, so that the arithmetic can be tested alone."""

    flat_option = "result"

    result: str

    def score_answer(self, answer):
        if self.result in EXCEPTIONS:
            raise EXCEPTIONS[self.result]
        return float(self.result), {}


@pytest.fixture(scope="module", autouse=True)
def register_fixed_type():
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(CHECK_CLASSES._imported, "fixed", FixedScoreCheck)
        yield


def score_fixed_assertions(*assertions, **rules):
    entries = [{"type": "fixed", "name": f"a{n}"} | entry for n, entry in enumerate(assertions)]
    policy = Policy.model_validate({"rules": {"assertions": entries, **rules}})
    return Scorer(policy).score(None, build_response("An answer."))


def score_tool_turn(rules, text=None):
    response = {"choices": [{"message": {"content": text, "tool_calls": [CALL]}}]}
    return Scorer(build_policy(rules)).score(None, response)


def list_enabled_metrics(rules, industry=None):
    return list(compile_plans(build_policy(rules).rules)[industry].weights)


tenths = st.integers(0, 10).map(lambda n: n / 10)
entries = st.fixed_dictionaries(
    {
        "type": st.sampled_from(["fixed", "not-fixed"]),
        "value": tenths | st.sampled_from(["skip", "error"]),
        "threshold": tenths,
        "weight": st.integers(0, 3),
    }
)
gates = st.lists(entries, max_size=6)
pass_policies = st.fixed_dictionaries(
    {
        "strategy": st.sampled_from(["all", "quorum", "weighted_average"]),
        "quorum": tenths,
        "threshold": tenths,
    }
)
non_gating_options = st.sampled_from(
    [{"mode": "audit"}, {"mode": "shadow"}, {"severity": "warning"}, {"enabled": False}]
)


def to_fraction(number):
    return Fraction(str(number))


def compute_exact_result(entry):
    if entry["value"] == "error":
        return 0, False
    score, passed = to_fraction(entry["value"]), entry["value"] >= entry["threshold"]
    return (1 - score, not passed) if entry["type"] == "not-fixed" else (score, passed)


def compute_exact_verdict(assertions, policy, min_aggregate):
    scored = [(*compute_exact_result(e), e["weight"]) for e in assertions if e["value"] != "skip"]
    weights = sum(weight for _, _, weight in scored)
    mean = Fraction(sum(score * weight for score, _, weight in scored), weights) if weights else 1
    pass_rate = Fraction(sum(passed for _, passed, _ in scored), len(scored)) if scored else 1
    is_passed_by_strategy = {
        "all": pass_rate == 1,
        "quorum": pass_rate >= to_fraction(policy["quorum"]),
        "weighted_average": mean >= to_fraction(policy["threshold"]),
    }
    return (
        "allow"
        if is_passed_by_strategy[policy["strategy"]] and mean >= to_fraction(min_aggregate)
        else "block"
    )


@given(gates, pass_policies, tenths)
def test_verdict_is_the_same_as_with_exact_arithmetic(assertions, policy, minimum):
    result = score_fixed_assertions(
        *assertions, pass_policy=policy, thresholds={"min_aggregate": minimum}
    )
    assert result.outcome == compute_exact_verdict(assertions, policy, minimum)
    assert result.reason_code == (",".join(result.details["failures"]) or "ok")


@given(gates, entries, non_gating_options, pass_policies, tenths)
def test_assertion_that_does_not_gate_changes_nothing(assertions, extra, options, policy, minimum):
    rules = {"pass_policy": policy, "thresholds": {"min_aggregate": minimum}}
    original, extended = (
        score_fixed_assertions(*assertions, **rules),
        score_fixed_assertions(*assertions, extra | options, **rules),
    )
    assert (extended.reason_code, extended.details["metrics"]) == (
        original.reason_code,
        original.details["metrics"],
    )


@given(gates, pass_policies)
def test_fallback_has_the_details_of_the_block(assertions, policy):
    block = score_fixed_assertions(*assertions, pass_policy=policy)
    fallback = score_fixed_assertions(
        *assertions, pass_policy=policy, failure_action={"action": "fallback"}
    )
    assert fallback.details == block.details
    assert fallback.outcome == block.outcome.replace("block", "fallback")


def test_equality_passes_where_binary_fractions_fall_short():
    assert (0.7 + 0.1) / 2 < 0.4
    policy = {"strategy": "weighted_average", "threshold": 0.4}
    assert (
        score_fixed_assertions({"value": 0.7}, {"value": 0.1}, pass_policy=policy).outcome
        == "allow"
    )


def test_scores_are_compared_before_they_are_rounded():
    result = score_fixed_assertions({"value": 0.699999, "threshold": 0.7})
    assert (result.outcome, result.details["assertions"][0]["score"]) == ("block", 70)


@pytest.mark.parametrize("kind", ["fixed", "not-fixed"])
@pytest.mark.parametrize("value", ["error", "crash", "cancel", "exit", "nan", "inf", "1.5", "-0.1"])
def test_error_fails_with_score_zero_even_when_negated(kind, value):
    result = score_fixed_assertions({"type": kind, "value": value, "threshold": 0})
    entry = result.details["assertions"][0]
    assert (result.reason_code, entry["status"], entry["score"]) == ("a0", "error", 0)


def test_another_librarys_message_stays_out_of_the_details(caplog):
    assert (
        score_fixed_assertions({"value": "crash"}).details["assertions"][0]["error"] == "KeyError"
    )
    assert "in score_answer" in caplog.text
    assert "the answer" not in caplog.text


def test_failed_assertions_that_do_not_gate_are_listed_for_audit():
    result = score_fixed_assertions({"value": 0, "mode": "audit"}, {"value": 1, "mode": "audit"})
    assert result.details["pass_policy_result"]["audit_failures"] == ["a0"]


def test_failures_come_in_a_fixed_order():
    rules = """
        assertions: [{type: contains, name: last, value: zzz}]
        thresholds: {min_aggregate: 1, min_bleu: 1, min_faithfulness: 1}
        min_sentences: 2
        min_output_chars: 99
    """
    request = {"verdictan": {"context_documents": ["The depot opens at nine."]}}
    assert score_answers(rules, "Penguins compose operas.", request=request).details[
        "failures"
    ] == [
        "quality.too_short",
        "quality.too_few_sentences",
        *(f"quality.{name}_below_threshold" for name in ("faithfulness", "bleu", "aggregate")),
        "last",
    ]


def test_aggregate_gives_metrics_and_assertions_half_each():
    rules = {"benchmarks": {"bleu_score": True}, "bleu_reference": "An answer."}
    metrics = score_fixed_assertions({"value": 0, "weight": 9}, {"value": 1}, **rules).details[
        "metrics"
    ]
    names = ("base_aggregate", "assertions_aggregate", "aggregate")
    assert [metrics[name] for name in names] == [100, 10, 55]


def test_threshold_without_its_input_is_named_and_cannot_fail():
    result = score_answers("thresholds: {min_faithfulness: 1, min_aggregate: 1}", "An answer.")
    assert (result.outcome, result.details["unscored"]) == ("allow", ["faithfulness", "aggregate"])


def test_context_can_be_required():
    assert (
        score_answers("reading: {require_context: true}", "Yes.").reason_code
        == "quality.no_context"
    )


@pytest.mark.parametrize("metric", QUALITY_METRICS, ids=lambda metric: metric.name)
def test_threshold_turns_its_metric_on_unless_the_switch_is_false(metric):
    threshold = {"thresholds": {metric.threshold_key: 0.5}}
    assert list_enabled_metrics(threshold) == [metric.weight_key]
    assert list_enabled_metrics(threshold | {"benchmarks": {metric.switch_key: False}}) == []


def test_min_aggregate_implies_metrics_only_when_nothing_else_feeds_it():
    rules = {"thresholds": {"min_aggregate": 0.5}}
    audited = [{"type": "is-json", "mode": "audit"}]
    assert list_enabled_metrics(rules | {"assertions": audited}) == ["relevancy", "completeness"]
    assert list_enabled_metrics(rules | {"assertions": [{"type": "is-json"}]}) == []
    assert list_enabled_metrics(rules | {"benchmarks": {"completeness": False}}) == ["relevancy"]


def test_profile_overrides_key_by_key_and_turns_metrics_on():
    rules = """
        thresholds: {min_bleu: 0.2, min_relevancy: 0.3}
        industry_profiles: {Legal: {min_bleu: 0.9, min_coherence: 0.1}}
    """
    result = score_answers(rules, "Yes.", request={"verdictan": {"industry": " LEGAL "}})
    assert result.details["thresholds"] == {
        "min_bleu": 90,
        "min_relevancy": 30,
        "min_coherence": 10,
    }
    assert list_enabled_metrics(rules, "legal") == [*list_enabled_metrics(rules), "coherence"]


def test_tool_turn_skips_length_rules_and_metrics_but_not_its_text():
    rules = """
        min_output_chars: 99
        thresholds: {min_coherence: 1}
        assertions: [{type: not-contains, name: ban, value: pin, include: []}]
    """
    assert score_tool_turn(rules).details["assertions"][0]["status"] == "skipped"
    assert score_tool_turn(rules, "Checking.").reason_code == "ok"
    assert score_tool_turn(rules, "Your pin is 1234.").reason_code == "ban"


def test_include_shows_a_text_assertion_the_tool_arguments():
    rules = "assertions: [{type: not-contains, name: ban, value: pin, include: [tool_arguments]}]"
    assert score_tool_turn(rules).reason_code == "ban"


@pytest.mark.parametrize(
    ("when", "outcomes"), [("answer", ("block", "allow")), ("tool_turn", ("allow", "block"))]
)
def test_when_skips_the_other_kind_of_turn(when, outcomes):
    rules = {"assertions": [{"type": "contains", "value": "zzz", "when": when}]}
    assert (
        score_answers(rules, "Hello.").outcome,
        score_tool_turn(rules, "Hello.").outcome,
    ) == outcomes


@pytest.mark.parametrize("answer", ["", " \n\u00a0", "\u200b", "\ufeff\n\u2060"])
def test_answer_with_no_visible_character_is_blank(answer):
    assert score_answers("min_output_chars: 1", answer).reason_code == "quality.too_short"
    assert score_answers("min_output_chars: 1", f"{answer}.").reason_code == "ok"


def test_first_choice_that_fails_decides():
    details = score_answers("min_output_chars: 3", "Long enough.", "No", "").details
    assert (details["choice_index"], details["output_chars"]) == (1, 2)


def test_unreadable_body_blocks_whatever_the_failure_action():
    result = score_answers("failure_action: {action: fallback}")
    assert (result.outcome, result.reason_code) == ("block", "quality.unreadable_response")


def test_results_share_no_state():
    scorer = Scorer(build_policy("{thresholds: {min_coherence: 0.1}, assertions: [type: is-json]}"))
    first = scorer.score(None, build_response("{}")).details
    before = repr(first)
    for part in scorer.score(None, build_response("Not JSON.")).details.values():
        if isinstance(part, dict | list):
            part.clear()
    assert repr(first) == repr(scorer.score(None, build_response("{}")).details) == before


@pytest.mark.parametrize(
    ("kind", "value", "outcome"),
    [
        ("not-regex", r"\bsecret\b", "block"),
        ("contains", 'a "secret"', "allow"),
        ("is-json", None, "allow"),
    ],
)
def test_included_arguments_are_read_without_escapes_except_as_json(kind, value, outcome):
    arguments = r'{"a": "1\nsecret"}' if outcome == "block" else r'{"a": "1\na \"secret\""}'
    message = {"tool_calls": [{"function": {"name": "f", "arguments": arguments}}]}
    rules = {"assertions": [{"type": kind, "value": value, "include": ["tool_arguments"]}]}
    assert (
        Scorer(build_policy(rules)).score({}, {"choices": [{"message": message}]}).outcome
        == outcome
    )


@pytest.mark.parametrize(
    ("industry", "expected"), [("legl", "legl"), ("LEGAL", None), (None, None)]
)
def test_industry_without_a_profile_is_named(industry, expected):
    rules = "industry_profiles: {legal: {min_coherence: 0.1}}"
    details = score_answers(rules, "Yes.", request={"verdictan": {"industry": industry}}).details
    assert details.get("unknown_industry") == expected


def test_partial_answer_with_a_provider_error_is_blocked():
    response = {"choices": [{"message": {"content": "It ships on"}, "finish_reason": "error"}]}
    assert Scorer(build_policy({})).score(None, response).reason_code == "quality.provider_error"


def test_assertions_are_reported_in_policy_order_for_the_failing_choice():
    rules = """
        assertions:
          - {type: contains, name: a, value: first, mode: audit}
          - {type: not-contains, name: b, value: second}
          - {type: contains, name: c, value: second, mode: audit}
    """
    entries = score_answers(rules, "first", "second").details["assertions"]
    assert [(e["name"], e["passed"]) for e in entries] == [("a", False), ("b", False), ("c", True)]
