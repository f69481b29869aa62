"""Runs cases/*.yaml through the loader, the event reader and the scorer.

A case has `policy` (the quality-scorer block) or `policy_text` (a whole file). Then it has either
`refused`, the texts that its error must hold, or `inputs`. An input has `answer`, `message` or
`response`; perhaps `query`, `context`, `verdictan` or `request`; and `expect`, which maps dotted
paths into the decision to a value or to `{min, max}`.
"""

import json
from pathlib import Path

import pytest
import yaml

from scoregate_schemas import read_event
from scoregate_scorer import PolicyError, Scorer
from scoregate_scorer.decision_builder import DecisionBuilder
from scoregate_scorer.lint.load import parse_policy
from tests.support.policies import build_policy_file, build_response

CASES = [
    case
    for file in sorted(Path(__file__).with_name("cases").glob("*.yaml"))
    for case in yaml.safe_load(file.read_bytes())
]


def parametrize_cases(key):
    return pytest.mark.parametrize("case", [c for c in CASES if key in c], ids=lambda c: c["name"])


def load_case_policy(case):
    text = case.get("policy_text", "").encode()
    data = text or b"pack: {version: 1.0.0}\n" + build_policy_file(case["policy"])
    return parse_policy(data, "p.yaml", allow_unsupported=True)


def build_event(case_input):
    extension = case_input.get("verdictan", {})
    if "context" in case_input:
        extension = extension | {
            "context_documents": [{"content": c} for c in case_input["context"]]
        }
    question = case_input.get("query", "Where is my parcel?")
    request = {"messages": [{"role": "user", "content": question}]}
    response = build_response(case_input.get("answer"))
    response["choices"][0]["message"] |= case_input.get("message", {})
    event = {"event_id": "e", "request": request | {"verdictan": extension}, "response": response}
    return json.dumps(
        event | {k: case_input[k] for k in ("request", "response") if k in case_input}
    ).encode()


def get_by_path(value, path):
    for step in path.split("."):
        value = dict(enumerate(value)).get(int(step)) if isinstance(value, list) else value[step]
    return value


@parametrize_cases("inputs")
def test_each_answer_gets_the_expected_decision(case):
    scorer = Scorer(load_case_policy(case))
    for index, case_input in enumerate(case["inputs"]):
        raw = build_event(case_input)
        decision = DecisionBuilder(scorer).build_decision(raw, read_event(raw))
        for path, expected in case_input["expect"].items():
            actual = get_by_path(decision, path)
            is_match = (
                expected["min"] <= actual <= expected["max"]
                if type(expected) is dict
                else actual == expected
            )
            assert is_match, f"input {index}: {path} is {actual!r}, not {expected!r}"


@parametrize_cases("refused")
def test_bad_policy_is_rejected_by_name(case):
    with pytest.raises(PolicyError) as error:
        load_case_policy(case)
    assert [text for text in case["refused"] if text not in str(error.value)] == []
