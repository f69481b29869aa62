"""Fallback responses."""

import json

import pydantic

from tests.support.caller import (
    create_openai_client,
    post,
)
from tests.support.events import VALID_ANSWER, build_chat_response
from tests.support.gateway_policy import BANNED_ANSWER, FALLBACK_MESSAGE


def test_fallback_has_no_text_of_the_replaced_answer(fallback_stack, provider):
    response = build_chat_response(BANNED_ANSWER) | {
        "citations": [BANNED_ANSWER],
        "usage": {"total_tokens": 3},
    }
    response["choices"][0]["message"] |= {
        "reasoning": BANNED_ANSWER,
        "annotations": [BANNED_ANSWER],
    }
    provider.set_response(response)
    response = post(fallback_stack.gateway_service)
    assert "classified" not in response.text
    assert response.json()["usage"] == {"total_tokens": 3}
    assert response.headers["x-verdictan-reason-code"] == "quality.fallback"


class Ticket(pydantic.BaseModel):
    queue: str


def test_fallback_for_a_json_request_is_a_refusal(fallback_stack, provider):
    chat_request = {"model": "m", "messages": [{"role": "user", "content": "No."}]}
    responses_request = {"model": "m", "input": "No.", "text_format": Ticket}
    with create_openai_client(fallback_stack.gateway_service) as client:
        completions = [client.chat.completions.parse(**chat_request, response_format=Ticket)]
        with client.chat.completions.stream(**chat_request, response_format=Ticket) as events:
            completions.append(events.get_final_completion())
        responses = [client.responses.parse(**responses_request)]
        with client.responses.stream(**responses_request) as events:
            responses.append(events.get_final_response())
    for completion in completions:
        message = completion.choices[0].message
        assert (message.parsed, message.refusal) == (None, FALLBACK_MESSAGE)
    for response in responses:
        assert response.output_parsed is None
        assert response.output[0].content[0].refusal == FALLBACK_MESSAGE


def test_next_turn_after_a_fallback_sends_the_provider_no_unknown_id(fallback_stack, provider):
    provider.set_response({"object": "response", "output": [], "conversation": {"id": "conv_1"}})
    with create_openai_client(fallback_stack.gateway_service) as client:
        fallback = client.responses.create(model="m", input="No.", store=True)
        provider.reset_state()
        [message] = fallback.output
        question = {"role": "user", "content": VALID_ANSWER}
        for item in (message, {"type": "item_reference", "id": message.id}):
            assert (
                client.responses.create(model="m", input=[item, question]).output_text
                == VALID_ANSWER
            )
    assert fallback.conversation.id == "conv_1"
    upstream_bodies = [json.dumps(request.body) for request in provider.requests]
    assert not any(message.id in body for body in upstream_bodies)
    assert FALLBACK_MESSAGE in upstream_bodies[0]
