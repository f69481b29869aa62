"""A parsed policy."""

from functools import cached_property
from hashlib import sha256
from typing import Any, Literal

import orjson
from pydantic import Field, field_validator

from scoregate_schemas import PolicyRecord
from scoregate_schemas.codec import Body
from scoregate_schemas.policy_redaction import redact_policy_document
from scoregate_scorer.config_model import ConfigModel, Count, Fraction, Weight
from scoregate_scorer.context import Reading
from scoregate_scorer.policy.assertion import Assertion
from scoregate_scorer.remote.settings import Grader, Judge

DEFAULT_FALLBACK_MESSAGE = (
    "I apologize, but I cannot provide a sufficiently accurate response to this query."
)


class Pack(ConfigModel):
    name: str = "unnamed"
    version: str = "0"
    enabled: bool = True


class MetricSwitches(ConfigModel):
    """A metric whose switch is omitted is enabled if it has a threshold."""

    ragas_faithfulness: bool | None = None
    ragas_relevancy: bool | None = None
    bleu_score: bool | None = None
    nli_entailment: bool | None = None
    coherence: bool | None = None
    completeness: bool | None = None


class Thresholds(ConfigModel):
    min_faithfulness: Fraction | None = None
    min_relevancy: Fraction | None = None
    min_bleu: Fraction | None = None
    min_accuracy: Fraction | None = None
    min_coherence: Fraction | None = None
    min_completeness: Fraction | None = None
    min_aggregate: Fraction | None = None


class Weights(ConfigModel):
    faithfulness: Weight = 1.0
    relevancy: Weight = 1.0
    bleu: Weight = 1.0
    accuracy: Weight = 1.0
    coherence: Weight = 1.0
    completeness: Weight = 1.0


class FailureAction(ConfigModel):
    action: Literal["block", "fallback", "retry"] = "block"
    fallback_message: str = Field(DEFAULT_FALLBACK_MESSAGE, min_length=1)
    max_retries: Count = 1


class PassPolicy(ConfigModel):
    strategy: Literal["all", "quorum", "weighted_average"] = "all"
    quorum: Fraction = 0.5
    threshold: Fraction = 0.5


class Rules(ConfigModel):
    """The `quality-scorer` block."""

    mode: Literal["buffer", "stream_through"] = "buffer"
    min_output_chars: Count = 0
    min_sentences: Count = 0
    reading: Reading = Field(default_factory=Reading)
    benchmarks: MetricSwitches = Field(default_factory=MetricSwitches)
    bleu_reference: str | None = None
    thresholds: Thresholds = Field(default_factory=Thresholds)
    weights: Weights = Field(default_factory=Weights)
    industry_profiles: dict[str, Thresholds] = {}
    assertions: list[Assertion] = []
    pass_policy: PassPolicy = Field(default_factory=PassPolicy)
    failure_action: FailureAction = Field(default_factory=FailureAction)
    grader: Grader | None = None
    judge: Judge | None = None

    @property
    def has_precondition(self) -> bool:
        """Whether a length rule or `require_context` is set."""
        return bool(self.min_output_chars or self.min_sentences or self.reading.require_context)

    @field_validator("grader", "judge", mode="before")
    @classmethod
    def _drop_unused_section(cls, block: Any) -> Any:
        """An empty or disabled section needs no `endpoint` and `model`."""
        if not isinstance(block, dict) or {"endpoint", "model"} <= block.keys():
            return block
        is_disabled = str(block.get("enabled")).lower() in ("false", "no", "off")
        return None if is_disabled or not block else block


class Policy(ConfigModel):
    pack: Pack = Field(default_factory=Pack)
    rules: Rules

    @cached_property
    def fingerprint(self) -> str:
        """Comments, key order, quoting, line ends and a flat `value` do not change it."""
        canonical = orjson.dumps(self._build_document(), option=orjson.OPT_SORT_KEYS)
        return sha256(canonical).hexdigest()[:16]

    def build_record(self) -> PolicyRecord:
        """Build the record for the policies topic. Its document holds no credentials."""
        return PolicyRecord(
            name=self.pack.name,
            version=self.pack.version,
            fingerprint=self.fingerprint,
            document=redact_policy_document(self._build_document()),
        )

    def _build_document(self) -> Body:
        fields = self.model_dump(mode="json", exclude_defaults=True)
        return {"pack": fields.get("pack", {}), "policy": {"quality-scorer": fields["rules"]}}
