"""Runs one assertion. This is the only module in which a check's exceptions become results."""

import logging
from collections.abc import Mapping
from traceback import format_tb

from scoregate_schemas.details import AssertionDetails, TextPart
from scoregate_scorer.answer import Answer
from scoregate_scorer.assertions.base import Check, Score
from scoregate_scorer.errors import CheckError, NotApplicableError, WouldBlockError
from scoregate_scorer.policy.assertion import Assertion, is_remote_check
from scoregate_scorer.remote.settings import Grader
from scoregate_scorer.work_limit import enforce_work_limit

# Equality passes, even where rounding errors leave a mean just below its threshold.
TOLERANCE = 1e-12

log = logging.getLogger(__name__)


def to_percentage(fraction: float) -> float:
    return round(fraction * 10_000) / 100


class Step:
    """An enabled assertion, with its settings unpacked because they are read for every answer.

    `index` is its position among the enabled assertions, and so in `details.assertions`.
    """

    def __init__(self, index: int, assertion: Assertion, grader: Grader | None) -> None:
        check = assertion.config
        self.index = index
        self.assertion = assertion
        self.check = check
        self.name = assertion.label
        self.is_gating = assertion.is_gating
        self.is_remote = is_remote_check(check, grader)
        self.weight = assertion.weight
        self.dependencies = frozenset(check.list_dependencies())
        if isinstance(check, Check):
            self._score_answer = check.bind_settings(assertion.settings)
        self._searches_answer_alone = assertion.is_ban and check.depends_on_text_end
        self._is_negated = assertion.is_negated
        self._minimum = assertion.effective_threshold - TOLERANCE
        self.included_parts = _list_included_parts(assertion)
        self.reads_other_text = "other_text" in self.included_parts
        self._keeps_json = check.reads_json
        self._when = assertion.when
        self._has_logged_exception = False
        self._skipped_entry = AssertionDetails(
            type=assertion.type,
            name=self.name,
            status="skipped",
            passed=None,
            score=None,
            threshold=to_percentage(assertion.effective_threshold),
            weight=assertion.weight,
            mode=assertion.mode,
            severity=assertion.severity,
            details={},
        )
        # Most checks score only 0 or 1.
        self._precomputed = {score: self._apply_threshold(score) for score in (0.0, 1.0)}

    def select_input(self, answer: Answer) -> Answer:
        """Return what the check reads, or raise `NotApplicableError` if it skips this choice."""
        is_tool_turn = answer.choice.is_tool_turn
        if self._when and (self._when == "tool_turn") != is_tool_turn:
            raise NotApplicableError(f"applies only when: {self._when}")
        if self.included_parts:
            answer = answer.include_parts(self.included_parts, self._keeps_json)
        if is_tool_turn and self.check.reads_text and answer.is_blank:
            raise NotApplicableError("a tool turn with no text")
        return answer

    def run(
        self, answer: Answer, remote_scores: Mapping[int, Score | Exception]
    ) -> tuple[float | None, AssertionDetails]:
        """Return the unrounded score, which is None if skipped, and the entry for the details."""
        try:
            if not self.is_remote:
                enforce_work_limit()
            scored = answer
            if self.included_parts or self._when or answer.choice.is_tool_turn:
                scored = self.select_input(answer)
            if self.is_remote:
                score, details = _get_remote_score(remote_scores, self.index)
            elif scored is not answer and self._searches_answer_alone:
                scored, (score, details) = self._score_ban(answer, scored)
            else:
                score, details = self._score_answer(scored)
            if self.dependencies and score < self._minimum and self.dependencies & answer.errors:
                raise CheckError("a source could not be scored")  # else `not-` would invert that
            score, entry = self._precomputed.get(score) or self._apply_threshold(score)
        except NotApplicableError as reason:
            return None, {**self._skipped_entry, "details": {"reason": str(reason)}}
        except WouldBlockError, KeyboardInterrupt:
            raise
        except BaseException as error:  # nothing is awaited here, so none is a cancellation
            answer.errors.add(self.name)
            return 0.0, self._build_error_entry(error)
        entry = entry.copy()
        entry["details"] = details
        if scored is not answer and (spans := details.get("spans")):
            entry["locations"] = scored.locate_spans(spans)
        return score, entry

    def _score_ban(self, answer: Answer, extended_answer: Answer) -> tuple[Answer, Score]:
        """Search the answer alone too, so that a pattern's `$` still matches at its end."""
        extended_score = self._score_answer(extended_answer)
        if extended_score[0] < self._minimum and not (
            answer.is_blank and answer.choice.is_tool_turn
        ):
            answer_score = self._score_answer(answer)
            if answer_score[0] >= self._minimum:
                return answer, answer_score
        return extended_answer, extended_score

    def _apply_threshold(self, score: float) -> tuple[float, AssertionDetails]:
        if not 0.0 <= score <= 1.0:
            raise CheckError("the score is not a number from 0 to 1")
        is_passed = score >= self._minimum
        if self._is_negated:
            score, is_passed = 1.0 - score, not is_passed
        return score, {
            **self._skipped_entry,
            "status": "passed" if is_passed else "failed",
            "passed": is_passed,
            "score": to_percentage(score),
        }

    def _build_error_entry(self, error: BaseException) -> AssertionDetails:
        if isinstance(error, CheckError):
            message = str(error)
        else:
            message = type(error).__name__  # another library's message could quote the answer
            if not self._has_logged_exception:
                self._has_logged_exception = True
                frames = "".join(format_tb(error.__traceback__))
                log.error("assertion %r raised %s\n%s", self.name, message, frames)
        return {
            **self._skipped_entry,
            "status": "error",
            "passed": False,
            "score": 0.0,
            "details": {},
            "error": message,
        }


def _list_included_parts(assertion: Assertion) -> frozenset[TextPart]:
    """Return the texts that the assertion reads besides the answer."""
    if assertion.is_ban and assertion.include is None:
        return frozenset(("tool_arguments", "reasoning", "other_text"))
    if assertion.is_ban and assertion.include:
        return frozenset((*assertion.include, "other_text"))
    return frozenset(assertion.include or ())


def _get_remote_score(remote_scores: Mapping[int, Score | Exception], index: int) -> Score:
    score = remote_scores.get(index)
    if score is None:
        raise CheckError("the event exceeded its limit on remote calls")
    if isinstance(score, Exception):
        raise score
    return score
