"""`Scorer.score` compared with promptfoo and nltk, on answers of 1 KB."""

import subprocess
from functools import partial
from statistics import correlation, fmean

import orjson

from scoregate_scorer import Scorer
from scoregate_scorer.lint.load import parse_policy
from tests.benchmarks import environments
from tests.benchmarks.harness import measure_cpu_microseconds
from tests.benchmarks.tables import build_target_row, format_number

RULES_SUITE = "contains, regex, is-json"
_CHECKS = [
    {"type": "contains", "value": "[1]"},
    {"type": "regex", "value": r"\b\d{16}\b"},
    {"type": "is-json"},
]
_SCOREGATE_EQUIVALENTS = {"rouge-n": {"type": "rouge", "config": {"variant": "rouge-1"}}}
# Tokenizers and smoothing differ, so scores are expected only to correlate.
_MIN_CORRELATION = {RULES_SUITE: 0.999, "BLEU": 0.7, "ROUGE-1": 0.7}


def build_suites(exchanges):
    """Return test cases in promptfoo's format. The reference is the first context document."""
    suites = {
        RULES_SUITE: [{"answer": exchange.answer, "assert": _CHECKS} for exchange in exchanges]
    }
    # The peers' tokenizers support only English.
    english_exchanges = [exchange for exchange in exchanges if " the " in exchange.context[0]]
    for name, type_name in ("BLEU", "bleu"), ("ROUGE-1", "rouge-n"):
        suites[name] = [
            {
                "answer": exchange.answer,
                "assert": [{"type": type_name, "value": exchange.context[0][:1000]}],
            }
            for exchange in english_exchanges
        ]
    return suites


def build_score_calls(cases):
    scorers = {}
    for case in cases:
        checks = [check | _SCOREGATE_EQUIVALENTS.get(check["type"], {}) for check in case["assert"]]
        policy_json = orjson.dumps({"policy": {"quality-scorer": {"assertions": checks}}})
        if policy_json not in scorers:
            scorers[policy_json] = Scorer(parse_policy(policy_json, "policy.json"))
        response = {"choices": [{"message": {"role": "assistant", "content": case["answer"]}}]}
        yield partial(scorers[policy_json].score, {}, response)


def compute_mean_score(result):
    return fmean(entry["score"] for entry in result.details["assertions"])


def measure_peer(name, expected_scores, command, **variables):
    env = environments.build_offline_environment() | variables
    output = subprocess.run(command, env=env, stdout=subprocess.PIPE, check=True).stdout
    results = {}
    for suite, peer_result in orjson.loads(output).items():
        coefficient = results[f"r of {suite}"] = correlation(
            expected_scores[suite], peer_result["scores"]
        )
        assert coefficient >= _MIN_CORRELATION[suite], (
            f"{name} differs on {suite}: r is {coefficient:.2f}"
        )
        results[suite] = peer_result["cost"]
    return results


def run_benchmark(harness):
    cases, seconds = build_suites(harness.get_exchanges()[:200]), harness.scale_amount(1)
    calls = {suite: list(build_score_calls(cases[suite])) for suite in cases}
    scores = {suite: [compute_mean_score(call()) for call in calls[suite]] for suite in calls}
    runs = {
        "Scoregate": lambda: {
            suite: measure_cpu_microseconds(calls[suite], seconds) for suite in calls
        }
    }
    if harness.includes_peers:
        suites_path, scripts = harness.directory / "suites.json", environments.PEER_DIRECTORY
        suites_path.write_bytes(orjson.dumps(cases))
        node = ["node", scripts / "promptfoo.cjs", suites_path, str(seconds)]
        modules = str(environments.install_node_peer("promptfoo"))
        runs["promptfoo"] = partial(measure_peer, "promptfoo", scores, node, NODE_PATH=modules)
        nltk = [
            environments.install_python_peer("metrics"),
            scripts / "nltk_bleu.py",
            suites_path,
            str(seconds),
        ]
        runs["nltk"] = partial(measure_peer, "nltk", scores, nltk)
    results = harness.run_interleaved(runs)
    for suite, cost in results.pop("Scoregate").items():
        if costs := {name: result[suite] for name, result in results.items() if suite in result}:
            comparison = "; ".join(f"{name}, {format_number(costs[name])} µs" for name in costs)
            yield build_target_row(
                f"Library, {suite}: speed relative to the faster peer",
                f"{format_number(cost)} µs",
                comparison,
                min(costs.values()) / cost,
                minimum=2,
            )
