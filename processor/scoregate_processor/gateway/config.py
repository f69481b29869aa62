"""The gateway's settings, apart from those of its `DecisionClient`."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from scoregate_schemas.credentials import is_credential_key
from scoregate_schemas.errors import InputError

# A stream wraps each token in about 200 bytes, so it may be this much larger than a body.
_STREAM_SIZE_FACTOR = 8


@dataclass(frozen=True, kw_only=True)
class GatewayConfig:
    upstream_url: str | None
    check_token: str | None = field(repr=False)
    is_on_loopback: bool
    is_observing: bool
    is_incremental: bool
    metadata_headers: Sequence[str]  # in lower case
    policy_header: str | None  # in lower case
    max_body_bytes: int
    body_timeout_seconds: float
    keep_alive_delay_seconds: float

    def __post_init__(self) -> None:
        if not (self.upstream_url or self.check_token or self.is_on_loopback):
            raise InputError(
                "there is nothing to serve: set --upstream, or --check-token-file for /v1/check"
            )
        for name in self.metadata_headers:
            if is_credential_key(name):
                raise InputError(f"the header {name} holds a credential, so it cannot be metadata")
        if self.policy_header and is_credential_key(self.policy_header):
            raise InputError(
                f"the header {self.policy_header} holds a credential, so it cannot name the policy"
            )

    @property
    def max_stream_bytes(self) -> int:
        return self.max_body_bytes * _STREAM_SIZE_FACTOR
