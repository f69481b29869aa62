import asyncio
import gc
import weakref

import pytest

from scoregate_processor.client.event_encoding import prepare_request
from scoregate_processor.enforcement import (
    PendingExchange,
    Release,
    Replace,
    Withhold,
    enforce_policy,
)
from scoregate_schemas import Decision
from scoregate_schemas.errors import ProviderError
from scoregate_schemas.providers.registry import get_adapter
from tests.support.events import VALID_ANSWER, build_chat_response


class InMemoryDecisionClient:
    """The test resolves `decision` in place of a worker."""

    timeout_seconds = 20

    def __init__(self):
        self.decision = asyncio.get_running_loop().create_future()
        self.published_options = []

    def resolve_decision(self, outcome):
        self.decision.set_result(Decision.model_construct(outcome=outcome, fallback_message="No."))

    def decide_prepared(self, _request, _response, **options):
        self.published_options.append(options)
        return self.decision

    def observe_prepared(self, _request, _response, **options):
        self.published_options.append(options)
        return Decision.model_construct(outcome="allow")


@pytest.fixture
async def client():
    return InMemoryDecisionClient()


def build_exchange(load_response=lambda: build_chat_response(VALID_ANSWER)):
    request = prepare_request({"messages": [{"role": "user", "content": "Where?"}]})
    return PendingExchange(get_adapter("chat"), request, load_response, provider_seconds=0.25)


@pytest.mark.parametrize(
    ("outcome", "action_type"), [("allow", Release), ("fallback", Replace), ("block", Withhold)]
)
async def test_outcome_selects_the_action(client, outcome, action_type):
    client.resolve_decision(outcome)
    action = await enforce_policy(client, build_exchange())
    assert isinstance(action, action_type)
    assert VALID_ANSWER not in str(action)
    assert client.published_options[0]["latency_ms"] == 250


async def test_observed_exchange_is_released_without_a_decision(client):
    assert isinstance(await enforce_policy(client, build_exchange(), is_observed=True), Release)
    assert len(client.published_options) == 1


@pytest.mark.parametrize("is_observed", [False, True])
async def test_provider_error_is_raised_and_not_published(client, is_observed):
    exchange = build_exchange(lambda: {"error": {"code": 429}})
    with pytest.raises(ProviderError):
        await enforce_policy(client, exchange, is_observed=is_observed)
    assert client.published_options == []


async def test_parsed_response_is_freed_during_the_wait(client):
    class ReferenceableBody(dict):
        pass

    references = []

    def load_response():
        references.append(
            weakref.ref(response := ReferenceableBody(build_chat_response(VALID_ANSWER)))
        )
        return response

    task = asyncio.create_task(enforce_policy(client, build_exchange(load_response)))
    await asyncio.sleep(0)
    gc.collect()
    assert [reference() for reference in references] == [None]
    client.resolve_decision("fallback")
    assert (await task).response["choices"][0]["message"]["content"] == "No."
