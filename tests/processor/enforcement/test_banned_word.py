"""A banned word in any string of a response or stream cannot reach the caller.

The response passes through the gateway's redaction, a worker's event parser and the scorer.
"""

import json

import pytest

from scoregate_processor.client.event_encoding import encode_event, prepare_request
from scoregate_schemas.event import read_event
from scoregate_schemas.providers.registry import ADAPTERS
from scoregate_scorer import Scorer
from tests.schemas.providers.samples import SAMPLES, assemble_stream
from tests.schemas.providers.test_contract import BANNED_WORD, generate_replacements, is_exempt
from tests.support.policies import build_policy

pytestmark = pytest.mark.parametrize("adapter", ADAPTERS, ids=lambda adapter: adapter.name)

SCORER = Scorer(build_policy({"assertions": [{"type": "not-contains", "value": BANNED_WORD}]}))
# Fields that no adapter knows, with names that resemble exempt ones.
UNKNOWN_FIELDS = {"text": "a", "session_id": "b", "trace": {"name": "c", "status": "d"}}


def score_response(adapter, response):
    request = prepare_request(SAMPLES[adapter.name].request, api=adapter.name)
    event = read_event(encode_event("e1", request, response, max_event_bytes=2**20))
    return SCORER.score(event.request, event.response).outcome


def generate_responses(adapter):
    samples = SAMPLES[adapter.name]
    yield from generate_replacements(samples.response | UNKNOWN_FIELDS, BANNED_WORD)
    for path, events in generate_replacements(samples.stream_events, BANNED_WORD):
        if not is_exempt(path):
            yield path, assemble_stream(adapter, adapter.encode_stream(events))


def test_response_without_the_word_is_allowed(adapter):
    assert score_response(adapter, SAMPLES[adapter.name].response | UNKNOWN_FIELDS) == "allow"


def test_word_in_any_string_is_blocked_and_absent_from_the_fallback(adapter):
    for path, response in generate_responses(adapter):
        if not is_exempt(path):
            assert score_response(adapter, response) == "block", path
            fallback_response = adapter.build_fallback_response({}, response, "Sorry.")
            assert BANNED_WORD not in json.dumps(fallback_response), path
