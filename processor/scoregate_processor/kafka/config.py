"""The cluster's addresses, topics and credentials. It imports no client, to keep the CLI fast."""

import os
import re
from dataclasses import dataclass, field, fields
from typing import Any, Literal, Self, get_args

from scoregate_schemas.errors import InputError

TopicKind = Literal[
    "responses",
    "decisions",
    "receipts",
    "replays",
    "policies",
    "dead-letters",
    "prefixes",
    "prefix-decisions",
]

TOPIC_KINDS: tuple[TopicKind, ...] = get_args(TopicKind)
# These are named after another topic, so that only its workers can decide a stream's prefixes.
PREFIX_TOPIC_PARENTS: dict[TopicKind, TopicKind] = {
    "prefixes": "responses",
    "prefix-decisions": "decisions",
}
_PREFIX_TOPIC_SUFFIX = ".prefixes"
PROTOCOLS = ("PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL")
MECHANISMS = ("PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER")
COMPRESSION_TYPES = ("zstd", "lz4", "snappy", "gzip", "none")

# An 8 MiB event with its key and headers, even if compression makes it larger.
DEFAULT_MAX_MESSAGE_BYTES = 9 * 2**20
_LOWEST_MESSAGE_LIMIT_BYTES = 64 * 2**10
# RFC 7628: the key `auth` is reserved for the token.
_SASL_EXTENSION = re.compile(r"(?!auth=)([A-Za-z]+)=([ -~]+)")


def _define_setting(
    default: Any, help_text: str, *, is_secret: bool = False, **metadata: Any
) -> Any:
    return field(default=default, repr=not is_secret, metadata={"help": help_text, **metadata})


@dataclass(frozen=True)
class Cluster:
    """Each field is an option of the Kafka commands, and a `SCOREGATE_*` variable."""

    brokers: str = _define_setting("localhost:9092", "Comma-separated bootstrap addresses.")
    topic_prefix: str = _define_setting("scoregate", "Topics are PREFIX.responses and so on.")
    responses_topic: str | None = _define_setting(None, "Overrides this topic's name.")
    decisions_topic: str | None = _define_setting(None, "Overrides this topic's name.")
    receipts_topic: str | None = _define_setting(None, "Overrides this topic's name.")
    replays_topic: str | None = _define_setting(None, "Overrides this topic's name.")
    policies_topic: str | None = _define_setting(None, "Overrides this topic's name.")
    dead_letters_topic: str | None = _define_setting(None, "Overrides this topic's name.")
    partitions: int = _define_setting(12, "Used when creating a topic.")
    retention_days: int = _define_setting(7, "Used when creating a topic.")
    dead_letter_retention_days: int = _define_setting(30, "Used when creating that topic.")
    max_message_bytes: int = _define_setting(
        DEFAULT_MAX_MESSAGE_BYTES, "The max.message.bytes to request when creating a topic."
    )
    compression: str = _define_setting(
        "zstd", "The codec for produced records.", choices=COMPRESSION_TYPES
    )
    security_protocol: str = _define_setting(
        "PLAINTEXT", "Kafka's security.protocol.", choices=PROTOCOLS
    )
    ssl_ca_file: str | None = _define_setting(
        None, "PEM file of the CAs to trust, instead of the system's."
    )
    ssl_cert_file: str | None = _define_setting(None, "PEM certificate, for mutual TLS.")
    ssl_key_file: str | None = _define_setting(None, "PEM key of that certificate.")
    ssl_key_password: str | None = _define_setting(None, "If the key is encrypted.", is_secret=True)
    sasl_mechanism: str = _define_setting("PLAIN", "With a SASL protocol.", choices=MECHANISMS)
    sasl_username: str | None = _define_setting(None, "For PLAIN and SCRAM.")
    sasl_password: str | None = _define_setting(
        None, "Prefer the environment variable.", is_secret=True
    )
    sasl_token_file: str | None = _define_setting(
        None, "For OAUTHBEARER; read for each connection."
    )
    sasl_extensions: str | None = _define_setting(
        None, "For OAUTHBEARER: comma-separated KEY=VALUE pairs."
    )

    def __post_init__(self) -> None:
        if "@" in self.brokers:  # Not quoted, as it can hold a password.
            raise InputError("a broker address must be HOST:PORT, with no user or password")
        for address in self.addresses:
            match = re.fullmatch(r"(\[[\w:.%]+\]|[\w.-]+)(?::(\d{1,5}))?", address)
            if not match or int(match[2] or 0) > 65535:
                raise InputError(f"a broker address must be HOST:PORT, got {address!r}")
        for name in ("partitions", "retention_days", "dead_letter_retention_days"):
            if (value := getattr(self, name)) < 1:
                raise InputError(f"{name.replace('_', '-')} must be at least 1, got {value}")
        if not _LOWEST_MESSAGE_LIMIT_BYTES <= self.max_message_bytes < 2**31:
            raise InputError(
                f"max-message-bytes must be at least {_LOWEST_MESSAGE_LIMIT_BYTES} "
                f"and below {2**31}, got {self.max_message_bytes}"
            )
        self._validate_topics()
        self._validate_security()

    @classmethod
    def from_env(cls, **provided: Any) -> Self:
        """Read the `SCOREGATE_*` variables for the settings that are not in `provided`."""
        for setting in fields(cls):
            if text := os.environ.get(f"SCOREGATE_{setting.name.upper()}"):
                choices = {choice.lower(): choice for choice in setting.metadata.get("choices", ())}
                text = choices.get(text.lower(), text)
                provided.setdefault(setting.name, int(text) if setting.type is int else text)
        return cls(**provided)

    @property
    def addresses(self) -> list[str]:
        return [address.strip() for address in self.brokers.strip(", ").split(",")]

    @property
    def is_tls_enabled(self) -> bool:
        return self.security_protocol.endswith("SSL")

    @property
    def is_sasl_enabled(self) -> bool:
        return self.security_protocol.startswith("SASL")

    @property
    def sasl_extension_values(self) -> dict[str, str]:
        pairs = self.sasl_extensions.split(",") if self.sasl_extensions else []
        matches = [_SASL_EXTENSION.fullmatch(pair.strip()) for pair in pairs]
        if not all(matches):
            raise InputError("--sasl-extensions must be KEY=VALUE pairs with alphabetic keys")
        return {match[1]: match[2] for match in matches if match}

    def get_topic(self, kind: TopicKind) -> str:
        if parent_kind := PREFIX_TOPIC_PARENTS.get(kind):
            return self.get_topic(parent_kind) + _PREFIX_TOPIC_SUFFIX
        return getattr(self, f"{kind.replace('-', '_')}_topic") or f"{self.topic_prefix}.{kind}"

    def _validate_topics(self) -> None:
        topics = [self.get_topic(kind) for kind in TOPIC_KINDS]
        for topic in topics:
            if not re.fullmatch(r"[A-Za-z0-9._-]{1,249}", topic):
                raise InputError(
                    f"a topic name must have only letters, digits and ._-, got {topic!r}"
                )
            if topics.count(topic) > 1:
                raise InputError(f"the topic {topic} cannot serve two purposes")
        if sum(map(is_prefix_topic, topics)) > len(PREFIX_TOPIC_PARENTS):
            raise InputError(f"a topic name cannot end in {_PREFIX_TOPIC_SUFFIX}")

    def _validate_security(self) -> None:
        """Reject a security setting that would be ignored, since the user relies on it."""
        provided = set()
        for setting in fields(self):
            value, choices = getattr(self, setting.name), setting.metadata.get("choices")
            if choices and value not in choices:
                raise InputError(f"{_format_option(setting.name)} is one of {', '.join(choices)}")
            if value and value != setting.default:
                provided.add(setting.name)
        for name in sorted(provided):
            if name.startswith("ssl_") and not self.is_tls_enabled:
                raise InputError(
                    f"{_format_option(name)} needs --security-protocol SSL or SASL_SSL"
                )
            if name.startswith("ssl_key_") and not self.ssl_cert_file:
                raise InputError(f"{_format_option(name)} needs --ssl-cert-file")
            if name.startswith("sasl_") and not self.is_sasl_enabled:
                protocols = "SASL_SSL or SASL_PLAINTEXT"
                raise InputError(f"{_format_option(name)} needs --security-protocol {protocols}")
        if self.is_sasl_enabled:
            self._validate_credentials(provided)

    def _validate_credentials(self, provided: set[str]) -> None:
        mechanism, is_oauth = self.sasl_mechanism, self.sasl_mechanism == "OAUTHBEARER"
        required = {
            "sasl_token_file": is_oauth,
            "sasl_username": not is_oauth,
            "sasl_password": not is_oauth,
        }
        if self.sasl_extension_values and not is_oauth:
            raise InputError(f"--sasl-mechanism {mechanism} does not use --sasl-extensions")
        for name, is_required in required.items():
            if is_required != (name in provided):
                verb = "needs" if is_required else "does not use"
                raise InputError(f"--sasl-mechanism {mechanism} {verb} {_format_option(name)}")


def is_prefix_topic(topic: str) -> bool:
    return topic.endswith(_PREFIX_TOPIC_SUFFIX)


def _format_option(name: str) -> str:
    return f"--{name.replace('_', '-')}"
