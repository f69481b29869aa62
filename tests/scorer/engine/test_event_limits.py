"""One event's limits on CPU time and memory."""

import time
import weakref

import pytest

from scoregate_scorer import Scorer, work_limit
from scoregate_scorer.assertions.base import Check
from scoregate_scorer.assertions.registry import CHECK_CLASSES
from scoregate_scorer.assertions.support.delegation import delegate_call
from scoregate_scorer.errors import CheckError
from scoregate_scorer.quality_metrics import AnswerAnalysis
from scoregate_scorer.quality_metrics.grounding import flattening
from tests.support.policies import build_policy, build_response, score_answers

SLOW = {"type": "probe", "config": {"cpu_seconds": 0.25}}
BAN = {"type": "not-contains", "name": "ban", "value": "heron"}


@pytest.fixture(autouse=True)
def observations(monkeypatch):
    """Registers a type that uses CPU time, and records the answers that are still in memory."""
    live_answers, observations = weakref.WeakSet(), []

    class ProbeCheck(Check):
        cpu_seconds: float = 0

        def score_answer(self, answer):
            live_answers.add(answer)
            observations.append((len(live_answers), answer.context.metric_context))
            end_time = time.thread_time() + self.cpu_seconds
            while time.thread_time() < end_time:
                pass
            return 1.0, {}

    monkeypatch.setitem(CHECK_CLASSES._imported, "probe", ProbeCheck)
    monkeypatch.setattr(work_limit, "MAX_WORK_SECONDS", 0.2)
    return observations


def test_choices_share_one_context_and_are_freed_once_scored(observations):
    score_answers({"assertions": [{"type": "probe"}]}, *["Fine."] * 16)
    live_counts, contexts = zip(*observations, strict=True)
    assert (len(contexts), len(set(contexts))) == (16, 1)
    assert max(live_counts) <= 2


def test_choices_beyond_the_limit_fail_closed(observations):
    result = score_answers({"assertions": [SLOW]}, *["Fine."] * 128)
    assert (result.reason_code, len(observations)) == ("quality.work_limit_exceeded", 1)


def test_assertions_beyond_the_limit_are_errors():
    result = score_answers({"assertions": [SLOW, BAN]}, "Fine.")
    assert (result.reason_code, result.details["assertions"][1]["status"]) == ("ban", "error")


def test_slow_audit_assertion_cannot_change_the_outcome():
    rules = {"assertions": [SLOW | {"mode": "audit"}, BAN]}
    assert score_answers(rules, "Fine.", "Good.").outcome == "allow"


@pytest.mark.parametrize(
    ("rules", "reason_code"),
    [
        ({"thresholds": {"min_coherence": 0.1}}, "quality.work_limit_exceeded"),
        ({"benchmarks": {"coherence": True}}, "ok"),
    ],
)
def test_metric_beyond_the_limit_fails_only_if_it_has_a_threshold(monkeypatch, rules, reason_code):
    monkeypatch.setattr(work_limit, "MAX_WORK_SECONDS", 0)
    result = score_answers(rules, "Fine.", "Good.")
    assert result.reason_code == reason_code
    assert "limit" in result.details["work_limit_error"]


def test_slow_metric_without_a_threshold_cannot_change_the_outcome(monkeypatch):
    def run_until_limit(_):
        while True:
            work_limit.enforce_work_limit()

    monkeypatch.setattr(AnswerAnalysis, "coherence", property(run_until_limit))
    result = score_answers({"benchmarks": {"coherence": True}, "assertions": [BAN]}, "Yes.", "No.")
    assert (result.outcome, result.details["metrics"]["coherence"]) == ("allow", None)


def test_delegated_call_gets_only_the_remaining_time():
    start_reading = work_limit.read_work_clock()
    with work_limit.WorkLimit(), pytest.raises(CheckError):
        delegate_call("the sum", 5.0, sum, range(10**12))
    assert work_limit.read_work_clock() - start_reading < 1


def test_context_with_too_many_json_fields_fails_closed(monkeypatch):
    monkeypatch.setattr(flattening, "_MAX_FIELDS", 1)
    monkeypatch.setattr(work_limit, "MAX_WORK_SECONDS", 2)
    request = {"verdictan": {"context_documents": [{"a": 1, "b": 2, "c": 3}]}}
    scorer = Scorer(build_policy({"thresholds": {"min_faithfulness": 0.1}}))
    result = scorer.score(request, build_response("Fine."))
    assert result.reason_code == "quality.work_limit_exceeded"
    assert "JSON fields" in result.details["work_limit_error"]


def test_each_event_gets_a_new_limit():
    scorer = Scorer(build_policy({"assertions": [BAN, SLOW]}))
    assert [scorer.score(None, build_response("Fine.")).outcome for _ in "ab"] == ["allow"] * 2
