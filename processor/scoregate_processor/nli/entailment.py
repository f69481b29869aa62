"""Scores a batch of requests, passing all of their claims to the model together."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from scoregate_processor.nli.labels import LabelProbabilities
from scoregate_processor.nli.pairs import MAX_PAIRS, list_pairs
from scoregate_scorer.quality_metrics import AnswerAnalysis, SharedContext
from scoregate_scorer.quality_metrics.grounding.entailment import PREDICTIONS_KEY, Prediction
from scoregate_scorer.text import Text
from scoregate_scorer.work_limit import WorkLimit, WorkLimitError

PredictFunction = Callable[[Sequence[tuple[str, str]]], list[LabelProbabilities]]


class EntailmentRequest(NamedTuple):
    premise: str
    hypothesis: str

    @property
    def cost(self) -> float:
        """An estimate of the inference work from the text lengths. One unit is about one claim."""
        claim_count = min(1 + len(self.hypothesis) / 100, MAX_PAIRS)
        return claim_count + (len(self.premise) + len(self.hypothesis)) / 30_000

    def build_analysis(self) -> AnswerAnalysis:
        return AnswerAnalysis(Text(self.hypothesis), SharedContext("", [self.premise]))


class EntailmentResult(NamedTuple):
    entailment: float
    predictions: list[Prediction]

    def to_json(self) -> dict[str, object]:
        predictions = [prediction._asdict() for prediction in self.predictions]
        return {"entailment": round(self.entailment, 4), PREDICTIONS_KEY: predictions}


def compute_entailments(
    predict: PredictFunction, nli_requests: Sequence[EntailmentRequest]
) -> list[EntailmentResult]:
    """A request scores 0 if either text has no words, or if it exceeds the scorer's limits."""
    analyses = list(map(_analyze_within_limit, nli_requests))
    results = []
    for analysis, predictions in zip(analyses, predict_claims(predict, analyses), strict=True):
        analysis.predictions, has_words = predictions, bool(analysis.grounding.answer.claims)
        results.append(EntailmentResult((analysis.nli_entailment or 0.0) * has_words, predictions))
    return results


def _analyze_within_limit(nli_request: EntailmentRequest) -> AnswerAnalysis:
    analysis = nli_request.build_analysis()
    try:
        with WorkLimit():
            analysis.grounding.logits  # noqa: B018 (computes and caches them)
    except WorkLimitError:
        return EntailmentRequest("", "").build_analysis()
    return analysis


def predict_claims(
    predict: PredictFunction, analyses: Iterable[AnswerAnalysis]
) -> list[list[Prediction]]:
    pairs = [list_pairs(analysis.grounding) for analysis in analyses]
    texts = list(dict.fromkeys((pair.evidence, pair.claim) for group in pairs for pair in group))
    probabilities = dict(zip(texts, predict(texts), strict=True))
    return [
        [
            Prediction(start, end, *(round(p, 4) for p in probabilities[evidence, claim]))
            for evidence, claim, start, end in group
        ]
        for group in pairs
    ]
