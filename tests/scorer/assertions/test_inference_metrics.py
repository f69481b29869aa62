from math import log

import pytest

from tests.support.assertions import build_scorer, get_config_error, get_status, run_assertion
from tests.support.policies import build_response


@pytest.mark.parametrize(
    ("cost", "expected"),
    [(0, "passed"), ("0.01", "passed"), (0.011, "failed")]
    + [(invalid, "error") for invalid in (None, True, -1, "NaN", "free", {}, 10**400)],
    ids=lambda value: str(value)[:9],
)
def test_a_cost_is_a_number_or_an_error(cost, expected):
    assert get_status("cost", "x", {"verdictan": {"cost": cost}}, max_cost=0.01) == expected


def test_paths_reach_into_the_response_and_into_lists():
    response = build_response("x") | {"usage": {"cost": 2}, "bills": [{"usd": 0.5}]}
    assert build_scorer("cost", {"max_cost": 1}).score({}, response).outcome == "block"
    config = {"max_cost": 1, "paths": ["bills.1.usd", "bills.0.usd"]}
    assert build_scorer("cost", config).score({}, response).outcome == "allow"


def test_perplexity_comes_from_the_logprobs_of_either_api():
    tokens = [{"logprob": log(1 / 2)}, {"logprob": log(1 / 8)}]
    part = {"type": "output_text", "text": "x", "logprobs": tokens}
    chat = {"choices": [{"message": {"content": "x"}, "logprobs": {"content": tokens}}]}
    for response in (chat, {"output": [{"type": "message", "content": [part]}]}):
        result = build_scorer("perplexity-score", {}).score(
            {"verdictan": {"perplexity": 1}}, response
        )
        assert result.details["assertions"][0]["score"] == 25


def test_perplexity_falls_back_on_the_request_and_never_overflows():
    assert run_assertion("perplexity-score", "x", {"verdictan": {"perplexity": 2}})["score"] == 50
    assert get_status("perplexity", "x", max_value=2) == "error"
    unlikely = {"message": {"content": "x"}, "logprobs": {"content": [{"logprob": -9999}]}}
    assert get_status("perplexity", unlikely, max_value=2) == "failed"
    assert "max_value" in get_config_error("perplexity", max_value=0.5)
