# cython: infer_types=True, initializedcheck=False, binding=False
"""Measures the signs, apart from values, that a claim says what its evidence does not.

`WordingFeatures` names the results. A term is new if no document or message has it, and outside
if none of the claim's closest passages has it.
"""

from math import fsum
from typing import Any

import cython
from cython.cimports.libc.math import log1p  # type: ignore[import-untyped]

from scoregate_scorer.kernel import flags
from scoregate_scorer.kernel.term_tables import sum_weights

_CAPITALISED = cython.declare(cython.int, flags.CAPITALISED)
_DISCLOSURE = cython.declare(cython.int, flags.DISCLOSURE)
_NEGATED = cython.declare(cython.int, flags.NEGATED)
_NEGATION = cython.declare(cython.int, flags.NEGATION)
_PHRASE_START = cython.declare(cython.int, flags.PHRASE_START)
_RESTRICTION = cython.declare(cython.int, flags.RESTRICTION)
_UNIVERSAL = cython.declare(cython.int, flags.UNIVERSAL)
_CLOSE_SCORE = 0.8  # a passage with this share of the best score may be the claim's source too
_NOUN_DISCOUNT = 0.3  # in a language that capitalises every noun, few capitals are names


@cython.final
@cython.cclass
class WordingComparer:
    answer: Any
    evidence: Any
    language: Any
    terms: list[str]
    flags: cython.sint[::1]
    rarity: Any
    surprise: Any
    answer_terms: set[str]
    question_terms: set[str]
    conversation_terms: set[str]
    verdict: cython.int  # 1 if the answer opens with yes, -1 with no
    # The claim that is being compared.
    claim: Any
    claim_terms: set[str]
    label_terms: list[str]
    outside_best: set[str]
    new: set[str]
    distances: dict[str, float]  # of the outside terms that the conversation lacks too
    overlap: cython.double
    is_record: cython.bint  # the best passage is a labelled field

    def __init__(
        self,
        answer: Any,
        evidence: Any,
        conversation_terms: set[str],
        question_terms: list[str],
        surprise: Any,
    ) -> None:
        self.answer, self.evidence, self.language = answer, evidence, answer.language
        self.terms, self.flags = answer.tokens.terms, answer.tokens.flags
        self.rarity, self.surprise = self.language.lexicon.rarity, surprise
        self.answer_terms, self.question_terms = set(self.terms), set(question_terms)
        self.conversation_terms = conversation_terms
        opener = answer.tokens.words[:1]
        is_yes = not self.language.get_words("yes").isdisjoint(opener)
        self.verdict = is_yes - (not self.language.get_words("no").isdisjoint(opener))

    def compare(self, claim: Any, matches: list[Any]) -> list[float]:
        index, passage = self.evidence.index, claim.passage
        terms: set[str] = claim.term_set
        self.claim, self.claim_terms = claim, terms
        self.label_terms = self.terms[passage.first : passage.label_end]
        known = [self.evidence.outline.get_terms(match.passage) for match in matches]
        outside = self.outside_best = terms - known[0].with_heads if known else terms
        for other in known[1:]:
            outside = outside - other.with_heads
        self.distances = {}
        if unsaid := outside - self.conversation_terms:
            nearby = self.question_terms.union(*[other.with_heads for other in known])
            self.distances = self.language.lexicon.vectors.measure_distances(unsaid, nearby)
        self.new = unsaid.difference(index.last_positions) if unsaid else unsaid
        shared = terms & known[0].all if known else set()
        shared_weight: cython.double = sum_weights(shared, self.rarity) + 0.5
        self.overlap = shared_weight / (sum_weights(terms, self.rarity) + 1)
        size: cython.double = len(terms) + 1
        asked_rarity: cython.double = 0
        if len(unsaid) < len(outside):
            asked = (outside - unsaid).difference(index.last_positions)
            asked_rarity = sum_weights(asked, self.rarity) / size
        bigram_count: cython.int = max(0, len(claim.terms) - 1)
        features = [
            claim.assertiveness,
            passage.is_heading,
            claim.ending == "?",
            claim.is_field,
            self.language.code == "en",
            self.evidence.has_tool_records,
            log1p(len(terms)),
            log1p(len(claim.values)),
            passage.index / len(self.answer.passages),
            log1p(matches[0].score) if matches else 0.0,
            len(terms & self.question_terms) / size,
            "i" in claim.words or "my" in claim.words,
            len(self.outside_best) / size,
            len(outside) / size,
            (bigram_count - index.count_bigrams(claim.terms)) / (bigram_count + 2),
            asked_rarity,
            asked_rarity if self.verdict > 0 and passage.index <= 1 else 0.0,
        ]
        features += self.measure_novelty() if unsaid else [0.0] * 8
        # A record's fields are separate passages, so one claim may take names from several.
        self.is_record = bool(matches) and matches[0].passage.label_end > matches[0].passage.first
        features += self.measure_names(outside if self.is_record else self.outside_best, known)
        features.append(self.measure_opening_name(claim.first))
        if not matches:
            return features + [0.0] * 15
        features += self.measure_polarity(matches, known, shared, self.overlap / shared_weight)
        return features + self.measure_contrast(matches[0].passage, known[0])

    @cython.cfunc
    def measure_novelty(self) -> list[float]:
        stated = self.new.difference(self.label_terms)  # labels such as "Key points" are free
        run: cython.int = 0
        longest_run: cython.int = 0
        for term in self.claim.terms:
            run = run + 1 if term in self.distances else 0
            longest_run = max(longest_run, run)
        return [
            log1p(sum_weights(stated, self.surprise)),
            log1p(sum_weights(stated, self.rarity)),
            len(self.new) / (len(self.claim_terms) + 1),
            log1p(fsum([self.distances[term] for term in self.new])),
            log1p(fsum(self.distances.values())),
            max(self.distances.values()),
            log1p(longest_run),
            log1p(self.measure_addition(self.claim.first, self.claim.last)),
        ]

    @cython.cfunc
    def measure_addition(self, first: cython.int, last: cython.int) -> cython.double:
        """Return the most that one phrase consists of outside terms: "and a free gift"."""
        addition: cython.double = 0
        distance: cython.double = 0
        term_count: cython.int = 0
        outside_count: cython.int = 0
        for index in range(first, last):
            if (term := self.terms[index]) in self.claim_terms:
                term_count += 1
                if term in self.distances:
                    outside_count += 1
                    distance += self.distances[term]
            if index + 1 == last or self.flags[index + 1] & _PHRASE_START:
                addition = max(addition, distance * outside_count / (term_count + 0.3))
                distance, term_count, outside_count = 0, 0, 0
        return addition

    @cython.cfunc
    def measure_names(self, outside: set[str], known: list[Any]) -> list[float]:
        names: set[str] = self.claim.marked.names & outside
        if names:
            names = names.difference(self.label_terms) - self.conversation_terms
        if not names or self.claim.passage.is_heading:
            return [0.0] * 4
        replacement = self.overlap if known and not known[0].names <= self.answer_terms else 0.0
        new_names = names & self.new
        if self.language.capitalises_nouns:
            distance = fsum([self.distances[name] for name in new_names])
            return [0.0, log1p(distance), 0.0, replacement * _NOUN_DISCOUNT]
        return [log1p(len(new_names)), 0.0, log1p(len(names) - len(new_names)), replacement]

    @cython.cfunc
    def measure_opening_name(self, first: cython.int) -> cython.double:
        term = self.terms[first]
        if not self.flags[first] & _CAPITALISED or term not in self.new or term in self.label_terms:
            return 0
        rarity: cython.double = sum_weights([term], self.rarity)
        return max(0.0, 2 * rarity - 1)

    @cython.cfunc
    def measure_polarity(
        self, matches: list[Any], known: list[Any], shared: set[str], scale: cython.double
    ) -> list[float]:
        marked = self.claim.marked
        added: set[str] = shared - marked.affirmed
        dropped: set[str] = shared - marked.negated
        for index in range(len(matches)):
            if not (added or dropped):
                break
            if matches[index].score >= _CLOSE_SCORE * matches[0].score:
                added -= known[index].negated
                dropped -= known[index].affirmed
            # "The lamp is not in stock" takes its subject from one field, and "not" from another.
            if added and self.is_record and not marked.negated.isdisjoint(known[index].negated):
                added = set()
        is_negated: cython.bint = marked.flags & _NEGATED != 0
        if dropped and self.restates_condition(matches[0].passage):
            dropped, is_negated = set(), True
        is_known_negated: cython.bint = known[0].flags & _NEGATED != 0
        is_flipped = (added and not is_known_negated) or (dropped and not is_negated)
        is_verdict_wrong = dropped if self.verdict > 0 else self.verdict and added
        return [
            sum_weights(added, self.rarity) * scale if added else 0.0,
            sum_weights(dropped, self.rarity) * scale if dropped else 0.0,
            self.overlap if is_flipped else 0.0,
            is_negated and is_known_negated,
            bool(is_verdict_wrong) and self.claim.passage.index <= 1,
            0.0
            if is_negated
            else log1p(self.evidence.index.count_only_negated(self.claim_terms - marked.negated)),
        ]

    @cython.cfunc
    def restates_condition(self, passage: Any) -> cython.bint:
        """Whether the claim has "once X" or "only if X" where the passage has "not until X"."""
        if self.language.get_words("positive_condition").isdisjoint(self.claim.words):
            return False
        tokens, markers = (
            self.evidence.outline.tokens,
            self.language.get_words("negative_condition"),
        )
        for index in range(passage.first, passage.last):
            if tokens.words[index] in markers:
                condition = set(tokens.terms[index + 1 : passage.last]) - {""}
                return 3 * len(condition & self.answer_terms) >= 2 * len(condition)
        return False

    @cython.cfunc
    def measure_contrast(self, passage: Any, known: Any) -> list[float]:
        marked, terms = self.claim.marked, self.claim_terms
        claim_flags: cython.int = marked.flags
        known_flags: cython.int = known.flags
        missing: set[str] = known.all - self.answer_terms
        false_fields, null_fields = self.evidence.absent_fields
        absent_count = len(false_fields & terms - marked.negated) if false_fields else 0
        if null_fields and not self.admits_gap():
            absent_count += len(null_fields & terms)
        antonyms: dict[str, set[str]] = self.language.antonyms
        opposite_count: cython.int = 0
        for term in self.outside_best:
            opposite_count += term in antonyms and not antonyms[term].isdisjoint(missing)
        universal_count = 0
        if claim_flags & _UNIVERSAL:
            universals = self.language.get_words("universal").intersection(self.claim.words)
            known_words = self.evidence.outline.tokens.words[passage.first : passage.last]
            if claim_flags & _NEGATED:  # "not any" generalises nothing
                universals -= self.language.get_words("negative_polarity")
            for value in self.claim.values:  # nor does "all 48"
                universals -= {self.answer.tokens.words[value.first - 1]}
            universal_count = len(universals.difference(known_words))
        substitution = self.measure_substitution(passage) if self.distances and missing else 0.0
        may_drop_condition = known_flags & _RESTRICTION and (universal_count or self.distances)
        return [
            log1p(absent_count),
            log1p(len(known.all)),
            len(missing) / (len(known.all) + 1),
            substitution,
            substitution * self.overlap / max(1, len(self.outside_best)),
            0.0
            if (claim_flags ^ known_flags) & (_NEGATED | _NEGATION)
            else log1p(opposite_count) * (0.3 + self.overlap),
            log1p(universal_count),
            self.measure_dropped_condition(passage) * self.overlap if may_drop_condition else 0.0,
            bool(claim_flags & ~known_flags & _RESTRICTION and self.distances),
        ]

    @cython.cfunc
    def admits_gap(self) -> cython.bint:
        """Whether the claim's sentence says that the source is silent: "No hours are listed"."""
        passage = self.claim.passage
        sentence_flags: cython.int = self.answer.marker.combine_flags(passage.first, passage.last)
        return sentence_flags & _NEGATED != 0 and sentence_flags & _DISCLOSURE != 0

    @cython.cfunc
    def measure_dropped_condition(self, passage: Any) -> cython.double:
        """Return the share of the terms of a phrase with "only" or "if" that the answer lacks."""
        outline = self.evidence.outline
        share: cython.double = 0
        for index in outline.marker.find_flagged(passage.first, passage.last, _RESTRICTION):
            first, last = outline.marker.find_bounds(index, passage.last, _PHRASE_START)
            is_trailing = last - index < 3  # "for members only"
            terms = set(outline.tokens.terms[max(first, index - 2 * is_trailing) : last]) - {""}
            share = max(share, len(terms - self.answer_terms) / (len(terms) + 0.5))
        return share

    @cython.cfunc
    def measure_substitution(self, passage: Any) -> cython.double:
        """Whether an outside term stands where the passage has one that the answer lacks."""
        # The terms that a missing one follows, and those that it precedes. "" is either end.
        before: set[str] = set()
        after: set[str] = set()
        known: list[str] = self.evidence.outline.tokens.terms[passage.first : passage.last]
        known = ["", *filter(None, known), ""]
        for index in range(1, len(known) - 1):
            if known[index] not in self.answer_terms:
                before.add(known[index - 1])
                after.add(known[index + 1])
        terms: list[str] = ["", *self.claim.terms, ""]
        substitution: cython.double = 0
        for index in range(1, len(terms) - 1):
            if terms[index] in self.distances:
                side_count = (terms[index - 1] in before) + (terms[index + 1] in after)
                substitution = max(
                    substitution, side_count * (0.3 + self.distances[terms[index]]) / 2
                )
        return substitution
