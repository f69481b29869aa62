"""Events come from anywhere. Whatever they hold, every check gives a result or a stated error."""

import json

from hypothesis import given, settings

from scoregate_schemas import Decision, InvalidEvent, read_event
from scoregate_schemas.codec import encode_json
from scoregate_scorer import Scorer
from scoregate_scorer.decision_builder import DecisionBuilder
from tests.support.heaviest import build_heaviest_rules
from tests.support.policies import build_policy
from tests.support.strategies import generate_mutations

BUILDER = DecisionBuilder(Scorer(build_policy(build_heaviest_rules())))
CALL = {"name": "find", "arguments": '{"id": 7}'}
EVENT = {
    "event_id": "e",
    "request": {
        "messages": [{"role": "user", "content": [{"type": "text", "text": "Where is it?"}]}],
        "tools": [{"type": "function", "function": {"name": "find", "parameters": {}}}],
        "verdictan": {
            "context_documents": [{"content": "It is in Leeds.", "id": "d1"}],
            "trajectory": [{"type": "tool", "name": "find"}],
            "trace": {"spans": [{"name": "llm", "status": "ok", "duration_ms": 5}]},
            "industry": "legal",
            "latency_ms": 5,
        },
    },
    "response": {
        "usage": {"cost": 0.1},
        "choices": [
            {"message": {"content": "In Leeds."}, "logprobs": {"content": [{"logprob": -1}]}},
            {"message": {"tool_calls": [{"function": CALL}]}},
        ],
        "output": [{"type": "function_call", **CALL}],
    },
}


@settings(max_examples=500)
@given(generate_mutations(EVENT))
def test_mutated_event_is_invalid_or_decided(event):
    raw = json.dumps(event).encode()
    try:
        parsed_event = read_event(raw)
    except InvalidEvent:
        return
    decision = Decision.model_validate_json(encode_json(BUILDER.build_decision(raw, parsed_event)))
    # An exception that no check expected shows as its bare class name.
    errors = [entry.get("error", "") for entry in decision.details["assertions"]]
    assert not [error for error in errors if error.isidentifier()]
