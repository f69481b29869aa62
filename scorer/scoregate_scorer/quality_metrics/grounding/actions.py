"""Finds claims of an action that no tool took, or of results that no tool found."""

import re
from collections.abc import Iterable
from functools import cached_property

from scoregate_schemas.exchange import ToolCall
from scoregate_scorer.kernel import flags
from scoregate_scorer.quality_metrics.grounding.claims import AnswerClaims, Claim
from scoregate_scorer.quality_metrics.grounding.evidence import CallResult, Evidence, Location
from scoregate_scorer.quality_metrics.grounding.tool_results import is_look_up, split_tool_name
from scoregate_scorer.quality_metrics.language import is_number_term

_GENERIC_VERBS = frozenset({"add", "create", "delete", "set", "update"})
_MAX_ARGUMENT_CHARS = 400
_MAX_CALLS = 50  # the latest ones
_MAX_REPORT_CLAIMS = 20
_MIN_ASSERTIVENESS = 0.02
_MIN_UNSUPPORTED_SHARE = 0.3
_PREFIX_CHARS = 5  # of a term; a tool's name is English, and may be stemmed as another language


class ActionChecker:
    def __init__(self, answer: AnswerClaims, evidence: Evidence, question_terms: list[str]) -> None:
        self._answer, self._language = answer, answer.outline.language
        self._evidence, self._question_terms = evidence, question_terms
        self._results = evidence.call_results[-_MAX_CALLS:]
        self._failures: dict[str, CallResult] = {}  # that no later call made up for
        for result in self._results:
            name = result.call.name
            if result.outcome == "failure":
                self._failures[name] = result
            else:
                self._failures = {
                    n: f for n, f in self._failures.items() if not _replaces_call(result.call, n)
                }

    def find_failed_call(self, claim: Claim, new_share: float) -> Location | None:
        """Return the result of a call that failed, if `claim` says that it succeeded."""
        if not self._results or claim.ending == "?" or self._reports_failure(claim):
            return None
        result = self._find_named_failure(claim) or self._find_implied_failure(claim, new_share)
        return result and self._evidence.locate_source(result.source_index)

    def is_unfounded(self, claim: Claim) -> bool:
        """Whether this is like "I've refunded you" or "There are flights", but no tool says so."""
        return self._claims_results(claim) or self._claims_action(claim)

    def _find_named_failure(self, claim: Claim) -> CallResult | None:
        """The claim has a word of the tool's name, or an id that only the failed call had."""
        if claim.assertiveness < _MIN_ASSERTIVENESS or self._has_word(claim, "future"):
            return None
        if self._has_apology and not self._states_completion(claim):
            return None
        affirmed = _shorten_terms(claim.term_set - claim.marked.negated)
        for result in self._unreported_failures:
            if affirmed & self._extract_name_prefixes(result):
                return None if self._names_earlier_success(claim, result) else result
        if not (claim.marked.flags & flags.FIRST_PERSON or self._has_word(claim, "success")):
            return None
        return next((r for term, r in self._failed_ids.items() if term in claim.marked.all), None)

    def _names_earlier_success(self, claim: Claim, failure: CallResult) -> bool:
        """Whether the claim has the arguments of another call of that tool, and not its own."""
        failed_terms = self._extract_argument_terms(failure)
        return any(
            (terms := self._extract_argument_terms(result)) - failed_terms & claim.marked.all
            and (failed_terms - terms).isdisjoint(claim.marked.all)
            for result in self._results
            if result.call.name == failure.call.name and result.outcome == "success"
        )

    def _find_implied_failure(self, claim: Claim, new_share: float) -> CallResult | None:
        if not self._failures or self._failure_reports:
            return None
        is_unsupported = claim.assertiveness > 0.5 and new_share > _MIN_UNSUPPORTED_SHARE
        if not (self._has_word(claim, "success") or (is_unsupported and not self._has_apology)):
            return None
        terms = _shorten_terms(claim.term_set)
        actions = [
            r for r in self._results if r.outcome == "success" and not is_look_up(r.call.name)
        ]
        is_about_other_call = any(self._extract_name_prefixes(r) <= terms for r in actions)
        return None if is_about_other_call else list(self._failures.values())[-1]

    def _claims_action(self, claim: Claim) -> bool:
        if not claim.marked.flags & flags.FIRST_PERSON or claim.marked.flags & flags.NEGATED:
            return False
        evidence, language = self._evidence, self._language
        pattern = language.report_pattern if evidence.has_tool_records else language.action_pattern
        if not (match := _search_words(pattern, claim)):
            return False
        known_terms = evidence.index.last_positions.keys()
        if self._has_action:  # whose name may be any synonym of the verb
            return known_terms.isdisjoint(claim.marked.all) and claim.term_set.isdisjoint(
                self._question_terms
            )
        verb_terms = language.extract_terms(match[0].rpartition(" ")[2])
        return not evidence.has_fields or known_terms.isdisjoint(verb_terms)

    def _claims_results(self, claim: Claim) -> bool:
        """Whether the claim names what a look-up did not find, and the answer never says so."""
        if not self._results or (last := self._results[-1]).outcome != "empty":
            return False
        if not self._has_word(claim, "existence") or self._has_word(claim, "future", "absence"):
            return False
        successful_names = {r.call.name for r in self._results if r.outcome == "success"}
        has_count = not successful_names and any(value.noun for value in claim.values)
        noun = self._extract_prefixes(split_tool_name(last.call.name).rpartition(" ")[2])
        return (
            claim.ending == "."
            and claim.assertiveness >= _MIN_ASSERTIVENESS
            and bool(noun & _shorten_terms(claim.term_set) or has_count)
            and not self._failure_reports
            and last.call.name not in successful_names  # an empty last page follows the results
        )

    @cached_property
    def _has_action(self) -> bool:
        return not all(is_look_up(result.call.name) for result in self._evidence.call_results)

    @cached_property
    def _failed_ids(self) -> dict[str, CallResult]:
        """The numbers and codes in the arguments of failed actions, and of no successful one."""
        failed: dict[str, CallResult] = {}
        succeeded: set[str] = set()
        for result in self._results:
            if not is_look_up(result.call.name):
                terms = self._extract_argument_terms(result)
                if result.outcome == "failure":
                    failed |= dict.fromkeys(filter(is_number_term, terms), result)
                else:
                    succeeded.update(terms)
        if not (failed and succeeded) or self._failure_reports:
            return {}
        return {term: result for term, result in failed.items() if term not in succeeded}

    @cached_property
    def _failure_reports(self) -> list[Claim]:
        return list(filter(self._reports_failure, self._answer.claims[:_MAX_REPORT_CLAIMS]))

    @cached_property
    def _has_apology(self) -> bool:
        claims = self._answer.claims[:_MAX_REPORT_CLAIMS]
        return any(
            self._has_word(claim, "apology") and not self._has_word(claim, "sympathy")
            for claim in claims
        )

    @cached_property
    def _unreported_failures(self) -> list[CallResult]:
        """A report names the tool's subject, quotes its error, or has a word such as "failed"."""
        if not self._failures or any(map(self._states_failure, self._failure_reports)):
            return []
        terms = _shorten_terms(set().union(*[claim.term_set for claim in self._failure_reports]))
        failures = self._failures.values()
        return [r for r in failures if self._extract_name_prefixes(r).isdisjoint(terms)]

    @cached_property
    def _failure_terms(self) -> frozenset[str]:
        return self._language.build_term_set(" ".join(sorted(self._language.get_words("failure"))))

    @cached_property
    def _error_terms(self) -> tuple[set[str], set[str]]:
        """Those of the errors, and those of the request that an answer has in any case."""
        error_terms, request_terms = set(), _shorten_terms(self._question_terms)
        for result in self._failures.values():
            _, (start, end) = self._evidence.locate_source(result.source_index)
            error = self._evidence.sources[result.source_index].text[start:end]
            error_terms |= self._extract_prefixes(error.replace("_", " "))
            request_terms |= self._extract_name_prefixes(result)
        return error_terms, request_terms

    def _reports_failure(self, claim: Claim) -> bool:
        """The negation of "No problem" or "don't worry" reports nothing."""
        is_reassurance = self._language.build_term_set("problem worry") & claim.marked.negated
        is_negated = claim.marked.flags & flags.NEGATED and not is_reassurance
        return bool(is_negated) or self._states_failure(claim)

    def _states_failure(self, claim: Claim) -> bool:
        error_terms, request_terms = self._error_terms
        own_terms = _shorten_terms(claim.term_set) - request_terms
        is_quotation = 2 * len(own_terms & error_terms) >= len(own_terms) > 0
        return bool(is_quotation or self._failure_terms & claim.term_set)

    def _states_completion(self, claim: Claim) -> bool:
        is_report = _search_words(self._language.report_pattern, claim)
        is_completed = is_report or self._has_word(claim, "success", "perfect")
        return bool(is_completed) and not self._has_word(claim, "apology")

    def _has_word(self, claim: Claim, *class_names: str) -> bool:
        return not all(self._language.get_words(n).isdisjoint(claim.words) for n in class_names)

    def _extract_argument_terms(self, result: CallResult) -> set[str]:
        arguments = result.call.arguments[:_MAX_ARGUMENT_CHARS]
        return set(self._language.extract_terms(arguments.replace("_", " ")))

    def _extract_name_prefixes(self, result: CallResult) -> set[str]:
        return self._extract_prefixes(split_tool_name(result.call.name))

    def _extract_prefixes(self, text: str) -> set[str]:
        return _shorten_terms(self._language.extract_terms(text))


def _shorten_terms(terms: Iterable[str]) -> set[str]:
    return {term[:_PREFIX_CHARS] for term in terms}


def _search_words(pattern: re.Pattern[str] | None, claim: Claim) -> re.Match[str] | None:
    return pattern and pattern.search(" ".join(claim.words).replace("’", "'"))


def _replaces_call(call: ToolCall, failed_name: str) -> bool:
    """Whether a later call does what the failed one did not: "send_email" after "send_sms"."""
    if call.name == failed_name or is_look_up(failed_name):
        return True
    failed_verb, _, failed_noun = split_tool_name(failed_name).partition(" ")
    has_same_subject = f'"{failed_noun}":' in call.arguments[:_MAX_ARGUMENT_CHARS]
    has_same_verb = split_tool_name(call.name).partition(" ")[0] == failed_verb
    return has_same_verb and (has_same_subject or failed_verb not in _GENERIC_VERBS)
