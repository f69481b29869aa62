import asyncio
import time

import pytest
from pydantic import ValidationError

from scoregate_scorer.engine import remote_calls
from tests.support.models import REASON, build_completion
from tests.support.remote import (
    ANSWER,
    REQUEST,
    RESPONSE,
    RUBRIC,
    TOOL_TURN,
    build_graded_scorer,
    build_scorer,
    get_first_assertion,
    get_last_prompt,
)

ACCURACY = {"thresholds": {"min_accuracy": 0.5}}


@pytest.fixture
def nli(models, monkeypatch):
    monkeypatch.setenv("VERDICTAN_NLI_ENDPOINT", models.nli.url)
    return models.nli


def build_scorer_with_all_calls(models, **options):
    return build_scorer(
        RUBRIC,
        {"type": "similar", "value": ANSWER},
        {"type": "webhook", "config": {"url": models.webhook.url}},
        grader=models.grader.build_section(embedding_model="e", **options),
        judge=models.judge.build_section(**options),
        **ACCURACY,
    )


def build_response_with_choices(*texts):
    return {"choices": [build_completion(text)["choices"][0] for text in texts]}


async def test_all_of_an_events_calls_are_in_flight_together(models, nli):
    for service in models.services:
        service.delay_seconds = 1
    scoring = asyncio.create_task(build_scorer_with_all_calls(models).ascore(REQUEST, RESPONSE))
    while not all(service.active_count for service in models.services):
        assert not scoring.done()
        await asyncio.sleep(0.01)
    assert ((await scoring).outcome, scoring.result().degraded) == ("allow", False)


async def test_hung_call_delays_no_other_event(models):
    scorer = build_graded_scorer(models, timeout_ms=60_000)
    hung = asyncio.create_task(scorer.ascore(REQUEST, build_completion("HANG")))
    for _ in range(5):
        assert (await scorer.ascore(REQUEST, RESPONSE)).outcome == "allow"
    assert hung.cancel()


def test_each_failed_call_shows_in_the_details(models, nli):
    for service in models.services:
        service.status = 400
    details = build_scorer_with_all_calls(models).score(REQUEST, RESPONSE).details
    errors = [e["error"] for e in (*details["assertions"], details["judge"])] + [
        details["nli_error"]
    ]
    roles = ("grader", "embedding model", "webhook", "judge", "NLI endpoint")
    assert errors == [f"the {role} replied HTTP 400" for role in roles]
    assert sorted(call["error"] for call in details["failed_calls"]) == sorted(errors)


@pytest.mark.parametrize(
    ("options", "outcome"),
    [
        ({}, "block"),
        ({"type": "not-llm-rubric"}, "block"),
        ({"mode": "audit"}, "allow"),
        ({"severity": "warning"}, "allow"),
    ],
)
def test_outage_blocks_only_for_a_gating_check(models, options, outcome):
    models.grader.status = 400
    result = build_scorer(RUBRIC | options, grader=models.grader.build_section()).score(
        REQUEST, RESPONSE
    )
    assert (result.outcome, result.degraded) == (outcome, True)


def test_every_choice_is_graded(models):
    result = build_graded_scorer(models).score(
        REQUEST, build_response_with_choices("Fine.", "SCORE=0.1")
    )
    assert (result.outcome, result.details["choice_index"]) == ("block", 1)


def test_failed_call_for_a_choice_that_is_not_shown_is_listed(models):
    result = build_scorer(judge=models.judge.build_section()).score(
        REQUEST, build_response_with_choices("Fine.", "SCORE=7")
    )
    assert (result.degraded, result.details["judge"]["verdict"]) == (True, "pass")
    failed = {"call": "judge", "choice_index": 1, "error": "the judge gave no readable verdict"}
    assert result.details["failed_calls"] == [failed]


def test_when_and_include_decide_what_is_sent(models):
    grader = models.grader.build_section()
    for assertion, response in ((RUBRIC, TOOL_TURN), (RUBRIC | {"when": "tool_turn"}, RESPONSE)):
        scorer = build_scorer(assertion, grader=grader)
        assert get_first_assertion(scorer.score(REQUEST, response))["status"] == "skipped"
        assert scorer.paid_calls(REQUEST, response) == len(models.grader.requests) == 0
    build_scorer(RUBRIC | {"include": ["tool_arguments"]}, grader=grader).score(REQUEST, TOOL_TURN)
    assert "PX-1" in get_last_prompt(models.grader)


@pytest.mark.parametrize(("score", "verdict"), [(0.7, "pass"), (0.5, "warn"), (0.49, "fail")])
def test_judge_gives_a_verdict_and_changes_nothing(models, score, verdict):
    models.judge.score = score
    result = build_scorer(judge=models.judge.build_section(scorer_name="tone")).score(
        REQUEST, RESPONSE
    )
    expected = {"score": score * 100, "verdict": verdict, "rationale": None, "scorer_name": "tone"}
    assert (result.outcome, result.details["judge"]) == ("allow", expected)


async def test_hung_judge_leaves_time_for_the_decision(models):
    models.judge.should_hang, deadline = True, time.time() + 2
    result = await build_scorer(judge=models.judge.build_section()).ascore(
        REQUEST, RESPONSE, deadline=deadline
    )
    assert (result.outcome, result.degraded, time.time() < deadline) == ("allow", True, True)


@pytest.mark.parametrize("capture", [False, True])
def test_rationales_are_kept_only_on_request(models, capture):
    details = (
        build_scorer_with_all_calls(models, rationale_capture=capture)
        .score(REQUEST, RESPONSE)
        .details
    )
    assert str(details).count(REASON) == 2 * capture


def test_no_rationale_is_kept_for_a_masked_answer(models):
    ban = {"type": "not-contains", "value": "Leeds", "on_fail": "mask"}
    sections = {
        name: getattr(models, name).build_section(rationale_capture=True)
        for name in ("grader", "judge")
    }
    result = build_scorer(ban, RUBRIC, RUBRIC | {"mode": "audit"}, **sections).score(
        REQUEST, RESPONSE
    )
    assert (result.action, REASON in str(result.details)) == ("mask", False)


async def test_sampling_repeats_by_key_and_is_counted_beforehand(models):
    scorer, keys = (
        build_scorer(judge=models.judge.build_section(sampling_rate=0.25)),
        map(str, range(200)),
    )
    planned = {key: scorer.paid_calls(REQUEST, RESPONSE, key) for key in keys}
    assert 30 < sum(planned.values()) < 70
    for key, calls in planned.items():
        assert bool((await scorer.ascore(REQUEST, RESPONSE, key=key)).details["judge"]) == calls


def test_paid_calls_are_those_to_models(models, nli):
    scorer, response = (
        build_scorer_with_all_calls(models),
        build_response_with_choices("One.", "Two."),
    )
    planned = scorer.paid_calls(REQUEST, response)
    assert not any(service.requests for service in models.services)
    scorer.score(REQUEST, response)
    assert (
        planned
        == sum(len(s.requests) for s in (models.grader, models.judge, models.embeddings))
        == 6
    )


def test_disabled_feature_calls_nothing_and_needs_no_key(models, nli):
    block = models.grader.build_section(secret_key_ref={"env": "UNSET_KEY"})
    for scorer in (
        build_scorer(RUBRIC | {"enabled": False}, grader=block),
        build_scorer({"type": "similar", "value": "x"}, grader=block),
        build_scorer(judge=block | {"enabled": False}),
        build_scorer(judge=block | {"sampling_rate": 0}),
    ):
        assert not scorer.has_remote_calls
        assert (scorer.list_missing_secrets(), scorer.paid_calls(REQUEST, RESPONSE)) == ([], 0)


def test_missing_secrets_are_named(models, monkeypatch):
    grader, judge, hook = ({"secret_key_ref": {"env": f"KEY_{name}"}} for name in "ABC")
    webhook = {"type": "webhook", "config": {"url": models.webhook.url, **hook}}
    blocks = {
        "grader": models.grader.build_section(**grader),
        "judge": models.judge.build_section(**judge),
    }
    scorer = build_scorer(RUBRIC, webhook, **blocks)
    assert scorer.list_missing_secrets() == ["KEY_A", "KEY_B", "KEY_C"]
    monkeypatch.setenv("KEY_A", "set")
    monkeypatch.setenv("KEY_B", "\n")
    assert scorer.list_missing_secrets() == ["KEY_B", "KEY_C"]


@pytest.mark.parametrize("field", ["entailment", "score"])
def test_nli_replaces_the_local_score(nli, monkeypatch, field):
    monkeypatch.setenv("VERDICTAN_NLI_TOKEN", "t0ken")
    nli.response = {field: 0}
    result = build_scorer(**ACCURACY).score(REQUEST, RESPONSE)
    assert result.reason_code == "quality.accuracy_below_threshold"
    assert result.details["nli_external"]
    body, headers, _ = nli.requests[0]
    assert body == {
        "premise": "The parcel is in Leeds.\n\nIt left on Friday.",
        "hypothesis": ANSWER,
    }
    assert headers["Authorization"] == "Bearer t0ken"


def score_with_prediction(nli, answer, question="Where is my parcel?", **probabilities):
    predictions = [{"start": 0, "end": len(answer), **probabilities}] if probabilities else []
    nli.response = {"entailment": 0, "claim_predictions": predictions}
    request = REQUEST | {"messages": [{"role": "user", "content": question}]}
    return build_scorer(thresholds={"min_accuracy": 0.8}).score(request, build_completion(answer))


def test_claim_predictions_decide_a_paraphrase(nli):
    answer = "The parcel departed on Friday."
    entailed = score_with_prediction(nli, answer, entailment=0.99, contradiction=0)
    contradicted = score_with_prediction(nli, answer, entailment=0, contradiction=0.99)
    assert (entailed.outcome, contradicted.outcome) == ("allow", "block")
    assert entailed.details["nli_external"]
    assert contradicted.details["unsupported_spans"] == [[0, len(answer)]]


def test_claim_predictions_are_combined_with_the_conversation(nli):
    answer = "Your parcel PX-4471 is in Leeds."
    assert score_with_prediction(nli, answer, "Where is parcel PX-4471?").outcome == "allow"
    assert score_with_prediction(nli, answer, "Where is parcel PX-9020?").outcome == "block"


PREDICTION = {"start": 0, "end": 5, "entailment": 0.5, "contradiction": 0.5}
MALFORMED_PREDICTIONS = [
    None,
    {"start": 0, "end": 5},
    *(PREDICTION | {"start": start} for start in ("0", 0.5, True, None)),
    PREDICTION | {"entailment": 7},
    PREDICTION | {"contradiction": -1},
]


@pytest.mark.parametrize(
    "response",
    [
        *({}, {"entailment": 7}, {"entailment": True}, b"oops"),
        *({"entailment": 0, "claim_predictions": [entry]} for entry in MALFORMED_PREDICTIONS),
    ],
)
def test_local_score_replaces_a_failed_nli_call(nli, response):
    nli.response = response
    result = build_scorer(**ACCURACY).score(REQUEST, RESPONSE)
    assert (result.outcome, result.degraded, result.details["nli_external"]) == (
        "allow",
        True,
        False,
    )
    assert result.details["nli_error"].startswith("the NLI endpoint")


@pytest.mark.parametrize("url", ["not a url", "ftp://127.0.0.1/", "http://[", "http://"])
def test_malformed_nli_address_is_an_error_in_the_details(monkeypatch, url):
    monkeypatch.setenv("VERDICTAN_NLI_ENDPOINT", url)
    assert "malformed" in build_scorer(**ACCURACY).score(REQUEST, RESPONSE).details["nli_error"]


def test_nli_is_called_only_for_its_plan_with_context_and_an_answer(nli):
    scorer = build_scorer(industry_profiles={"legal": {"min_accuracy": 0.5}})
    legal = {"verdictan": REQUEST["verdictan"] | {"industry": "legal"}}
    scorer.score(REQUEST, RESPONSE)
    scorer.score({"verdictan": {"industry": "legal"}}, RESPONSE)
    scorer.score(legal, TOOL_TURN)
    assert not nli.requests
    assert scorer.score(legal, RESPONSE).details["nli_external"]


@pytest.mark.parametrize(
    ("block", "options", "message"),
    [
        ("judge", {"prompt_template": "Rate {input}"}, "never sees the answer"),
        ("judge", {"parameters": {"stream": True}}, "cannot set stream"),
        ("grader", {"secret_key_ref": {"env": "sk-pasted-key"}}, "name of"),
        ("judge", {"endpoint": "http://a:b@127.0.0.1", "secret_key_ref": {"env": "K"}}, "not both"),
        ("grader", {"timeout_ms": 0}, "greater than 0"),
        (
            "grader",
            {"endpoint": "http://127.0.0.1/x", "embedding_model": "e"},
            "embedding_endpoint",
        ),
    ],
)
def test_settings_that_cannot_work_are_rejected(models, block, options, message):
    with pytest.raises(ValidationError, match=message):
        build_scorer(**{block: models.grader.build_section(**options)})


@pytest.mark.parametrize(
    ("verdict", "score"),
    [
        ('{"pass": false, "score": 0.9}', 0),
        ('{"pass": "False", "score": 1}', 0),
        ('{"pass": false, "score": 0.2}', 20),
        ('{"pass": true, "score": 0.2}', 20),
    ],
)
def test_stated_failure_or_low_score_fails(models, verdict, score):
    models.grader.response = models.judge.response = build_completion(verdict)
    scorer = build_scorer(
        RUBRIC, grader=models.grader.build_section(), judge=models.judge.build_section()
    )
    result = scorer.score(REQUEST, RESPONSE)
    assert (result.outcome, get_first_assertion(result)["score"]) == ("block", score)
    assert result.details["judge"]["verdict"] == "fail"


def test_choices_beyond_the_limit_on_calls_fail_closed(models, monkeypatch):
    monkeypatch.setattr(remote_calls, "MAX_EVENT_CALL_CHARS", 200_000)
    request = {"verdictan": {"context_documents": ["word " * 20_000]}}
    response = build_response_with_choices(*["Fine."] * 128)
    scorer = build_graded_scorer(models)
    result = scorer.score(request, response)
    assert len(models.grader.requests) == scorer.paid_calls(request, response) == 2
    assert (result.outcome, result.details["choice_index"]) == ("block", 2)
    assert "limit on remote calls" in get_first_assertion(result)["error"]


def test_parsing_a_context_full_of_verdicts_stops_at_the_work_limit(models, monkeypatch):
    monkeypatch.setattr(remote_calls, "_MAX_CALL_WORK_SECONDS", 0.05)
    request = {"verdictan": {"context_documents": ['{"score": 0.5}' * 100_000]}}
    result = build_graded_scorer(models, timeout_ms=60_000).score(request, RESPONSE)
    assert (result.outcome, result.degraded) == ("block", False)
    assert "CPU seconds" in get_first_assertion(result)["error"]
