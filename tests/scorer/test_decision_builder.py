import asyncio
import json
from traceback import format_tb

import pytest

from scoregate_schemas.event import InvalidEventError, read_event
from scoregate_scorer import Scorer, scorer
from scoregate_scorer.decision_builder import DecisionBuilder, ScoringError
from scoregate_scorer.errors import WouldBlockError
from tests.support.events import build_event
from tests.support.policies import build_policy, build_response


def encode_event(*answers, **fields):
    return json.dumps({"event_id": "e", "response": build_response(*answers), **fields}).encode()


def create_builder(rules, **options):
    return DecisionBuilder(Scorer(build_policy(rules)), **options)


def test_block_of_an_invalid_event_keeps_its_valid_fields():
    raw = encode_event("Hi.", observed=True, created_at="2027-01-04T12:00:00", metadata={"a": 1})
    with pytest.raises(InvalidEventError) as error:
        read_event(raw)
    event = error.value.partial_event
    decision = create_builder({}).build_block_decision(raw, event, "quality.invalid_event")
    assert (decision["observed"], decision["metadata"]) == (True, {"a": 1})


def test_scorer_bug_keeps_its_frames_and_event_but_not_its_message(monkeypatch):
    def raise_key_error(*_):
        raise KeyError("the answer")

    monkeypatch.setattr(scorer, "evaluate_exchange", raise_key_error)
    raw = encode_event("Hi.", observed=True)
    with pytest.raises(ScoringError) as raised:
        create_builder({}).build_decision(raw, read_event(raw))
    error = raised.value
    assert (str(error), error.partial_event.observed) == ("could not be scored: KeyError", True)
    assert "raise_key_error" in format_tb(error.__cause__.__traceback__)[-1]


def test_lowest_metrics_covers_the_choices_after_a_failure():
    builder = create_builder(
        "{min_output_chars: 3, thresholds: {min_coherence: 0.5}}", lowest_metrics=True
    )
    raw = encode_event("No", "It ships soon. " * 30)
    decision = builder.build_decision(raw, read_event(raw))
    assert decision["reason_code"] == "quality.too_short,quality.coherence_below_threshold"
    assert decision["details"]["metrics"]["coherence"] < 50


async def test_event_loop_runs_while_a_python_assertion_waits(tmp_path, monkeypatch):
    (tmp_path / "waiting_rule.py").write_text(
        "import os, time\n"
        "def wait_for_file(text, context):\n"
        "    while not os.path.exists(text):\n"
        "        time.sleep(0.01)\n"
        "    return True\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    builder = create_builder(
        {"assertions": [{"type": "python", "value": "waiting_rule:wait_for_file"}]}
    )
    raw = encode_event(str(tmp_path / "done"))
    with pytest.raises(WouldBlockError):
        builder.score_event(read_event(raw), may_block=False)
    asyncio.get_running_loop().call_later(0.05, (tmp_path / "done").touch)
    assert (await builder.abuild_decision(raw, read_event(raw)))["outcome"] == "allow"


def test_decision_names_the_providers_response_and_the_model_that_served_it():
    response = {"id": "r1", "model": "m-2027", "choices": [{"message": {"content": "Fine."}}]}
    raw = build_event("e1", response=response)
    decision = DecisionBuilder(Scorer(build_policy({}))).build_decision(raw, read_event(raw))
    assert [decision[key] for key in ("model", "response_model", "response_id")] == [
        "m",
        "m-2027",
        "r1",
    ]
