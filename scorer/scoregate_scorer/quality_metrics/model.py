"""The fitted weights that ship with the package. `scorer/fitting` writes them."""

from array import array
from dataclasses import asdict, dataclass
from functools import cache, cached_property
from operator import mul
from pathlib import Path
from typing import TypedDict

import orjson

from scoregate_scorer.kernel.network import Network, WordClassifier
from scoregate_scorer.kernel.term_tables import TermTable
from scoregate_scorer.kernel.word_order import WordOrder
from scoregate_scorer.quality_metrics.language.lexicon import TermWeights

WEIGHTS_FILE = Path(__file__).with_name("weights.json")


class PackedWeights:
    """The keys and the values of a dict, in a fifth of its memory. No key has a line break."""

    def __init__(self, weights: dict[str, int]) -> None:
        self._joined_keys, self._values = "\n".join(weights), array("i", weights.values())

    def keys(self) -> list[str]:
        return self._joined_keys.split("\n")

    def values(self) -> array[int]:
        return self._values

    def build_dict(self) -> dict[str, int]:
        return dict(zip(self.keys(), self._values, strict=True))


type ClassifierWeights = dict[str, int] | PackedWeights


class NetworkWeights(TypedDict):
    features: list[str]
    hidden: list[list[float]]
    output: list[float]


@dataclass(frozen=True)
class Model:
    surprise: TermWeights  # how seldom a faithful answer introduces this term
    # These classify the words of a clause, or of a user's message.
    assertion: ClassifierWeights  # it asserts something about the world
    deflection: ClassifierWeights  # it asks back or abstains
    small_talk: ClassifierWeights  # the user asks for nothing
    word_classes: list[str]
    class_odds: list[list[int]]
    coherence: dict[str, float]
    # By name: wording, value, answer, entailment and relevancy. A positive logit is a failure.
    network_weights: dict[str, NetworkWeights]
    risk: dict[str, float]
    entailment_risk: dict[str, float]  # replaces `risk` if an NLI model has read the claims

    @cached_property
    def surprise_table(self) -> TermTable:
        return TermTable(self.surprise, self.surprise.values())

    @cached_property
    def assertion_classifier(self) -> WordClassifier:
        return WordClassifier(self.assertion)

    @cached_property
    def deflection_classifier(self) -> WordClassifier:
        return WordClassifier(self.deflection)

    @cached_property
    def small_talk_classifier(self) -> WordClassifier:
        return WordClassifier(self.small_talk)

    @cached_property
    def word_order(self) -> WordOrder:
        return WordOrder(self.word_classes, self.class_odds)

    @cached_property
    def networks(self) -> dict[str, Network]:
        return {name: Network(w["hidden"], w["output"]) for name, w in self.network_weights.items()}


@cache
def load_default_model() -> Model:
    fields = orjson.loads(WEIGHTS_FILE.read_bytes())
    for name in ("assertion", "deflection", "small_talk"):
        fields[name] = PackedWeights(fields[name])
    return Model(**fields)


def write_default_model(model: Model) -> None:
    content = orjson.dumps(
        asdict(model), default=PackedWeights.build_dict, option=orjson.OPT_SORT_KEYS
    )
    WEIGHTS_FILE.write_bytes(content)


def compute_risk(weights: dict[str, float], features: dict[str, float]) -> float:
    return float(sum(map(mul, map(weights.__getitem__, features), features.values(), strict=False)))
