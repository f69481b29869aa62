"""What a response says about its decision, in its body and in its headers."""

from functools import lru_cache
from string import punctuation
from urllib.parse import quote

from scoregate_schemas import Decision
from scoregate_schemas.codec import Body, decode_json, encode_json
from scoregate_schemas.decision import UNAVAILABLE
from scoregate_schemas.extension import EXTENSION_KEY

_HEADER_SAFE_CHARS = punctuation.replace("%", "") + " "
_MAX_HEADER_CHARS = 1024
_ENCODED_EXTENSION_KEY = encode_json(EXTENSION_KEY)


class DecisionAnnotation:
    def __init__(self, decision: Decision, wait_seconds: float = 0) -> None:
        self.decision = decision
        fields: Body = {
            "verdict": decision.verdict.upper(),
            "reason_code": decision.reason_code,
            "config_version": decision.policy.version,
            "request_id": decision.event_id,
            "latency_ms": round(wait_seconds * 1000),
        }
        if error_code := decision.details.get("error_code"):
            fields["error_code"] = error_code
        if decision.retry_number:
            fields["retries"] = decision.retry_number
        self.body_fields: Body = {EXTENSION_KEY: {"decision": fields}}
        self.headers = {
            "x-request-id": _encode_event_id(decision.event_id),
            "x-verdictan-verdict": fields["verdict"],
            "x-verdictan-reason-code": _encode_header_value(decision.reason_code),
            "x-verdictan-config-version": _encode_header_value(decision.policy.version),
            "x-verdictan-latency-ms": str(fields["latency_ms"]),
        }

    @property
    def result(self) -> str:
        """The request's label in the metrics."""
        if self.decision.reason_code == UNAVAILABLE:
            return "unavailable"
        return "mask" if self.decision.action == "mask" else self.decision.outcome

    def add_to_json(self, object_json: bytes) -> bytes:
        """Append to the provider's own bytes, so that no number or escape is rewritten."""
        if _ENCODED_EXTENSION_KEY in object_json:
            fields = decode_json(object_json)
            if EXTENSION_KEY in fields:
                return encode_json(fields | self.body_fields)
        unclosed_json = object_json.rstrip()[:-1]
        separator = b"" if unclosed_json.rstrip().endswith(b"{") else b","
        return b"".join([unclosed_json, separator, encode_json(self.body_fields)[1:]])


def _encode_event_id(event_id: str) -> str:
    """The caller of a check route can choose any id."""
    is_plain = event_id.isascii() and event_id.isalnum()
    return event_id if is_plain else _encode_header_value.__wrapped__(event_id)


@lru_cache(maxsize=256)
def _encode_header_value(text: str) -> str:
    """Names come from the policy, and can contain line breaks or any script."""
    return quote(text, safe=_HEADER_SAFE_CHARS)[:_MAX_HEADER_CHARS].strip()
