"""The gates on a labelled replay. What could not be scored counts against the candidate."""

from collections.abc import Iterator
from dataclasses import dataclass

from scoregate_processor.replay.label_matching import LabelledAnswer, LabelMatches
from scoregate_processor.report.text import format_count, format_percentage, format_quantity


@dataclass
class _MistakeCounts:
    """Counts among the answers with one label, whether or not they have a baseline."""

    answer_count: int
    baseline_count: int
    candidate_count: int  # includes `unscored_count`
    unscored_count: int

    @property
    def explanation(self) -> str:
        if not self.unscored_count:
            return ""
        return f", counting {format_count(self.unscored_count)} that could not be scored as wrong"


@dataclass(frozen=True)
class LabelGate:
    max_false_positive_rate: float | None = None
    min_true_positive_rate: float | None = None
    should_fail_if_worse: bool = False

    @property
    def is_enabled(self) -> bool:
        return self != LabelGate()

    def list_failures(
        self, matches: LabelMatches, unread_count: int, sample_rate: float, has_time_range: bool
    ) -> Iterator[str]:
        """`unread_count` events were invalid or undated, and any of them may have had a label."""
        good, bad = (_count_mistakes(matches, unread_count, is_good) for is_good in (True, False))
        for label, mistakes, limit in (
            ("good", good, self.max_false_positive_rate),
            ("bad", bad, self.min_true_positive_rate),
        ):
            if limit is None and not self.should_fail_if_worse:
                continue
            if mistakes.answer_count == mistakes.unscored_count:
                yield f"no answer with the label {label} was scored"
                continue
            if limit is not None:
                yield from _list_rate_failures(label, mistakes, limit)
            if self.should_fail_if_worse and mistakes.candidate_count > mistakes.baseline_count:
                yield (
                    f"the candidate {'stops' if label == 'good' else 'allows'} "
                    f"{format_quantity(mistakes.candidate_count, f'{label} answer')}"
                    f"{mistakes.explanation}, "
                    f"and the baseline {format_count(mistakes.baseline_count)}"
                )
        yield from _list_evidence_failures(matches, sample_rate, has_time_range)


def _list_evidence_failures(
    matches: LabelMatches, sample_rate: float, has_time_range: bool
) -> Iterator[str]:
    answer_count = len(matches.answers)
    label_count = answer_count + len(matches.unmatched_ids) + matches.ambiguous_count
    if 0 < answer_count < label_count * sample_rate / 2:
        remedy = (
            " within --since and --until: widen the range, or remove the labels outside it"
            if has_time_range
            else ""
        )
        yield (
            f"only {format_count(answer_count)} of {format_quantity(label_count, 'label')} "
            f"matched one event{remedy}"
        )
    if (unreadable_count := sum(map(_is_unreadable, matches.answers.values()))) > answer_count / 2:
        yield (
            f"{format_count(unreadable_count)} of "
            f"{format_quantity(answer_count, 'labelled event')} had no readable answer"
        )


def _is_unreadable(answer: LabelledAnswer) -> bool:
    return (decision := answer.new_decision) is not None and decision.is_unreadable


def _count_mistakes(matches: LabelMatches, unread_count: int, is_good: bool) -> _MistakeCounts:
    """An answer with no baseline counts as one that the baseline decided correctly."""
    answers = [answer for answer in matches.answers.values() if answer.label.is_good == is_good]
    new_results = [answer.is_candidate_correct for answer in answers]
    labels = matches.labels.by_event_id
    unmatched_count = sum(labels[i].is_good == is_good for i in matches.unmatched_ids)
    unread_label_count = min(unread_count, unmatched_count)
    unscored_count = new_results.count(None) + unread_label_count
    return _MistakeCounts(
        answer_count=len(answers) + unread_label_count,
        baseline_count=sum(map(_is_baseline_mistake, answers)),
        candidate_count=new_results.count(False) + unscored_count,
        unscored_count=unscored_count,
    )


def _is_baseline_mistake(answer: LabelledAnswer) -> bool:
    """An unreadable response cannot hide a difference, but an event with no policy can."""
    if (decision := answer.new_decision) and not decision.is_scored:
        return decision.is_unreadable
    return answer.is_baseline_correct is False


def _list_rate_failures(label: str, mistakes: _MistakeCounts, limit: float) -> Iterator[str]:
    total, is_good = mistakes.answer_count, label == "good"
    stopped_count = mistakes.candidate_count if is_good else total - mistakes.candidate_count
    if stopped_count / total > limit if is_good else stopped_count / total < limit:
        yield (
            f"the candidate stops {format_count(stopped_count)} of "
            f"{format_quantity(total, f'{label} answer')} "
            f"({format_percentage(stopped_count, total)}){mistakes.explanation}, "
            f"and the {'maximum' if is_good else 'minimum'} is {format_percentage(limit)}"
        )
