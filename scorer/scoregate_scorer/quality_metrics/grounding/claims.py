"""Cuts an answer into claims: its clauses, list items, table cells and JSON fields."""

import re
from dataclasses import dataclass

from scoregate_scorer.kernel import flags
from scoregate_scorer.kernel.clauses import Terms
from scoregate_scorer.kernel.network import WordClassifier
from scoregate_scorer.kernel.outline import Passage
from scoregate_scorer.quality_metrics.grounding.flattening import FlatText
from scoregate_scorer.quality_metrics.grounding.parsed_text import ParsedText
from scoregate_scorer.quality_metrics.grounding.tables import Span
from scoregate_scorer.quality_metrics.language import NOT, Language
from scoregate_scorer.quality_metrics.values.value import PLAIN, Value
from scoregate_scorer.quality_metrics.vocabulary import QUESTION_MARKS
from scoregate_scorer.work_limit import enforce_work_limit

_SOURCE_NOUN = (
    r"(?:source|doc|document|passage|context|ref|reference|chunk|result|quelle|dokument|fuente"
    r"|documento|fonte|bron)s?"
)
_CITATION_NUMBERS = r"\d{1,3}(?:(?:, ?| ?[-–&] ?|,? and )(?:[a-z]{3,9} ?)?\d{1,3}){0,9}"
# Citation marks, a code fence's language, and tags. One leading class makes the search fast.
_MARKUP = re.compile(
    rf"""[\[(【¹²³⁴-⁹`<] (?:
      (?<=\[) \^? (?:(?![A-Z]{{3}}\ )[^\W\d]{{1,12}}\.?[ _:#-]{{0,2}})? (?-x:{_CITATION_NUMBERS}) \]
    | (?<=\[) (?i:{_SOURCE_NOUN})\ ?: [^\]\n]{{1,80}} \] | (?<=【) [^】\n]{{1,60}}】
    | (?<=\() (?i:source|quelle|fuente|fonte|bron)s?\ ?: [^)\n/$€£]{{1,80}} \)
    | (?<=\[) \^[\w-]{{1,40}} \] (?::\ [\w./-]{{1,80}}(?=\n|\Z))?
    | (?<=<) sup>[\d,\ \[\]]{{1,12}}</sup>
    | (?<=[.,!?][¹²³⁴-⁹]) [¹²³⁴-⁹⁰]{{0,2}} | (?<=```)\w+ | (?<=<) /?\w{{1,20}}/?> )""",
    re.VERBOSE,
)
# The "2" of "passage 2", or of the label "Step 2:", asserts nothing.
_NUMBERED_NOUN = re.compile(rf"\b(?:{_SOURCE_NOUN}|(?P<label>step|option)) ?#?\Z", re.IGNORECASE)
_LABEL_END = re.compile(r"[*_]{0,2}(?:[:)\n]| [-–—(])")
_NUMBERS = re.compile(
    rf"\d(?<!\d\d)(?:{_CITATION_NUMBERS.removeprefix(r'\d{1,3}')})\b(?![.,:]\d|%)"
)
_MAX_NOUN_CHARS = 13
_SOURCE_LIST_HEADING = re.compile(
    r"\W*(?:sources?|references|quellen?|fuentes?|fontes?|bronnen)\W*(?::|$)", re.IGNORECASE
)


@dataclass(slots=True, eq=False)
class Claim:
    passage: Passage
    first: int  # token indices
    last: int
    words: list[str]
    plain_words: list[str]  # without the words of values
    terms: list[str]  # of `plain_words`, without negations
    term_set: set[str]
    marked: Terms  # these include the words of values
    values: list[Value]
    is_field: bool  # a table cell or a JSON field
    ending: str  # "?" for a question, ":" for a heading, or else "."
    assertiveness: float  # the probability that this asserts something about the world


class AnswerClaims:
    def __init__(self, answer: str, language: Language, classifier: WordClassifier) -> None:
        self._flat_text = FlatText(_blank_markup(answer))
        self._classifier = classifier
        self.outline = ParsedText(self._flat_text.text, language)
        self.claims: list[Claim] = []
        for passage in self.outline.passages:
            enforce_work_limit()
            if not self._is_source_list(passage):
                starts = self.outline.marker.find_flagged(
                    passage.first, passage.last, flags.CLAUSE_START
                )
                for first, last in zip(starts, [*starts[1:], passage.last], strict=True):
                    self.claims.append(self._build_claim(passage, first, last))

    def locate(self, start: int, end: int) -> Span:
        """Convert offsets in the outline to offsets in the answer."""
        return self._flat_text.locate(start, end)

    def locate_claim(self, claim: Claim) -> Span:
        return self.locate(*self.get_span(claim))

    def get_span(self, claim: Claim) -> Span:
        """Return the claim's offsets in the outline."""
        tokens, passage = self.outline.tokens, claim.passage
        start = passage.start if claim.first == passage.first else tokens.starts[claim.first]
        end = passage.end if claim.last == passage.last else tokens.ends[claim.last - 1]
        return start, max([end, *(value.end for value in claim.values)])

    def _build_claim(self, passage: Passage, first: int, last: int) -> Claim:
        tokens = self.outline.tokens
        values = [
            value for value in self.outline.get_values(passage) if first <= value.first < last
        ]
        words, terms = tokens.words[first:last], tokens.terms[first:last]
        plain_words = words.copy() if values else words
        for value in reversed(values):
            span = slice(value.first - first, value.last - first)
            # The "calendar" of "5 calendar days" stays, because it has an opposite.
            terms[span] = filter(self.outline.language.antonyms.__contains__, terms[span][1:-1])
            del plain_words[span]
        terms = [term for term in terms if term and term != NOT]
        term_set, marked = set(terms), self.outline.marker.collect_terms(first, last)
        is_question = tokens.text.endswith(QUESTION_MARKS, passage.start, passage.end)
        is_rhetorical = words[:4] == ["did", "you", "know", "that"]
        ending = "?" if is_question and not is_rhetorical else ":" if passage.is_heading else "."
        return Claim(
            passage,
            first,
            last,
            words,
            plain_words,
            terms,
            marked.all if term_set == marked.all else term_set,  # sharing halves their memory
            marked,
            values,
            self._flat_text.is_field(passage.start),
            ending,
            1.0 if is_rhetorical else self._classifier.classify(words, ending),
        )

    def _is_source_list(self, passage: Passage) -> bool:
        """The names of sources assert nothing, but a link or a price among them does."""
        text = self.outline.tokens.text
        head = passage.ancestors[0] if passage.ancestors else passage
        if not _SOURCE_LIST_HEADING.match(text, head.start, head.end):
            return False
        values = self.outline.get_values(passage)
        return passage.last - passage.first < 12 and all(value.unit is PLAIN for value in values)


def _blank_markup(text: str) -> str:
    """Replace markup and references with spaces, so that offsets are unchanged."""
    text = _MARKUP.sub(lambda match: " " * len(match[0]), text)
    parts: list[str] = []
    offset = 0
    for numbers in _NUMBERS.finditer(text):
        start, end = numbers.span()
        noun = _NUMBERED_NOUN.search(text, max(offset, start - _MAX_NOUN_CHARS), start)
        if noun and (not noun["label"] or _LABEL_END.match(text, end)):
            parts += text[offset : noun.start()], " " * (end - noun.start())
            offset = end
    return "".join([*parts, text[offset:]])
