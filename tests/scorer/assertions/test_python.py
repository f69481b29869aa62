import asyncio
import sys

import pytest

from tests.support.assertions import (
    build_context_request,
    build_scorer,
    get_config_error,
    get_status,
    run_assertion,
)
from tests.support.policies import build_response, score_answers

MODULE = """
import asyncio, json, os, re, sys, time
def misbehave(text, context):
    match text:
        case "sleep": time.sleep(60)
        case "spin": re.match(r"(a+)+$", "a" * 60 + "b")
        case "exit": os._exit(3)
        case "abort": os.kill(os.getpid(), 9)
        case "cancel": raise asyncio.CancelledError
        case "allocate": bytearray(300 * 2**20)
    return True
def parse_result(text, context): return json.loads(text)
def raise_error(text, context): raise KeyError(text)
def call_exit(text, context): sys.exit(text)
def compare_context(text, context):
    return [context["prompt"], context["documents"]] == context["config"]
def take_one_argument(text): return True
async def run_async(text, context): return True
"""


@pytest.fixture(autouse=True)
def _install_module(tmp_path, monkeypatch):
    (tmp_path / "own_checks.py").write_text(MODULE)
    monkeypatch.syspath_prepend(tmp_path)
    yield
    sys.modules.pop("own_checks", None)


@pytest.mark.parametrize(
    ("returned", "expected", "score"),
    [
        ("true", "passed", 100),
        ("0.4", "failed", 40),
        ('{"score": 0.4}', "failed", 40),
        ('{"pass": true, "score": 0.4}', "passed", 100),
        ('{"pass": false, "score": 1}', "failed", 0),
        *(
            (invalid, "error", 0)
            for invalid in ("null", '"1"', "7", "NaN", "{}", '{"pass": "false"}')
        ),
    ],
)
def test_function_result_is_converted_to_a_score(returned, expected, score):
    entry = run_assertion("python", returned, function="own_checks:parse_result")
    assert (entry["status"], entry["score"]) == (expected, score)


@pytest.mark.parametrize(
    ("passed", "score", "outcome"),
    [("true", 0.4, "block"), ("true", 0.8, "allow"), ("false", 0.9, "block")],
)
def test_threshold_applies_to_the_score_of_a_pass(passed, score, outcome):
    rules = {
        "assertions": [{"type": "python", "value": "own_checks:parse_result", "threshold": 0.8}]
    }
    assert score_answers(rules, f'{{"pass": {passed}, "score": {score}}}').outcome == outcome


@pytest.mark.parametrize(
    ("name", "type_name"), [("raise_error", "KeyError"), ("call_exit", "SystemExit")]
)
def test_only_the_exception_type_is_recorded(name, type_name):
    entry = run_assertion("not-python", "secret", function=f"own_checks:{name}")
    assert entry["error"] == f"the function raised {type_name}"


def test_context_contains_the_exchange_and_the_config():
    request = {"input": "Where?", **build_context_request("Leeds")}
    config = {"function": "own_checks:compare_context", "config": ["Where?", ["Leeds"]]}
    assert get_status("python", "x", request, **config) == "passed"


@pytest.mark.parametrize(
    "name",
    [
        "len(output) > 3",
        "file://a.py",
        "absent:f",
        "__main__:f",
        *(f"own_checks:{n}" for n in ("no", "take_one_argument", "run_async")),
    ],
)
def test_a_function_that_cannot_be_called_is_rejected_at_load(name):
    assert "function" in get_config_error("python", function=name)


def test_inline_code_is_rejected():
    assert "never executed" in get_config_error("python", code="True")


def test_stated_failure_fails_whatever_the_score_and_threshold():
    for threshold in (0.1, 0.9, 1):
        assertion = {"type": "python", "value": "own_checks:parse_result", "threshold": threshold}
        result = score_answers({"assertions": [assertion]}, '{"pass": false, "score": 0.9}')
        assert result.outcome == "block"


@pytest.mark.parametrize(
    ("behavior", "timeout_ms", "error"),
    [
        ("sleep", 300, "took too long"),
        ("spin", 300, "took too long"),
        ("exit", 20_000, "exited with code 3"),
        ("abort", 20_000, "exited with code -9"),
        ("cancel", 20_000, "raised CancelledError"),
        pytest.param(
            *("allocate", 20_000, "raised MemoryError"),
            marks=pytest.mark.skipif(sys.platform != "linux", reason="needs RLIMIT_DATA"),
        ),
    ],
)
def test_failing_function_is_an_error_and_the_next_call_succeeds(behavior, timeout_ms, error):
    function = "own_checks:misbehave"
    entry = run_assertion("not-python", behavior, function=function, timeout_ms=timeout_ms)
    assert error in entry["error"]
    assert get_status("python", "return", function=function) == "passed"


def test_hanging_function_does_not_block_the_event_loop():
    scorer = build_scorer("python", {"function": "own_checks:misbehave", "timeout_ms": 1000})

    async def score_while_sleeping():
        task = asyncio.create_task(scorer.ascore({}, build_response("sleep")))
        await asyncio.sleep(0.01)
        assert not task.done()
        return await task

    assert asyncio.run(score_while_sleeping()).outcome == "block"
