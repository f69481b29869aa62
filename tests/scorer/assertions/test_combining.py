import pytest

from tests.support.assertions import (
    build_context_request,
    build_exchange,
    build_scorer,
    get_config_error,
    run_assertion,
)

SOURCES = [
    *({"type": "contains", "name": word, "value": word, "mode": "shadow"} for word in "abc"),
    {"type": "contains", "name": "skipped", "value": "a", "when": "tool_turn"},
]


@pytest.mark.parametrize(
    ("config", "score"),
    [
        ({}, 66.67),
        ({"min_pass_count": 2}, 100),
        ({"min_pass_count": 3}, 0),
        ({"min_pass_ratio": 0.6}, 100),
        ({"min_pass_count": 1, "min_pass_ratio": 0.7}, 0),
    ],
)
def test_a_set_counts_the_sources_that_ran(config, score):
    entry = run_assertion(
        "assert-set", "ab", preceding_assertions=SOURCES, sources=[*"abc", "skipped"], **config
    )
    assert (entry["score"], entry["details"]) == (score, {"passed": 2, "failed": ["c"]})


@pytest.mark.parametrize("type_name", ["assert-set", "max-score"])
def test_with_every_source_skipped_it_is_skipped_too(type_name):
    assert (
        run_assertion(type_name, "a", preceding_assertions=SOURCES, sources=["skipped"])["status"]
        == "skipped"
    )


def test_max_score_includes_quality_metrics():
    config = {"sources": ["a"], "include_base_metrics": True}
    scorer = build_scorer("max-score", config, SOURCES, benchmarks={"bleu_score": True})
    result = scorer.score(*build_exchange("Leeds", build_context_request("Leeds")))
    assert result.details["assertions"][-1]["details"] == {"best": "bleu"}


def test_invalid_sources_are_rejected():
    assert "twice" in get_config_error("assert-set", sources=["a", "a"])
    assert "cannot pass" in get_config_error("assert-set", sources=["a"], min_pass_count=2)
    assert "nobody" in get_config_error("max-score", sources=["nobody"])


def test_an_errored_source_is_never_negated_into_a_pass():
    cost = {"type": "cost", "name": "cheap", "mode": "shadow", "value": 1}
    scorer = build_scorer("not-assert-set", {"sources": ["cheap"]}, [cost])
    result = scorer.score(*build_exchange("Shipped."))
    assert (result.outcome, result.details["assertions"][1]["status"]) == ("block", "error")


def test_max_score_accepts_quality_metrics_without_sources():
    scorer = build_scorer(
        "max-score", {"include_base_metrics": True}, benchmarks={"bleu_score": True}
    )
    entry = scorer.score(*build_exchange("In Leeds", build_context_request("In Leeds"))).details[
        "assertions"
    ][0]
    assert (entry["score"], entry["details"]) == (100, {"best": "bleu"})
    assert "give sources" in get_config_error("max-score")
