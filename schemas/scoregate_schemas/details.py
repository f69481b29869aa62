"""The types of a decision's `details`, in which scores and thresholds are percentages."""

from typing import Any, Literal, NotRequired, TypedDict

# `answer` is a choice's text as the model returned it, with any thinking block.
TextPart = Literal["answer", "reasoning", "tool_arguments", "other_text"]

ClaimCause = Literal[
    "unknown_value",  # a figure, date, code or link that the context lacks
    "conflicting_value",  # the context gives another value for the same thing
    "conflicting_unit",
    "conflicting_limit",  # such as "over" against "under"
    "unknown_name",
    "negation",
    "opposite",  # an antonym
    "dropped_condition",
    "failed_tool",  # success is claimed after the tool failed
    "unsupported",  # words that the context does not support
]
# These select `Exchange.documents`, `Exchange.messages` and `Exchange.hosted_tool_results`.
EvidenceSource = Literal["document", "message", "hosted_tool_result"]

MAX_FAILED_CLAIM_COUNT = 50


class MatchLocation(TypedDict):
    """Character offsets into one text of the choice. `index` selects the tool call."""

    part: TextPart
    index: int
    start: int
    end: int


class EvidenceLocation(TypedDict):
    """Character offsets into one text of the context. `index` selects the text in `source`."""

    source: EvidenceSource
    index: int
    start: int
    end: int
    value: NotRequired[list[int]]  # the start and end of the conflicting value, in the same text


class FailedClaim(TypedDict):
    """A claim that the context does not support. Offsets start after `thinking_chars`."""

    start: int
    end: int
    cause: ClaimCause
    value: NotRequired[list[int]]  # the start and end of the wrong words, in the answer
    evidence: NotRequired[EvidenceLocation]  # the closest passage of the context


class AssertionDetails(TypedDict):
    """The result of one assertion. The keys of its own `details` depend on its type."""

    type: str
    name: str
    status: Literal["passed", "failed", "error", "skipped"]
    passed: bool | None
    score: float | None
    threshold: float
    weight: float
    mode: Literal["enforce", "audit", "shadow"]
    severity: Literal["critical", "warning", "info"]
    details: dict[str, Any]
    error: NotRequired[str]
    locations: NotRequired[list[MatchLocation]]  # if the assertion read more than the answer


class PassPolicyDetails(TypedDict):
    """`audit_failures` names the failed assertions that are not gating."""

    strategy: Literal["all", "quorum", "weighted_average"]
    passed: bool
    audit_failures: list[str]


class JudgeDetails(TypedDict, total=False):
    """The judge's score and verdict, or the error of its call."""

    score: float
    verdict: Literal["pass", "warn", "fail"]
    rationale: str | None
    error: str
    scorer_name: str
    scorer_version: str


class FailedCall(TypedDict):
    """A remote call that failed. `permanent` is true if repeating it cannot succeed."""

    call: Literal["assertion", "judge", "nli"]
    choice_index: int
    error: str
    permanent: NotRequired[bool]
    status: NotRequired[int]  # the endpoint's HTTP status
    code: NotRequired[str]  # the endpoint's own error code, such as `insufficient_quota`


class Details(TypedDict):
    """What a scorer found in one choice: the first that failed, or else the first."""

    output_chars: int
    sentence_count: int
    has_context: bool
    choice_index: int
    tool_turn: bool
    unscored: list[str]
    nli_external: bool
    metrics: dict[str, float | None]
    thresholds: dict[str, float]
    weights: dict[str, float]
    assertions: list[AssertionDetails]
    failures: list[str]
    pass_policy_result: PassPolicyDetails
    judge: JudgeDetails | None
    thinking_chars: NotRequired[int]
    unreadable_context: NotRequired[bool]  # true if the context has a part such as a PDF
    unsupported_spans: NotRequired[list[list[int]]]
    failed_claims: NotRequired[list[FailedClaim]]  # at most `MAX_FAILED_CLAIM_COUNT`
    nli_error: NotRequired[str]
    mask_error: NotRequired[str]  # why the answer was blocked instead of masked
    work_limit_error: NotRequired[str]
    failed_calls: NotRequired[list[FailedCall]]
    outage: NotRequired[bool]  # true if failed remote calls alone caused the failures
    unknown_industry: NotRequired[str]  # the request's industry, if no profile has that name


class UnavailableDetails(TypedDict):
    """The details that a client reports when it has no worker's decision to act on."""

    cause: str
