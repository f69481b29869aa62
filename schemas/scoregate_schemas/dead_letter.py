"""An invalid record, preserved byte for byte."""

from collections.abc import Iterable
from hashlib import sha256
from typing import Self

from pydantic import ConfigDict, Field

from scoregate_schemas.codec import Record

_HEADER_NAMES = ("source", "cause", "sha256")
_MAX_KEY_BYTES = 4096


class DeadLetter(Record):
    """On the topic, the key and value are the original's and the other fields are headers."""

    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")

    key: bytes | None = None
    value: bytes | None = None
    source: str = Field(description="TOPIC:PARTITION:OFFSET")
    cause: str
    sha256: str | None = Field(None, description="Replaces a value that is too large.")

    @classmethod
    def from_record(
        cls, key: bytes | None, value: bytes | None, headers: Iterable[tuple[str, bytes | None]]
    ) -> Self:
        values = {name: text.decode(errors="replace") for name, text in headers if text}
        fields = {"source": "", "cause": ""} | {
            name: values[name] for name in _HEADER_NAMES if name in values
        }
        return cls(key=key, value=value, **fields)

    def build_headers(self) -> list[tuple[str, bytes]]:
        return [(name, text.encode()) for name in _HEADER_NAMES if (text := getattr(self, name))]

    def replace_value_with_hash(self) -> Self:
        """Return a copy with the hash of `value`, for a topic that rejects it as too large."""
        key = self.key if len(self.key or b"") <= _MAX_KEY_BYTES else None
        digest = sha256(self.value or b"").hexdigest()
        return self.model_copy(update={"key": key, "value": None, "sha256": digest})
