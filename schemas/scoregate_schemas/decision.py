"""The result of scoring an event under a policy."""

from hashlib import sha256
from typing import Annotated, Any, Literal

from pydantic import AwareDatetime, Field, GetJsonSchemaHandler, TypeAdapter

from scoregate_schemas.codec import Body, Record
from scoregate_schemas.details import Details, UnavailableDetails

MAX_ID_CHARS = 512

Outcome = Literal["allow", "block", "fallback"]

ReleasedChars = Annotated[
    int | None,
    Field(ge=0, description="The characters of text that a stream released before its decision."),
]

RetryNumber = Annotated[
    int | None, Field(ge=0, description="1 for the first retry of a request, and so on.")
]
RetryOf = Annotated[
    str | None, Field(max_length=MAX_ID_CHARS, description="The first attempt's `event_id`.")
]

OK = "ok"
FALLBACK = "quality.fallback"
MASKED = "quality.masked"
MASK_FAILED = "quality.mask_failed"  # only from a gateway
DEFERRED = "quality.deferred"
EXPIRED = "quality.expired"
INVALID_EVENT = "quality.invalid_event"
UNKNOWN_POLICY = "quality.unknown_policy"
UNREADABLE_RESPONSE = "quality.unreadable_response"
UNAVAILABLE = "quality.unavailable"
# A prefix is allowed, unless its last full stop turns out to be inside a word.
SENTENCE_END_REQUIRED = "quality.sentence_end_required"
WHOLE_ANSWER_REQUIRED = "quality.whole_answer_required"  # only for a prefix


class PolicyStamp(Record):
    name: str
    version: str
    fingerprint: str = Field(description="A hash of the parsed policy.")


class PolicyRecord(PolicyStamp):
    """The rules behind a fingerprint, as stored on the policies topic."""

    schema_version: Literal[1] = 1
    document: Body = Field(description="The policy file's content, without defaults and secrets.")


class Source(Record):
    topic: str
    partition: int
    offset: int


class Mask(Record):
    """Hides characters in one value of the event's `response`, and in each equal value."""

    path: list[str | int] = Field(description="The keys and indices that lead to the value.")
    start: int = Field(ge=0)
    text: str = Field(pattern=r'^[*"\\]+$', description="It overwrites as many characters.")


class _DetailsSchema:
    """Documents `details` in the JSON Schema. Readers accept any object, as its keys may change."""

    def __get_pydantic_json_schema__(self, _: Any, handler: GetJsonSchemaHandler) -> Body:
        return handler(TypeAdapter(Details | UnavailableDetails | Body).core_schema)


class Decision(Record):
    """The outcome for one event. It holds no text of the prompt or the answer."""

    schema_version: Literal[1] = 1
    decision_id: str = Field(description="The same for each delivery of an event; the first wins.")
    event_id: str
    outcome: Outcome
    verdict: Literal["allow", "block"] = Field(description="A fallback is an allow.")
    reason_code: str
    action: str | None = Field(
        None, description="`retry` with the outcome `block`, or `mask` with `fallback`."
    )
    fallback_message: str | None = None
    masks: list[Mask] | None = None
    retry_number: RetryNumber = None
    retry_of: RetryOf = None
    created_at: AwareDatetime | None = Field(None, description="The event's `created_at`.")
    decided_at: AwareDatetime
    observed: bool = Field(False, description="The caller got the answer whatever the outcome.")
    partial: bool = Field(False, description="This is about a prefix of a stream.")
    released_chars: ReleasedChars = None
    degraded: bool = Field(False, description="A remote call failed during scoring.")
    policy: PolicyStamp
    scorer_version: str
    model: str | None = None
    response_id: str | None = Field(None, description="The provider's own id for the response.")
    response_model: str | None = Field(None, description="The model that the response names.")
    industry: str | None = None
    metadata: Body = Field(default_factory=dict)
    source: Source | None = Field(None, description="The event's position in Kafka.")
    replay_id: str | None = None
    details: Annotated[Body, _DetailsSchema()] = Field(default_factory=dict)


def compute_decision_id(event: bytes, replay_id: str | None = None) -> str:
    digest = sha256(event)
    if replay_id is not None:
        digest.update(b"\0" + replay_id.encode())  # no event ends in NUL, so it is unambiguous
    return digest.hexdigest()[:32]
