"""The library from plain code, threads and event loops."""

import asyncio
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.remote import REQUEST, RESPONSE, build_graded_scorer

SETUP = """
import asyncio, gc, os, sys
from scoregate_scorer import Scorer
from scoregate_scorer.policy.model import Policy
def build_scorer():
    grader = {"endpoint": sys.argv[1], "model": "m"}
    rules = {"grader": grader, "assertions": [{"type": "llm-rubric", "value": "Good."}]}
    return Scorer(Policy.model_validate({"rules": rules}))
response, scorer = {"choices": [{"message": {"content": "Hello."}}]}, build_scorer()
async def score_and_drop_scorer():
    cycle = [build_scorer()]
    cycle.append(cycle)
    result = await cycle[0].ascore({}, response)
    del cycle
    gc.collect()
    await asyncio.sleep(0.01)
    return result
"""


def run_python(code, *arguments):
    command = [sys.executable, "-W", "always", "-c", code, *arguments]
    process = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert process.stderr == ""
    return process.stdout.split()


def test_plain_calls_share_one_connection(models):
    scorer = build_graded_scorer(models)
    assert {scorer.score(REQUEST, RESPONSE).outcome for _ in range(5)} == {"allow"}
    assert len({request.port for request in models.grader.requests}) == 1


def test_threads_run_concurrently_within_one_bound(models):
    models.grader.delay_seconds = 0.2
    scorer = build_graded_scorer(models, concurrency=3)
    with ThreadPoolExecutor(6) as threads:
        assert set(threads.map(lambda _: scorer.score(REQUEST, RESPONSE).outcome, "abcdef")) == {
            "allow"
        }
    assert models.grader.peak_active_count == 3


async def test_score_works_inside_a_running_loop(models):
    assert build_graded_scorer(models).score(REQUEST, RESPONSE).outcome == "allow"


async def test_closing_drops_the_connections_but_not_the_scorer(models):
    scorer = build_graded_scorer(models)
    for _ in range(2):
        assert (await scorer.ascore(REQUEST, RESPONSE)).outcome == "allow"
        await scorer.aclose()
    assert len({request.port for request in models.grader.requests}) == 2


async def test_closing_does_not_fail_calls_in_flight(models):
    models.grader.delay_seconds = 0.2
    scorer = build_graded_scorer(models, concurrency=1)
    calls = asyncio.gather(*(scorer.ascore(REQUEST, RESPONSE) for _ in "ab"))
    while not models.grader.requests:
        await asyncio.sleep(0.01)
    await scorer.aclose()
    assert [result.outcome for result in await calls] == ["allow", "allow"]


def test_connections_close_without_aclose(models):
    uses = [
        "scorer.score({}, response)",
        "build_scorer().score({}, response)",
        "asyncio.run(score_and_drop_scorer())",
    ]
    uses += ["asyncio.run(scorer.ascore({}, response))"] * 2
    code = SETUP + "".join(f"print({use}.outcome)\n" for use in uses)
    assert run_python(code, models.grader.url) == ["allow"] * 5


@pytest.mark.skipif(sys.platform != "linux", reason="forks")
def test_forked_child_makes_its_own_calls(models):
    code = """
import warnings; warnings.filterwarnings("ignore", ".*fork")
scorer.score({}, response)
if child := os.fork():
    os.waitpid(child, 0)
print(scorer.score({}, response).degraded, flush=True)
if not child:
    os._exit(0)
"""
    assert run_python(SETUP + code, models.grader.url) == ["False", "False"]
    assert len({request.port for request in models.grader.requests}) == 2


@pytest.mark.skipif(sys.platform != "linux", reason="reads Linux limits")
def test_scorer_keeps_the_open_file_limit_and_stays_within_it(models):
    code = """
from resource import RLIMIT_NOFILE as FILES, getrlimit, setrlimit
setrlimit(FILES, (256, 900))
scorer.score({}, response)
from scoregate_scorer.remote.http import get_default_concurrency
print(getrlimit(FILES)[0], get_default_concurrency())
"""
    assert run_python(SETUP + code, models.grader.url) == ["256", "64"]


def test_local_policy_loads_no_network_code():
    code = """
import sys
from scoregate_scorer import Scorer
from scoregate_scorer.policy.model import Policy
rules = {"assertions": [{"type": "llm-rubric", "value": "Good."}]}
Scorer(Policy.model_validate({"rules": rules})).score({}, {"output": []})
print("aiohttp" in sys.modules, "asyncio" in sys.modules)
"""
    assert run_python(code) == ["False", "False"]
