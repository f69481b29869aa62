import pytest

from scoregate_scorer.quality_metrics import model
from scoregate_scorer.quality_metrics.coherence import extract_flow_features
from scoregate_scorer.quality_metrics.grounding.contrast import ContrastFeatures
from scoregate_scorer.quality_metrics.grounding.entailment import EntailmentFeatures
from scoregate_scorer.quality_metrics.grounding.judgement import AnswerFeatures
from scoregate_scorer.quality_metrics.grounding.value_support import ValueFeatures
from scoregate_scorer.quality_metrics.grounding.wording import WordingFeatures
from scoregate_scorer.quality_metrics.language import load_language
from scoregate_scorer.quality_metrics.model import load_default_model
from scoregate_scorer.quality_metrics.prose import Prose
from scoregate_scorer.quality_metrics.relevancy import RelevancyFeatures
from scoregate_scorer.text import Text

FEATURE_NAMES = {
    "answer": AnswerFeatures._fields,
    "entailment": EntailmentFeatures._fields,
    "relevancy": RelevancyFeatures._fields,
    "relevancy_without_context": RelevancyFeatures._fields,
    "value": ValueFeatures._fields,
    "wording": WordingFeatures._fields + ContrastFeatures._fields,
}


@pytest.mark.parametrize("name", sorted({*FEATURE_NAMES, *load_default_model().network_weights}))
def test_shipped_network_matches_its_feature_names(name):
    weights = load_default_model().network_weights[name]
    assert tuple(weights["features"]) == FEATURE_NAMES[name]
    assert {len(unit) for unit in weights["hidden"]} == {len(weights["features"]) + 1}
    assert len(weights["output"]) == len(weights["hidden"]) + 1


def test_coherence_has_a_non_negative_weight_for_each_feature():
    weights = load_default_model().coherence
    assert weights.keys() == extract_flow_features(Prose(Text("Go."), load_language("en"))).keys()
    assert min(weights.values()) >= 0


def test_loaded_weights_are_written_back_unchanged(tmp_path, monkeypatch):
    expected_content, default_model = model.WEIGHTS_FILE.read_bytes(), load_default_model()
    monkeypatch.setattr(model, "WEIGHTS_FILE", tmp_path / "weights.json")
    model.write_default_model(default_model)
    assert model.WEIGHTS_FILE.read_bytes() == expected_content
