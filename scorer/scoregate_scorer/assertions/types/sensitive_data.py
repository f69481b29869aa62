"""Personal data and secrets"""

from abc import abstractmethod
from collections.abc import Sequence
from functools import cached_property
from importlib import import_module
from itertools import islice
from typing import Literal

from pydantic import Field

from scoregate_scorer.answer import Answer
from scoregate_scorer.assertions import detectors
from scoregate_scorer.assertions.base import Example, MaskableCheck, Score
from scoregate_scorer.assertions.detectors.scanning import (
    Detector,
    merge_findings,
    scan_text,
    scan_until_masked,
)
from scoregate_scorer.assertions.support.fields import NonEmptyList
from scoregate_scorer.assertions.support.limits import MAX_SPANS
from scoregate_scorer.text.matching import SearchableText

PiiKind = Literal["card", "iban", "email", "phone", "ssn", "national-id", "ip-address"]


class DetectorCheck(MaskableCheck):
    """The base of checks that run the modules of `assertions.detectors`."""

    @property
    @abstractmethod
    def detector_names(self) -> Sequence[str]: ...

    @property
    def depends_on_text_end(self) -> bool:
        return False

    @property
    def matches_dotted_words(self) -> bool:
        return not {"email", "token"}.isdisjoint(self.detector_names)

    @cached_property
    def detectors(self) -> list[Detector]:
        """Imported on first use, because compiling their patterns would slow every command."""
        return [
            import_module(f"{detectors.__name__}.{name.replace('-', '_')}").find_values
            for name in dict.fromkeys(self.detector_names)
        ]

    def find_spans(self, text: SearchableText) -> list[tuple[int, int]]:
        return [(finding.start, finding.end) for finding in scan_until_masked(text, self.detectors)]

    def score_answer(self, answer: Answer) -> Score:
        findings = list(islice(scan_text(answer.text.searchable, self.detectors), MAX_SPANS))
        if not findings:
            return 0.0, {"kinds": [], "spans": []}
        return 1.0, {
            "kinds": sorted({finding.kind for finding in findings}),
            "spans": [[finding.start, finding.end] for finding in merge_findings(findings)],
        }


class ContainsPii(DetectorCheck):
    """Passes if the answer contains personal data. Use its `not-` form to ban it.

    In the details, `kinds` lists the kinds that were found. [Personal data and
    secrets](personal-data.md) says how each kind is recognised.
    """

    type_names = ("contains-pii",)
    flat_option = "value"
    example = Example(
        {"value": ["email", "iban"]}, "Write to someone@example.com.", "Run npm i react@19.1.0."
    )

    value: NonEmptyList[PiiKind] = Field(
        ["card", "iban", "email", "phone", "ssn", "national-id"],
        description="The kinds to search for.",
    )

    @property
    def detector_names(self) -> Sequence[str]:
        return self.value


class ContainsSecret(DetectorCheck):
    """Passes if the answer contains a credential. Use its `not-` form to ban them.

    It finds API keys, access tokens, private keys and passwords in connection strings, but not
    placeholders, hashes or UUIDs. In the details, `kinds` lists the
    [kinds](personal-data.md#secrets) that were found.
    """

    type_names = ("contains-secret",)
    example = Example({}, "Use the key AKIAIOSFODNN7EXAMPLE.", "Use the key sk-your-key-here.")

    @property
    def detector_names(self) -> Sequence[str]:
        return ("private_key", "token", "credential", "password")


class ContainsCardNumber(DetectorCheck):
    """Passes if the answer contains a payment card number. Use its `not-` form to ban them.

    It is the same as `contains-pii` with the one kind `card`.
    """

    type_names = ("contains-card-number",)
    example = Example({}, "Your card is 4111 1111 1111 1111.", "Your order is 4000123412341230.")

    @property
    def detector_names(self) -> Sequence[str]:
        return ("card",)


CHECKS = (ContainsPii, ContainsSecret, ContainsCardNumber)
