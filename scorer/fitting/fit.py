"""Fits a `Model` to labelled rows, in two stages: word weights, then the networks over them."""

from collections.abc import Callable
from dataclasses import replace
from itertools import starmap

from fitting.coherence import fit_coherence
from fitting.grounding import build_grounding_example, fit_grounding
from fitting.lexicons import compute_surprise
from fitting.relevancy import build_relevancy_examples, fit_relevancy
from fitting.risk import build_risk_example, fit_risk
from fitting.rows import EVERYDAY, FOLD_COUNT, Row
from fitting.speech_acts import fit_classifiers
from fitting.word_classes import fit_word_classes
from scoregate_scorer.quality_metrics.model import Model


class Fitter:
    """Word weights overfit their own rows, so each row's features use those of the other folds."""

    def __init__(self, rows: list[Row]) -> None:
        self.rows = rows
        self._word_models = [
            _fit_word_model([row for row in rows if row.fold != fold]) for fold in range(FOLD_COUNT)
        ]
        self._groundings = {
            row: row.build_analysis(self._word_models[row.fold]).grounding
            for row in rows
            if row.is_grounding or row.set == EVERYDAY
        }
        self._grounding_examples = list(starmap(build_grounding_example, self._groundings.items()))
        self._relevancy_examples = [
            example
            for fold, model in enumerate(self._word_models)
            for example in build_relevancy_examples([r for r in rows if r.fold == fold], model)
        ]

    def fit_model(self) -> Model:
        return self._add_networks(_fit_word_model(self.rows), lambda row: True)

    def fit_without_fold(self, fold: int) -> Model:
        return self._add_networks(self._word_models[fold], lambda row: row.fold != fold)

    def _add_networks(self, model: Model, is_included: Callable[[Row], bool]) -> Model:
        weights = fit_grounding([e for e in self._grounding_examples if is_included(e.row)])
        weights |= fit_relevancy([e for e in self._relevancy_examples if is_included(e.row)])
        model = replace(model, network_weights=weights)
        examples = [
            build_risk_example(
                row, grounding, [logits.total for logits in grounding.compute_logits(model)]
            )
            for row, grounding in self._groundings.items()
            if is_included(row)
        ]
        return replace(model, risk=fit_risk(examples))


def _fit_word_model(rows: list[Row]) -> Model:
    assertion, deflection, small_talk = fit_classifiers(rows)
    word_classes, class_odds = fit_word_classes([row for row in rows if not row.kind])
    return Model(
        surprise=compute_surprise(rows),
        assertion=assertion,
        deflection=deflection,
        small_talk=small_talk,
        word_classes=word_classes,
        class_odds=class_odds,
        coherence=fit_coherence([row for row in rows if row.metric == "coherence"]),
        network_weights={},
        risk={},
        entailment_risk={},
    )
