import json
from pathlib import Path

import pytest
from hypothesis import given
from pydantic import TypeAdapter

from scoregate_schemas.details import Details
from scoregate_schemas.details_reader import get_nli_source, is_inconclusive, list_check_results
from tests.support.policies import build_policy, score_answers
from tests.support.strategies import generate_mutations

EXAMPLE = json.loads((Path(__file__).parents[2] / "schemas/examples/v1/decision.json").read_bytes())
RULES = """
    min_output_chars: 3
    reading: {strip_thinking: true}
    thresholds: {min_accuracy: 0.9, min_relevancy: 0.1}
    assertions: [{type: not-contains, name: ban, value: operas, mode: audit}]
"""
REQUEST = {"verdictan": {"context_documents": ["The depot opens at nine."]}}
DETAILS = score_answers(RULES, "<think></think>Penguins compose operas.", request=REQUEST).details


def test_checks_are_listed_with_status_and_reason_code():
    results = list_check_results(DETAILS, build_policy(RULES).build_record().document)
    assert [(r.name, r.status, r.reason_code) for r in results] == [
        ("length", "passed", "quality.too_short"),
        ("sentences", "recorded", "quality.too_few_sentences"),
        ("relevancy", "skipped", "quality.relevancy_below_threshold"),
        ("nli_entailment", "failed", "quality.accuracy_below_threshold"),
        ("base_aggregate", "recorded", None),
        ("aggregate", "recorded", "quality.aggregate_below_threshold"),
        ("ban", "failed", "ban"),
    ]
    assert not results[-1].is_gating
    assert results[-1].locations == ({"part": "answer", "index": 0, "start": 32, "end": 38},)


def test_failed_checks_of_the_wire_example_are_its_failures():
    results = list_check_results(EXAMPLE["details"])
    failures = [result.reason_code for result in results if result.status == "failed"]
    assert failures == EXAMPLE["details"]["failures"]


@pytest.mark.parametrize("details", [DETAILS, EXAMPLE["details"]])
def test_details_match_their_type(details):
    assert TypeAdapter(Details).validate_python(details, strict=True) == details


@given(generate_mutations(DETAILS).filter(lambda details: isinstance(details, dict)))
def test_malformed_details_give_only_numeric_scores(details):
    assert {type(r.score) for r in list_check_results(details)} <= {int, float, type(None)}


@pytest.mark.parametrize(
    ("calls", "expected"), [(["judge"], False), (["judge", "nli"], True), ([], True)]
)
def test_failed_judge_alone_leaves_a_decision_conclusive(calls, expected):
    details = {"failed_calls": [{"call": call} for call in calls]}
    assert is_inconclusive({"degraded": True, "details": details}) == expected


def test_nli_source_tells_the_endpoint_from_the_local_score():
    assert get_nli_source(DETAILS) == "local"
    assert get_nli_source(DETAILS | {"nli_external": True}) == "endpoint"
    assert get_nli_source(EXAMPLE["details"]) is None
