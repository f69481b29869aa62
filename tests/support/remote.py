"""Builders of policies that make remote calls, and an exchange to score with them."""

from scoregate_scorer import Scorer
from scoregate_scorer.policy.model import Policy
from tests.support.models import build_completion

RUBRIC = {"type": "llm-rubric", "value": "Is helpful."}
ANSWER = "Your parcel is in Leeds."
REQUEST = {
    "messages": [{"role": "user", "content": "Where is my parcel?"}],
    "verdictan": {"context_documents": ["The parcel is in Leeds.", "It left on Friday."]},
}
RESPONSE = build_completion(ANSWER)
CALL = {"type": "function", "function": {"name": "track", "arguments": '{"id": "PX-1"}'}}
TOOL_TURN = {"choices": [{"message": {"role": "assistant", "tool_calls": [CALL]}}]}


def build_scorer(*assertions, concurrency=None, **rules):
    policy = Policy.model_validate({"rules": {"assertions": assertions, **rules}})
    return Scorer(policy, concurrency=concurrency)


def build_graded_scorer(models, concurrency=None, **options):
    return build_scorer(
        RUBRIC, grader=models.grader.build_section(**options), concurrency=concurrency
    )


def get_first_assertion(result):
    return result.details["assertions"][0]


def get_last_prompt(service):
    return service.requests[-1].body["messages"][0]["content"]
