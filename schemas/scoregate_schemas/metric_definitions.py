"""The names under which each quality metric and length rule appears in policies and decisions."""

from typing import Literal, NamedTuple


class MetricDefinition(NamedTuple):
    name: str  # the key in `details.metrics`
    switch_key: str  # the policy key under `benchmarks`
    threshold_key: str  # the key under `thresholds`, in the policy and in the details
    weight_key: str  # the key under `weights`, in the policy and in the details
    reason_code: str
    is_grounding: bool = False  # whether `details.unsupported_spans` explains its failure


class LengthRuleDefinition(NamedTuple):
    name: str
    details_key: Literal["output_chars", "sentence_count"]
    threshold_key: str  # the policy key
    reason_code: str
    unit: str


def _define_metric(
    name: str, switch_key: str, weight_key: str, *, is_grounding: bool = False
) -> MetricDefinition:
    reason_code = f"quality.{weight_key}_below_threshold"
    return MetricDefinition(
        name, switch_key, f"min_{weight_key}", weight_key, reason_code, is_grounding
    )


# In the order in which a decision lists their failures.
QUALITY_METRICS = (
    _define_metric("faithfulness", "ragas_faithfulness", "faithfulness", is_grounding=True),
    RELEVANCY := _define_metric("relevancy", "ragas_relevancy", "relevancy"),
    BLEU := _define_metric("bleu", "bleu_score", "bleu"),
    NLI_ENTAILMENT := _define_metric(
        "nli_entailment", "nli_entailment", "accuracy", is_grounding=True
    ),
    _define_metric("coherence", "coherence", "coherence"),
    COMPLETENESS := _define_metric("completeness", "completeness", "completeness"),
)

# The aggregate has a threshold, but no switch and no weight.
AGGREGATE = MetricDefinition(
    "aggregate", "", "min_aggregate", "", "quality.aggregate_below_threshold"
)
# The two means from which the aggregate is computed. No threshold applies to them.
AGGREGATE_COMPONENTS = ("base_aggregate", "assertions_aggregate")

METRICS_BY_NAME = {metric.name: metric for metric in (*QUALITY_METRICS, AGGREGATE)}

LENGTH_RULES = (
    MIN_OUTPUT_CHARS := LengthRuleDefinition(
        "length", "output_chars", "min_output_chars", "quality.too_short", "characters"
    ),
    MIN_SENTENCES := LengthRuleDefinition(
        "sentences", "sentence_count", "min_sentences", "quality.too_few_sentences", "sentences"
    ),
)

NO_CONTEXT = "quality.no_context"
PROVIDER_ERROR = "quality.provider_error"
WORK_LIMIT_EXCEEDED = "quality.work_limit_exceeded"
