"""Turns the fast tier's claims and their evidence into the sentence pairs that a model reads."""

import heapq
import re
from math import inf
from typing import NamedTuple

from scoregate_scorer.kernel.outline import Passage
from scoregate_scorer.kernel.term_tables import weigh_terms
from scoregate_scorer.quality_metrics.grounding.claim_check import ClaimCheck
from scoregate_scorer.quality_metrics.grounding.judgement import Grounding
from scoregate_scorer.quality_metrics.grounding.parsed_text import ParsedText
from scoregate_scorer.quality_metrics.language.model import FALSE_WORD, NOT, NULL_WORD
from scoregate_scorer.quality_metrics.values.value import PLAIN, TIME, Value

# Inference time grows with the number of tokens. More pairs did not raise the measured accuracy.
MAX_PAIRS = 2
_MAX_CLAIM_CHARS = 400
_MAX_EVIDENCE_CHARS = 600
_MAX_PADDED_CHARS = 360  # with passages that add no term of the claim
_MAX_COVERING_PASSAGES = 5
_MAX_HEAD_CHARS = 100
_MIN_ASSERTIVENESS = 0.15
_MIN_LOGIT = -6.0  # below this, a sentence is read only if it is the worst one
_MIN_MATCH_SHARE = 0.4  # of the best score; a weaker passage only distracts the model
_MARKUP = re.compile(r"[*`#]+|^\W*(?:yes|no|ja|nein|oui|non|sí)[,!] ", re.IGNORECASE)
_LITERALS = {FALSE_WORD: "no", NULL_WORD: "unknown", "✓": "yes"}
_LITERAL = re.compile("|".join(_LITERALS))


class Pair(NamedTuple):
    evidence: str
    claim: str
    start: int  # offsets in the answer
    end: int


def list_pairs(grounding: Grounding) -> list[Pair]:
    """Return the sentences that have the highest logits in the fast tier.

    That tier judges talk and quotations alone. A value that the premise lacks may come from the
    conversation, which only the worker has.
    """
    sentences: dict[Passage, list[ClaimCheck]] = {}
    max_logits: dict[Passage, float] = {}
    for check, logits in zip(grounding.checks, grounding.logits, strict=True):
        claim = check.claim
        is_statement = claim.assertiveness >= _MIN_ASSERTIVENESS and claim.ending == "."
        if is_statement and check.matches and not any(v.is_unknown for v in check.values):
            sentences.setdefault(claim.passage, []).append(check)
            max_logits[claim.passage] = max(logits.total, max_logits.get(claim.passage, -inf))
    worst = heapq.nlargest(MAX_PAIRS, sentences, key=max_logits.__getitem__)
    worst[1:] = [passage for passage in worst[1:] if max_logits[passage] > _MIN_LOGIT]
    pairs = [_build_pair(grounding, sentences[passage]) for passage in worst]
    return [pair for pair in pairs if not _is_quotation(pair)]


def _is_quotation(pair: Pair) -> bool:
    return f". {pair.claim}" in f". {pair.evidence}" and pair.claim.endswith(".")


def _build_pair(grounding: Grounding, checks: list[ClaimCheck]) -> Pair:
    answer, passage = grounding.answer, checks[0].claim.passage
    start, end = answer.get_span(checks[0].claim)[0], answer.get_span(checks[-1].claim)[1]
    claim = _clean_text(_respell_values(grounding, checks, start, end))[:_MAX_CLAIM_CHARS]
    is_short_item = passage.last - passage.first < 8 and not passage.continues_line
    for parent in passage.ancestors[:1]:
        if is_short_item and parent.is_heading:  # it means little without its lead-in
            claim = f"{_read_passage(answer.outline, parent)[-_MAX_HEAD_CHARS:]} {claim}"
    return Pair(_join_evidence(grounding, checks), claim, *answer.locate(start, end))


def _respell_values(grounding: Grounding, checks: list[ClaimCheck], start: int, end: int) -> str:
    """Write each value as the evidence does: the model takes "9:30 pm" to contradict "21:30"."""
    text, known_text = grounding.answer.outline.tokens.text, grounding.evidence.outline.tokens.text
    parts: list[str] = []
    for support in (support for check in checks for support in check.values):
        value, known = support.value, support.equal and support.equal.value
        if known and value.start >= start and _is_interchangeable(value, known, known_text):
            parts += text[start : value.start], known_text[known.start : known.end]
            start = value.end
    return "".join([*parts, text[start:end]])


def _is_interchangeable(value: Value, known: Value, known_text: str) -> bool:
    """The start of a range, a cell or a field may have its unit elsewhere."""
    if value.unit.dimension != known.unit.dimension:
        return False
    has_unit = bool(known_text[known.start : known.end].strip("0123456789.,"))
    return value.unit is TIME or (value.range_side >= 0 and (has_unit or value.unit is PLAIN))


def _join_evidence(grounding: Grounding, checks: list[ClaimCheck]) -> str:
    """Take the passages that fit, in the order of the context."""
    outline, covering = grounding.evidence.outline, _cover_terms(grounding, checks)
    similar = [
        match.passage
        for check in checks
        for match in check.matches
        if match.score >= _MIN_MATCH_SHARE * check.matches[0].score
    ]
    texts = {covering[0]: _read_passage(outline, covering[0])[: 2 * _MAX_EVIDENCE_CHARS]}
    for passages, max_chars in ((covering, _MAX_EVIDENCE_CHARS), (similar, _MAX_PADDED_CHARS)):
        for passage in passages:
            text = _read_passage(outline, passage)
            if sum(map(len, texts.values())) + len(text) <= max_chars:
                texts[passage] = text
    return " ".join([texts[passage] for passage in sorted(texts, key=lambda p: p.index)])


def _cover_terms(grounding: Grounding, checks: list[ClaimCheck]) -> list[Passage]:
    """Return the best passage, then those with the terms that it lacks, then its heading."""
    answer, evidence = grounding.answer.outline, grounding.evidence
    terms = answer.tokens.terms[checks[0].claim.first : checks[-1].claim.last]
    weights = weigh_terms([term for term in terms if term != NOT], answer.language.lexicon.rarity)
    passages = [checks[0].matches[0].passage]
    passages += [value.equal.passage for check in checks for value in check.values if value.equal]
    for _ in range(_MAX_COVERING_PASSAGES):
        covered = set().union(*[evidence.outline.get_terms(passage).all for passage in passages])
        weights = {term: weight for term, weight in weights.items() if term not in covered}
        passages += [match.passage for match in evidence.index.search(weights, 1)]
    return list(dict.fromkeys([*passages, *passages[0].ancestors[:1]]))


def _read_passage(outline: ParsedText, passage: Passage) -> str:
    text = _clean_text(outline.tokens.text[passage.start : passage.end])
    return text if text.endswith((".", ":", "?", "!", "。")) else f"{text}."


def _clean_text(text: str) -> str:
    text = _LITERAL.sub(lambda match: _LITERALS[match[0]], _MARKUP.sub("", text))
    return " ".join(text.split()).replace(" .", ".")
