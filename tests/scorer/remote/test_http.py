import asyncio
import gzip
import json
import socket
import ssl
import time
from email.utils import formatdate

import pytest
import trustme

from scoregate_schemas.details_reader import find_permanent_failure
from scoregate_scorer.remote.http import MAX_RESPONSE_BYTES, compute_available_seconds
from scoregate_scorer.remote.retries import parse_retry_delay
from tests.support.models import MockModelServer, build_completion
from tests.support.remote import (
    REQUEST,
    RESPONSE,
    RUBRIC,
    build_graded_scorer,
    build_scorer,
    get_first_assertion,
)

KEY = {"secret_key_ref": {"env": "GRADER_KEY"}}


def score_and_get_error(scorer):
    result = scorer.score(REQUEST, RESPONSE)
    assert (result.outcome, result.degraded, result.details["outage"]) == ("block", True, True)
    return get_first_assertion(result)["error"]


@pytest.mark.parametrize("status", [429, 408, 409, 500, 503, 0])
def test_transient_error_is_retried(models, status):
    models.grader.first_statuses = [status]
    result = build_graded_scorer(models).score(REQUEST, RESPONSE)
    assert (result.outcome, result.degraded, len(models.grader.requests)) == ("allow", False, 2)


@pytest.mark.parametrize(("status", "attempts"), [(503, 3), (400, 1), (401, 1), (404, 1)])
def test_attempts_are_bounded_and_client_errors_are_not_retried(models, status, attempts):
    models.grader.status = status
    assert score_and_get_error(build_graded_scorer(models)) == f"the grader replied HTTP {status}"
    assert len(models.grader.requests) == attempts


def test_retry_waits_as_long_as_it_is_asked_to(models):
    models.grader.first_statuses, models.grader.headers = [429], {"Retry-After": "1"}
    started = time.monotonic()
    assert build_graded_scorer(models).score(REQUEST, RESPONSE).outcome == "allow"
    assert time.monotonic() - started >= 1


@pytest.mark.parametrize("wait", ["60", formatdate(time.time() + 86400, usegmt=True)], ids="sd")
def test_wait_past_the_timeout_is_not_begun(models, wait):
    models.grader.first_statuses, models.grader.headers = [429], {"Retry-After": wait}
    assert score_and_get_error(build_graded_scorer(models)) == "the grader replied HTTP 429"
    assert len(models.grader.requests) == 1


@pytest.mark.parametrize(
    ("header", "seconds"),
    [
        ("2", 2),
        ("0.5", 0.5),
        ("Thu, 01 Jan 1970 00:02:00 GMT", 20),
        ("Thu Jan  1 00:02:00 1970", 20),
    ]
    + [(malformed, 0) for malformed in ("", "soon", "-3", "nan", "Thu, 01 Jan 1970 00:00:00 GMT")],
)
def test_retry_after_is_seconds_or_a_date(header, seconds):
    assert parse_retry_delay({"retry-after": header}, 100) == seconds


def test_hung_call_ends_at_its_timeout(models):
    models.grader.should_hang = True
    assert (
        score_and_get_error(build_graded_scorer(models, timeout_ms=50))
        == "the grader did not answer in 50 ms"
    )


async def test_queued_and_hung_calls_end_before_the_deadline(models):
    models.grader.should_hang = True
    scorer, deadline = (
        build_graded_scorer(models, concurrency=1, timeout_ms=60_000),
        time.time() + 2,
    )
    results = await asyncio.gather(
        *(scorer.ascore(REQUEST, RESPONSE, deadline=deadline) for _ in "abc")
    )
    assert time.time() < deadline
    assert all(
        "before the event's deadline" in get_first_assertion(result)["error"] for result in results
    )


@pytest.mark.parametrize(("remaining", "available"), [(20, 19), (2, 1.5), (0.2, 0.1)])
def test_time_is_reserved_for_the_decision_to_travel(remaining, available):
    assert compute_available_seconds(remaining) == available


async def test_nothing_is_paid_for_once_it_is_too_late(models):
    result = await build_graded_scorer(models).ascore(
        REQUEST, RESPONSE, deadline=time.time() + 0.05
    )
    assert "was not called" in get_first_assertion(result)["error"]
    assert not models.grader.requests


async def test_with_no_deadline_our_own_queue_causes_no_timeout(models):
    models.grader.delay_seconds = 0.1
    scorer = build_graded_scorer(models, concurrency=2, timeout_ms=1000)
    results = await asyncio.gather(*(scorer.ascore(REQUEST, RESPONSE) for _ in range(26)))
    assert {result.outcome for result in results} == {"allow"}
    assert (
        models.grader.peak_active_count
        == len({request.port for request in models.grader.requests})
        == 2
    )


async def test_hundreds_of_calls_are_in_flight_by_default(models):
    models.grader.should_hang = True
    scorer = build_graded_scorer(models, timeout_ms=60_000)
    calls = asyncio.gather(*(scorer.ascore(REQUEST, RESPONSE) for _ in range(200)))
    async with asyncio.timeout(30):
        while models.grader.active_count < 200:
            await asyncio.sleep(0.01)
    calls.cancel()
    with pytest.raises(asyncio.CancelledError):
        await calls


async def test_hung_judge_does_not_starve_a_grader_at_the_same_url(models):
    judge = models.grader.build_section(rubric="HANG")
    scorer = build_scorer(RUBRIC, grader=models.grader.build_section(), judge=judge, concurrency=1)
    deadline = time.time() + 1.5
    results = await asyncio.gather(
        *(scorer.ascore(REQUEST, RESPONSE, deadline=deadline) for _ in "abc")
    )
    assert all(r.outcome == "allow" and "error" in r.details["judge"] for r in results)


def test_concurrency_of_zero_is_rejected(models):
    with pytest.raises(ValueError, match="at least 1"):
        build_graded_scorer(models, concurrency=0)


def test_key_is_sent_without_its_line_end(models, monkeypatch):
    monkeypatch.setenv("GRADER_KEY", "sk-secret\r\n")
    build_graded_scorer(models, **KEY).score(REQUEST, RESPONSE)
    assert models.grader.requests[0].headers["Authorization"] == "Bearer sk-secret"


@pytest.mark.parametrize(
    ("key", "cause"), [("", "GRADER_KEY is not set"), ("a\nb: c", "malformed")]
)
def test_missing_or_invalid_key_makes_no_call(models, monkeypatch, key, cause):
    monkeypatch.setenv("GRADER_KEY", key)
    assert cause in score_and_get_error(build_graded_scorer(models, **KEY))
    assert not models.grader.requests


@pytest.mark.parametrize("status", [0, 200, 302, 401, 500])
@pytest.mark.parametrize("login", ["", "user:hunter2@"])
def test_errors_and_logs_hold_no_key_url_or_response(models, monkeypatch, caplog, status, login):
    monkeypatch.setenv("GRADER_KEY", "sk-hunter2")
    models.grader.status, models.grader.response = status, {"error": "bad key sk-hunter2"}
    url = models.grader.url.replace("//", f"//{login}") + "?key=hunter2"
    scorer = build_graded_scorer(models, endpoint=url, **({} if login else KEY))
    result = scorer.score(REQUEST, RESPONSE)
    assert get_first_assertion(result)["status"] == "error"
    assert "hunter2" not in f"{result} {scorer.policy.build_record()} {caplog.text}"


def test_redirect_is_not_followed(models):
    models.grader.status, models.grader.headers = 307, {"Location": models.judge.url}
    assert score_and_get_error(build_graded_scorer(models)) == "the grader replied HTTP 307"
    assert not models.judge.requests


@pytest.mark.parametrize("zipped", [False, True])
def test_huge_response_is_rejected(models, zipped):
    body = json.dumps(build_completion(" " * MAX_RESPONSE_BYTES + '{"score": 1}')).encode()
    models.grader.response = gzip.compress(body) if zipped else body
    models.grader.headers = {"Content-Encoding": "gzip"} if zipped else {}
    assert score_and_get_error(build_graded_scorer(models)) == "the grader sent more than 2 MiB"


@pytest.mark.parametrize("body", [b"", b"<html>", b"[1]", b"\xff"])
def test_response_must_be_a_json_object(models, body):
    models.grader.response = body
    assert score_and_get_error(build_graded_scorer(models)) == "the grader sent no JSON object"


def test_refused_connection_is_an_error(models):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/"
    assert "could not be reached" in score_and_get_error(build_graded_scorer(models, endpoint=url))


def test_untrusted_certificate_gets_no_answer():
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    trustme.CA().issue_cert("127.0.0.1").configure_cert(tls)
    with MockModelServer(tls) as models:
        assert "TLS" in score_and_get_error(build_graded_scorer(models))
        assert not models.grader.requests


@pytest.mark.parametrize("exempt", [False, True])
def test_environment_names_the_proxy(models, monkeypatch, exempt):
    with MockModelServer() as proxy:
        monkeypatch.setenv("http_proxy", proxy.url.replace("//", "//user:word@"))
        monkeypatch.setenv("no_proxy", "127.0.0.1" if exempt else "")
        assert build_graded_scorer(models).score(REQUEST, RESPONSE).outcome == "allow"
        assert (len(models.grader.requests), len(proxy.grader.requests)) == (exempt, not exempt)
        assert all("Proxy-Authorization" in request.headers for request in proxy.grader.requests)


def test_retry_after_ms_takes_precedence():
    assert parse_retry_delay({"retry-after-ms": "1500", "retry-after": "60"}, 0) == 1.5


@pytest.mark.parametrize(("status", "directive", "attempts"), [(503, "false", 1), (400, "true", 3)])
def test_x_should_retry_overrides_the_status(models, status, directive, attempts):
    models.grader.status, models.grader.headers = status, {"X-Should-Retry": directive}
    score_and_get_error(build_graded_scorer(models))
    assert len(models.grader.requests) == attempts


@pytest.mark.parametrize("headers", [{"Retry-After": "60"}, {"retry-after-ms": "60000"}])
def test_long_pause_applies_to_other_events_but_not_to_other_endpoints(models, headers):
    models.grader.first_statuses, models.grader.headers = [429], headers
    scorer = build_scorer(
        RUBRIC, grader=models.grader.build_section(), judge=models.judge.build_section()
    )
    score_and_get_error(scorer)
    assert score_and_get_error(scorer) == "the grader was not called: it asked for a pause"
    assert (len(models.grader.requests), len(models.judge.requests)) == (1, 2)


async def test_other_events_wait_for_a_short_pause(models):
    models.grader.first_statuses, models.grader.headers = [429], {"retry-after-ms": "600"}
    scorer = build_graded_scorer(models, timeout_ms=30_000)
    start_time = time.monotonic()
    await scorer.ascore(REQUEST, RESPONSE, deadline=time.time() + 0.6)
    assert (await scorer.ascore(REQUEST, RESPONSE)).outcome == "allow"
    assert time.monotonic() - start_time >= 0.6


@pytest.mark.parametrize(
    ("status", "code", "is_permanent"),
    [
        (400, "context_length_exceeded", True),
        (401, "invalid_api_key", True),
        (429, "insufficient_quota", True),
        (429, "rate_limit_exceeded", False),
        (500, "server_error", False),
    ],
)
def test_failed_call_keeps_the_error_code_and_says_if_it_is_permanent(
    models, status, code, is_permanent
):
    models.grader.status, models.grader.response = (
        status,
        {"error": {"code": code, "message": "No."}},
    )
    details = build_graded_scorer(models).score(REQUEST, RESPONSE).details
    assert details["failed_calls"][0]["code"] == code
    assert (find_permanent_failure(details) is not None) == is_permanent


@pytest.mark.parametrize("code", ["Your parcel is in Leeds.", "bad-key-secret", "4111111111111111"])
def test_error_code_that_may_quote_the_request_is_dropped(models, monkeypatch, code):
    monkeypatch.setenv("GRADER_KEY", "key-secret")
    models.grader.status, models.grader.response = 400, {"error": {"code": code}}
    assert code not in str(build_graded_scorer(models, **KEY).score(REQUEST, RESPONSE))
