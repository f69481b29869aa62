"""What labels say about a replay: its rates, its mistakes, and their output."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from scoregate_processor.labels.paired import PairedRates
from scoregate_processor.replay.decision_summary import decode_summary
from scoregate_processor.replay.examples import select_round_robin
from scoregate_processor.replay.label_counts import LabelCounts
from scoregate_processor.replay.label_matching import LabelledAnswer, LabelMatches
from scoregate_processor.replay.result_rows import ChangedEvent
from scoregate_processor.replay.result_store import ResultStore
from scoregate_processor.replay.terminal import format_example, format_table
from scoregate_processor.report.text import format_count, format_percentage, format_quantity
from scoregate_schemas.codec import Body

_MAX_TERMINAL_EXAMPLES = 6
_MAX_LISTED_ROWS = 20
_VERDICT_DESCRIPTIONS = {
    "better": "The candidate is better",
    "worse": "The candidate is worse",
    "trade_off": "The candidate is better on one rate and worse on the other",
    "unclear": "The difference could be chance",
    "same": "Both stop as many good and as many bad answers",
}


class Mistake(NamedTuple):
    """A good answer that the candidate stops, or a bad one that it allows."""

    answer: LabelledAnswer
    is_new: bool  # whether the baseline decided it correctly

    @property
    def description(self) -> str:
        adverb = "newly " if self.is_new else ""
        return f"good, {adverb}stopped" if self.answer.label.is_good else f"bad, {adverb}allowed"


class LabelResult:
    def __init__(
        self, matches: LabelMatches, store: ResultStore, has_baseline: bool, is_directory: bool
    ) -> None:
        self.matches, self.has_baseline = matches, has_baseline
        self.counts = LabelCounts()
        self.counts_by_policy = defaultdict[str, LabelCounts](LabelCounts)  # only of a directory
        self.degraded_count = self.unscored_count = self.no_baseline_count = 0
        answers = matches.answers.values()
        for (is_good, (old, new)), count in Counter(
            (answer.label.is_good, answer.summaries) for answer in answers
        ).items():
            if new is None:
                self.degraded_count += count
            elif not decode_summary(new).is_scored:
                self.unscored_count += count
            elif old is None:
                self.no_baseline_count += count
            else:
                summaries = decode_summary(old), decode_summary(new)
                self.counts.add_answers(count, is_good, *summaries)
                if is_directory:
                    name = summaries[1].policy_name
                    self.counts_by_policy[name].add_answers(count, is_good, *summaries)
        self.mistakes = [
            Mistake(answer, has_baseline and answer.is_baseline_correct is True)
            for answer in answers
            if answer.is_candidate_correct is False
        ]
        self.mistakes.sort(key=lambda mistake: (not mistake.is_new, mistake.answer.row_id))
        self.examples: list[tuple[Mistake, ChangedEvent]] = [
            (mistake, store.read_event(mistake.answer.row_id))
            for mistake in _select_examples(self.mistakes)
        ]

    @property
    def sources(self) -> str:
        columns_by_path = self.matches.labels.columns_by_path
        return " and ".join(f"{c.describe_columns()} of {p}" for p, c in columns_by_path.items())

    @property
    def verdict_description(self) -> str:
        counts = self.counts
        description = _VERDICT_DESCRIPTIONS[counts.verdict]
        if counts.verdict in ("better", "worse") and min(counts.gains) < 0 < max(counts.gains):
            return f"{description} on one rate; the opposite change in the other could be chance"
        return description

    def list_rates(self) -> list[tuple[str, str, PairedRates]]:
        """List the name, the label and the figures of each rate that has answers."""
        rows = (
            ("False positives", "good", self.counts.good),
            ("True positives", "bad", self.counts.bad),
        )
        return [row for row in rows if row[2].answer_count]

    def list_policies(self) -> list[tuple[str, LabelCounts]]:
        """List a directory's policies that have the most labelled answers."""
        items = sorted(self.counts_by_policy.items(), key=lambda i: (-i[1].answer_count, i[0]))
        return items[:_MAX_LISTED_ROWS]

    def list_notes(self) -> Iterator[str]:
        yield from self.matches.list_notes()
        for count, cause in (
            (self.degraded_count, "for which a remote call of the new policy failed"),
            (self.unscored_count, "with no readable response or no matching policy"),
            (self.no_baseline_count, "with no baseline"),
        ):
            if count:
                yield f"Left out of the rates: {format_quantity(count, 'labelled answer')} {cause}."

    def to_json(self) -> Body:
        body = self.counts.to_json(self.has_baseline) | {
            "unmatched": len(self.matches.unmatched_ids),
            "ambiguous": self.matches.ambiguous_count,
            "degraded": self.degraded_count,
            "unscored": self.unscored_count,
            "no_baseline": self.no_baseline_count,
        }
        if self.counts_by_policy:
            body["policies"] = {
                n: c.to_json(self.has_baseline) for n, c in sorted(self.counts_by_policy.items())
            }
        return body

    def format_lines(self) -> Iterator[str]:
        good_count, bad_count = self.counts.good.answer_count, self.counts.bad.answer_count
        yield ""
        yield (
            f"Labels    {format_count(good_count)} good and {format_count(bad_count)} bad, "
            f"from {self.sources}"
        )
        if not self.counts.answer_count:
            return
        if self.has_baseline:
            yield f"Verdict   {self.verdict_description}"
        for name, label, rates in self.list_rates():
            yield ""
            yield f"{name}, of {format_quantity(rates.answer_count, f'{label} answer')}"
            yield from self._format_rates(rates)
        if checks := self.counts.list_checks()[:_MAX_LISTED_ROWS]:
            yield ""
            rows = ([f"  {check}", *map(format_count, counts)] for check, *counts in checks)
            yield from format_table([["Stopped by", "good", "bad"], *rows])
        if policies := self.list_policies():
            yield ""
            rows = (
                [f"  {name or 'no policy name'}", *map(self.format_change, (c.good, c.bad))]
                for name, c in policies
            )
            yield from format_table([["Policy", "good stopped", "bad stopped"], *rows])
        if self.examples:
            yield ""
            yield f"Mistakes  {format_count(len(self.mistakes))}; --mistakes FILE lists them all"
        for mistake, event in self.examples[:_MAX_TERMINAL_EXAMPLES]:
            yield from format_example(event, mistake.description, event.stop_reasons)

    def format_change(self, rates: PairedRates) -> str:
        before = f"{format_count(rates.baseline.stopped_count)} -> " if self.has_baseline else ""
        return before + " of ".join(map(format_count, rates.candidate))

    def _format_rates(self, rates: PairedRates) -> Iterator[str]:
        sides = [("baseline", rates.baseline), ("candidate", rates.candidate)]
        sides = sides if self.has_baseline else [("stopped", rates.candidate)]
        lines = format_table(
            [
                [f"  {name}", format_count(rate.stopped_count), format_percentage(*rate)]
                for name, rate in sides
            ]
        )
        for line, (_, rate) in zip(lines, sides, strict=True):
            yield f"{line}  (95% interval: {rate.format_interval()})"
        if self.has_baseline:
            yield f"  {rates.describe_changes()}"


def _select_examples(mistakes: list[Mistake]) -> list[Mistake]:
    """Alternate between good and bad answers. `mistakes` starts with the new ones."""
    examples = select_round_robin(
        [m for m in mistakes if m.answer.label.is_good is is_good] for is_good in (True, False)
    )
    return sorted(examples, key=lambda mistake: not mistake.is_new)
