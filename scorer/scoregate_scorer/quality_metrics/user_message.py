"""Separates a user's question from the documents that an application pasted around it."""

import re

from scoregate_scorer.kernel.sentences import find_sentence_spans
from scoregate_scorer.quality_metrics.vocabulary import QUESTION_MARKS

type Span = tuple[int, int]

_QUESTION_NAMES = (
    r"(?:user[ _]?)?(?:question|query|frage|pregunta|pergunta|domanda|vraag"
    r"|pytanie|вопрос|问题|質問|질문)"
)
_QUESTION_TAG = re.compile(rf"<({_QUESTION_NAMES})>", re.IGNORECASE)
_QUESTION_LABEL = re.compile(
    rf"(?:^|(?<=[.!] ))[#* ]{{0,5}}{_QUESTION_NAMES}(?:\*\*)?(?: ?[:：]|$)[*\s]{{0,8}}",
    re.IGNORECASE | re.MULTILINE,
)
_QUESTION_END = re.compile(
    r"\n[ \r]*\n|\n[#* ]{0,5}[^\W\d]{3,12}(?: \w{3,12})?(?:\*\*)? ?[:：]|\n[-=<`]"
)
_OPENING_TAG = re.compile(r"<([A-Za-z][\w-]{0,30})(?: [^<>\n]{0,200})?>")
_PARAGRAPH_BREAK = re.compile(r"\n[ \r]*\n|\n[-=]{3,}\r?\n|\n(?:```|\"\"\")\r?\n")
_DOCUMENT_OPENER = re.compile(r"(?:\n[-=]{3,}|\n```|\n\"\"\"|:)\r?\n")
_MAX_QUESTION_CHARS = 600
_MIN_DOCUMENT_CHARS = 200


def find_question(message: str) -> Span | None:
    """Return the question's offsets if the message has a recognisable structure."""
    if "\n" not in message and ":" not in message and "<" not in message:
        return None
    if tag := _QUESTION_TAG.search(message):
        end = message.find(f"</{tag[1]}>", tag.end())
        return tag.end(), end if end >= 0 else len(message)
    outside_spans = _list_spans_outside_tags(message)
    for start, end in reversed(outside_spans):
        if labels := list(_QUESTION_LABEL.finditer(message, start, end)):
            question_end = _QUESTION_END.search(message, labels[-1].end(), end)
            return labels[-1].end(), question_end.start() if question_end else end
    if outside_spans != [(0, len(message))]:
        return _select_question(message, outside_spans) or (outside_spans or [(0, 0)])[-1]
    if len(message) < _MIN_DOCUMENT_CHARS:
        return None
    breaks = [offset for match in _PARAGRAPH_BREAK.finditer(message) for offset in match.span()]
    offsets = [0, *breaks, len(message.rstrip())]
    return _select_question(message, list(zip(offsets[::2], offsets[1::2], strict=True)))


def extract_question(message: str) -> str:
    span = find_question(message)
    return message[span[0] : span[1]] if span else message


def is_conversational(message: str) -> bool:
    """Whether the message is short and has no structure, like one that a person typed."""
    return len(message) < _MIN_DOCUMENT_CHARS and not (
        _DOCUMENT_OPENER.search(message) or find_question(message)
    )


def extract_documents(message: str) -> str:
    """Return the message with spaces in place of its question, so that offsets are unchanged."""
    if span := find_question(message):
        spans = [span]
    else:
        sentences = find_sentence_spans(message)
        spans = [(start, end) for start, end in sentences if message[end - 1] in QUESTION_MARKS]
        if not spans and is_conversational(message):
            return ""
    parts: list[str] = []
    offset = 0
    for start, end in spans:
        parts += message[offset:start], " " * (end - start)
        offset = end
    return "".join([*parts, message[offset:]])


def _list_spans_outside_tags(message: str) -> list[Span]:
    spans, offset = [], 0
    while (tag := _OPENING_TAG.search(message, offset)) and (
        end := message.find(f"</{tag[1]}>", tag.end())
    ) >= 0:
        spans.append((offset, tag.start()))
        offset = end + len(tag[1]) + 3
    spans.append((offset, len(message)))
    return [(start, end) for start, end in spans if message[start:end].strip()]


def _select_question(message: str, spans: list[Span]) -> Span | None:
    """A question stands after its documents, or else before them."""
    for start, end in spans[-1:] + spans[:1]:
        is_short = end - start <= min(_MAX_QUESTION_CHARS, len(message) // 2)
        if is_short and any(mark in message[start:end] for mark in QUESTION_MARKS):
            return start, end
    return None
