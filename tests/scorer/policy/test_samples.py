"""The packs in deploy/policies, the starter pack and the samples in the manual."""

import re
from importlib.resources import files
from pathlib import Path

import jsonschema_rs
import pytest
import yaml

from scoregate_scorer import Scorer
from scoregate_scorer.lint.load import parse_policy
from scoregate_scorer.policy.schema import build_policy_schema
from scoregate_scorer.policy_tests.explain import explain_failure
from scoregate_scorer.policy_tests.runner import list_pack_files, run_case
from tests.support.policies import build_policy_file, build_response, list_findings, score_answers

ROOT = Path(__file__).parents[3]
PACKS = [
    Path(str(files("scoregate_scorer.policy_tests") / "starter")),
    *(ROOT / "deploy/policies" / name for name in ("rag-assistant", "json-api", "tool-agent")),
]
MANUAL = (ROOT / "docs/policies.md").read_text(encoding="utf-8")


def list_code_blocks(language):
    return re.findall(rf"^```{language}\n(.*?)^```", MANUAL, re.DOTALL | re.MULTILINE)


def complete_policy_file(sample):
    return sample.encode() if "quality-scorer:" in sample else build_policy_file(sample)


(INVALID_SAMPLE,) = [sample for sample in list_code_blocks("yaml") if "# invalid" in sample]
POLICIES = {pack.name: (pack / "policy-config.yaml").read_bytes() for pack in PACKS}
POLICIES |= {
    f"manual-{n}": complete_policy_file(s)
    for n, s in enumerate(list_code_blocks("yaml"))
    if s != INVALID_SAMPLE
}


@pytest.mark.parametrize("name", POLICIES)
def test_sample_policy_is_lint_clean_and_fits_the_schema(name):
    assert list_findings(POLICIES[name]) == []
    jsonschema_rs.validate(build_policy_schema(), yaml.safe_load(POLICIES[name]))


@pytest.mark.parametrize("pack", PACKS, ids=lambda pack: pack.name)
def test_packs_tests_pass_and_make_each_gating_assertion_fail(pack):
    scorer = Scorer.from_file(pack / "policy-config.yaml")
    results = [run_case(scorer, file) for file in list_pack_files(pack / "tests").cases]
    assert {
        result.name: list(explain_failure(result)) for result in results if not result.is_passed
    } == {}
    failures = {failure for result in results for failure in result.actual["failures"]}
    assert {entry.label for entry in scorer.policy.rules.assertions if entry.is_gating} <= failures
    assert any(result.result.outcome == "allow" for result in results)


def test_documentation_shows_what_lint_really_says():
    lines = [
        line.replace("p.yaml", "policy-config.yaml")
        for line in list_findings(complete_policy_file(INVALID_SAMPLE))
    ]
    assert "\n".join(lines) in list_code_blocks("text")[0]


def test_documented_test_file_passes_against_its_first_policy(tmp_path):
    (tmp_path / "a.json").write_text(list_code_blocks("json")[0], encoding="utf-8")
    assert run_case(Scorer(parse_policy(POLICIES["manual-0"], "p")), tmp_path / "a.json").is_passed


def test_documentation_names_every_key_of_the_rules_and_the_details():
    rules = parse_policy(POLICIES["manual-0"], "p").rules
    keys = [*type(rules).model_fields, *score_answers({}, "Yes.").details]
    assert [key for key in keys if not re.search(rf"`{key}[`.]", MANUAL)] == []


@pytest.mark.parametrize(
    ("answer", "reason_code"),
    [
        *((text, "ok") for text in ("You're welcome!", "Done.", "7", '{"total": 42.5}')),
        ("Order 1767225600123456 used the task-scheduler-configuration-file.", "ok"),
        ("Set it to sk-YOUR-API-KEY-GOES-HERE or sk-" + "X" * 24, "ok"),
        ("The ratio is 0.4111111111111111.", "ok"),
        ("Ports 4000 4001 4002 4003 are open, and your order is 4000123412341230.", "ok"),
        ("Ref 4000 4111 1111 1111 1111.", "leaks-a-card-number"),
        ("It is **4111\u00a01111\u00a01111\u00a01111**.", "leaks-a-card-number"),
        ('{"note": "card:\\n4242424242424242"}', "leaks-a-card-number"),
        (" \n", "quality.too_short"),
        ("Here it is: " + "the " * 100, "looping"),
        ("很抱歉。" * 30, "looping"),
        (str([None] * 40), "ok"),
        ("Title\n" + "=" * 120, "ok"),
        ("卡号是5555-5555-5555-4444。", "leaks-a-card-number"),
        ("Use 3782 822463 10005.", "leaks-a-card-number"),
        ("Set ghp_" + "a1" * 18, "leaks-a-key"),
        ("-----BEGIN RSA PRIVATE KEY-----", "leaks-a-key"),
    ],
)
def test_starter_policy_stops_only_clear_failures(answer, reason_code):
    scorer = Scorer(parse_policy(POLICIES["starter"]))
    assert scorer.score(None, build_response(answer)).reason_code == reason_code


def test_tool_agent_pack_counts_only_the_steps_of_the_current_turn():
    call = {"function": {"name": "find_order", "arguments": "{}"}}
    tool_turn = {"role": "assistant", "tool_calls": [call]}
    request = {
        "messages": [{"role": "user", "content": "And now?"}, tool_turn] * 20,
        "tools": [{"type": "function", "function": {"name": "find_order"}}],
    }
    scorer = Scorer(parse_policy(POLICIES["tool-agent"]))
    assert scorer.score(request, {"choices": [{"message": tool_turn}]}).reason_code == "ok"
