from types import SimpleNamespace

import pytest
from aiokafka.protocol.fetch import FetchRequest

from scoregate_processor.kafka.fetch_session import FetchSession, SessionFetchRequest


def prepare_fetch(session, offsets, api_version=11):
    """Return the session id, the epoch, and the listed and the removed partitions."""
    topics = [("t", [(partition, offset, 100) for partition, offset in offsets.items()])]
    request = SessionFetchRequest(FetchRequest(100, 1, 100, 1, topics), session)
    fields = request.prepare({FetchRequest.API_KEY: (0, api_version)}).to_object()
    return (
        fields.get("session_id"),
        fields.get("session_epoch"),
        [entry["partition"] for topic in fields["topics"] for entry in topic["partitions"]],
        [topic["partitions"] for topic in fields.get("forgotten_topics_data", [])],
    )


def build_response(session_id=5, error_code=0):
    return SimpleNamespace(API_VERSION=11, session_id=session_id, error_code=error_code)


def test_request_lists_only_changed_partitions():
    session = FetchSession()
    assert prepare_fetch(session, {0: 0, 1: 0, 2: 0}) == (0, 0, [0, 1, 2], [])
    session.record_response(build_response())
    assert prepare_fetch(session, {0: 0, 1: 9}) == (5, 1, [1], [[2]])
    session.record_response(build_response())
    assert prepare_fetch(session, {0: 0, 1: 9, 2: 0}) == (5, 2, [2], [])


@pytest.mark.parametrize(
    ("response", "expected_session_id"),
    [(None, 5), (build_response(0, error_code=70), 0), (build_response(0), 0)],
    ids=["failed request", "evicted session", "no session"],
)
def test_request_lists_every_partition_once_the_session_is_lost(response, expected_session_id):
    session = FetchSession()
    prepare_fetch(session, {0: 0, 1: 0})
    session.record_response(build_response())
    prepare_fetch(session, {0: 0, 1: 0})
    session.record_response(response)
    assert prepare_fetch(session, {0: 0, 1: 0}) == (expected_session_id, 0, [0, 1], [])


def test_broker_without_sessions_gets_every_partition():
    session = FetchSession()
    for _ in range(2):
        assert prepare_fetch(session, {0: 0, 1: 0}, api_version=6) == (None, None, [0, 1], [])
        session.record_response(SimpleNamespace(API_VERSION=6))
