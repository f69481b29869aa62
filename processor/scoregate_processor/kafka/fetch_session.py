"""Incremental fetch sessions (KIP-227), which aiokafka does not use.

The broker remembers the partitions of a session, so a request and its response list only those
that have changed. Otherwise each fetch of one record encodes and decodes every partition.
"""

from collections import defaultdict
from typing import Any

_MIN_API_VERSION = 7
_MAX_EPOCH = 2**31 - 1


class FetchSession:
    """One consumer's session with one broker. It has at most one request in flight."""

    def __init__(self) -> None:
        self._session_id = 0
        self._epoch = 0  # 0 asks for a new session, and closes the one with `_session_id`
        self._entries: dict[tuple[str, int], Any] = {}  # as the broker has them

    def reset(self) -> None:
        """Make the next request and its response list every partition."""
        self._epoch = 0

    def compact_request(self, request: Any) -> None:
        """Remove the unchanged partitions from one of aiokafka's `FetchRequest_v*` structs."""
        if request.API_VERSION < _MIN_API_VERSION:
            return
        previous_entries = self._entries if self._epoch else {}
        self._entries = {
            (topic, entry[0]): entry for topic, entries in request.topics for entry in entries
        }
        changed, removed = defaultdict(list), defaultdict(list)
        for key, entry in self._entries.items():
            if previous_entries.get(key) != entry:
                changed[key[0]].append(entry)
        for topic, partition in previous_entries.keys() - self._entries.keys():
            removed[topic].append(partition)
        request.session_id, request.session_epoch = self._session_id, self._epoch
        request.topics, request.forgotten_topics_data = [*changed.items()], [*removed.items()]

    def record_response(self, response: Any) -> None:
        """`response` is None if the request failed, when the broker's state is unknown."""
        if response is None or response.API_VERSION < _MIN_API_VERSION:
            self.reset()
            return
        # The id is 0 if the broker has evicted the session, or has no capacity for one.
        self._session_id = 0 if response.error_code else response.session_id
        self._epoch = self._epoch % _MAX_EPOCH + 1 if self._session_id else 0


class SessionFetchRequest:
    """Wraps aiokafka's `FetchRequest`, whose `topics` must still list every partition."""

    def __init__(self, request: Any, session: FetchSession) -> None:
        self.topics = request.topics
        self.response: Any = None
        self._request = request
        self._session = session

    def prepare(self, versions: Any) -> Any:
        self._session.compact_request(request_struct := self._request.prepare(versions))
        return request_struct
