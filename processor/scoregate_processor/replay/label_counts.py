"""Counts the false and true positives of the baseline and the candidate."""

from collections import Counter
from dataclasses import dataclass, field
from itertools import compress
from typing import Literal

from scoregate_processor.labels.paired import PairedRates
from scoregate_processor.labels.rates import Rate
from scoregate_processor.replay.decision_summary import DecisionSummary
from scoregate_schemas.codec import Body

type Verdict = Literal["better", "worse", "trade_off", "unclear", "same"]


@dataclass
class LabelCounts:
    """Only answers that both policies decided are counted. A positive is a stopped answer."""

    good: PairedRates = field(default_factory=PairedRates)
    bad: PairedRates = field(default_factory=PairedRates)
    _check_counts: Counter[tuple[str, bool]] = field(default_factory=Counter)

    def add_answers(
        self, count: int, is_good: bool, old: DecisionSummary, new: DecisionSummary
    ) -> None:
        (self.good if is_good else self.bad).add_answers(count, old.is_stopped, new.is_stopped)
        if new.is_stopped:
            self._check_counts.update({(check, is_good): count for check in new.failures})

    @property
    def answer_count(self) -> int:
        return self.good.answer_count + self.bad.answer_count

    @property
    def gains(self) -> tuple[int, int]:
        """How many fewer good answers, and how many more bad ones, the candidate stops."""
        return -self.good.difference, self.bad.difference

    @property
    def verdict(self) -> Verdict:
        """Only a difference that is more than chance gives a direction."""
        if not any(self.gains):
            return "same"
        gains = list(compress(self.gains, (self.good.is_significant, self.bad.is_significant)))
        if not gains:
            return "unclear"
        return "better" if min(gains) > 0 else "worse" if max(gains) < 0 else "trade_off"

    def list_checks(self) -> list[tuple[str, int, int]]:
        """List each check of the candidate with the good and the bad answers that it stops."""
        counts = self._check_counts
        rows = {(check, counts[check, True], counts[check, False]) for check, _ in counts}
        return sorted(rows, key=lambda row: (-row[1], -row[2], row[0]))

    def to_json(self, has_baseline: bool) -> Body:
        return {
            "good_count": self.good.answer_count,
            "bad_count": self.bad.answer_count,
            "baseline": encode_rates(self.good.baseline, self.bad.baseline),
            "candidate": encode_rates(self.good.candidate, self.bad.candidate),
            "good": _encode_changes(self.good),
            "bad": _encode_changes(self.bad),
            "verdict": self.verdict if has_baseline and self.answer_count else None,
            "checks": {
                check: {"false_positives": good_count, "true_positives": bad_count}
                for check, good_count, bad_count in self.list_checks()
            },
        }


def encode_rates(good: Rate, bad: Rate) -> Body:
    body: Body = {}
    for name, rate in (("false_positive", good), ("true_positive", bad)):
        body |= {
            f"{name}s": rate.stopped_count,
            f"{name}_rate": rate.stopped_count / rate.answer_count if rate.answer_count else None,
            f"{name}_interval": rate.interval,
        }
    return body


def _encode_changes(rates: PairedRates) -> Body:
    return {
        "newly_stopped": rates.newly_stopped_count,
        "newly_allowed": rates.newly_allowed_count,
        "p_value": rates.p_value,
    }
