import asyncio
import threading
from contextlib import asynccontextmanager

import pytest
from aiohttp.test_utils import TestClient, TestServer

from scoregate_processor.nli.app import MAX_BODY_BYTES, build_application
from scoregate_processor.nli.batcher import Batcher
from scoregate_processor.nli.entailment import EntailmentResult
from scoregate_processor.runtime.task_group import open_task_group


class BlockingModel:
    """Scores a hypothesis by its length, once `unblocked` is set."""

    def __init__(self):
        self.unblocked, self.batches = threading.Event(), []
        self.unblocked.set()

    def __call__(self, nli_requests):
        self.batches.append([nli_request.hypothesis for nli_request in nli_requests])
        assert self.unblocked.wait(30)
        if nli_requests[0].hypothesis == "crash":
            raise RuntimeError("inference failed")
        return [EntailmentResult(len(request.hypothesis) / 100, []) for request in nli_requests]


@pytest.fixture
def model():
    return BlockingModel()


@asynccontextmanager
async def serve_model(model, token="", **options):
    batcher = Batcher(model, **options)
    async with (
        open_task_group(batcher.run()),
        TestClient(TestServer(build_application(batcher, token))) as client,
    ):
        client.batcher = batcher
        try:
            yield client
        finally:
            model.unblocked.set()


def submit_request(client, hypothesis="It is.", **options):
    body = {"premise": "So it is.", "hypothesis": hypothesis}
    return asyncio.ensure_future(client.post("/v1/nli", json=body, **options))


async def wait_until(condition):
    async with asyncio.timeout(20):
        while not condition():
            await asyncio.sleep(0.005)


async def test_queued_requests_share_a_batch_and_get_their_own_scores(model):
    async with serve_model(model, timeout_seconds=30) as client:
        model.unblocked.clear()
        pending_responses = [submit_request(client, "a")]
        await wait_until(lambda: model.batches)
        single_request_seconds = client.batcher.wait_seconds
        pending_responses += [submit_request(client, "a" * n) for n in (2, 3, 4)]
        await wait_until(lambda: client.batcher.wait_seconds > 3.5 * single_request_seconds)
        model.unblocked.set()
        responses = [await (await response).json() for response in pending_responses]
    assert responses == [{"entailment": n / 100, "claim_predictions": []} for n in (1, 2, 3, 4)]
    assert list(map(len, model.batches)) == [1, 3]


async def test_overload_is_rejected_immediately_and_the_service_recovers(model):
    async with serve_model(model) as client:
        model.unblocked.clear()
        pending_responses = [submit_request(client, "a" * 2000) for _ in range(30)]
        await wait_until(lambda: sum(response.done() for response in pending_responses) >= 7)
        model.unblocked.set()
        responses = await asyncio.gather(*pending_responses)
        assert sorted(response.status for response in responses) == [200] * 23 + [503] * 7
        assert {
            response.headers["Retry-After"] for response in responses if response.status == 503
        } == {"1"}
        assert (await submit_request(client)).status == 200


async def test_timed_out_request_is_rejected_and_never_scored(model):
    async with serve_model(model, timeout_seconds=1) as client:
        model.unblocked.clear()
        first = submit_request(client, "first")
        await wait_until(lambda: model.batches)
        assert [(await submit_request(client, "late")).status, (await first).status] == [503, 503]
        model.unblocked.set()
        await wait_until(lambda: not client.batcher.wait_seconds)
    assert model.batches == [["first"]]


async def test_a_failed_batch_does_not_stop_the_service(model):
    async with serve_model(model) as client:
        assert [(await submit_request(client, text)).status for text in ("crash", "fine")] == [
            500,
            200,
        ]


@pytest.mark.parametrize(
    ("header", "status"),
    [
        ("Bearer s3cret", 200),
        ("bearer s3cret", 200),
        ("Bearer é", 401),
        ("Basic s3cret", 401),
        ("", 401),
    ],
)
async def test_token_is_required_for_scoring_but_not_for_probes(model, header, status):
    async with serve_model(model, token="s3cret") as client:
        assert (await submit_request(client, headers={"Authorization": header})).status == status
        assert (await client.get("/readyz")).status == 200


@pytest.mark.parametrize(
    ("body", "status", "cause"),
    [
        (b"{", 400, "not JSON"),
        (b"[]", 400, '"premise"'),
        (b'{"premise": "a", "hypothesis": 1}', 400, '"hypothesis"'),
        pytest.param(b" " * (MAX_BODY_BYTES + 1), 413, "over 1,048,576 bytes", id="huge"),
    ],
)
@pytest.mark.filterwarnings("ignore:Sending a large body")
async def test_invalid_body_gets_an_error_with_the_cause(model, body, status, cause):
    async with serve_model(model) as client:
        response = await client.post("/", data=body)
        assert response.status == status
        assert cause in (await response.json())["error"]
    assert model.batches == []
