"""Estimates from its text alone whether an answer is truncated."""

import re

from scoregate_scorer.quality_metrics.prose import Prose
from scoregate_scorer.quality_metrics.vocabulary import build_word_set

_DANGLING_WORDS = build_word_set(
    "the an and or but of to for with from by into than that which because if as at in is are was "
    "were be will would should has have their your its our my such "
    "und oder der die das mit für et ou le la les des du de y el los las con para и или в на что "
    "的 和 在"
)
_PREPOSITIONS = build_word_set("with for from by in at to")
_CODE = re.compile(r"[A-Z#]\S*\d|\d\S*[A-Z]")
_SENTENCE_END = re.compile(r"""[.!?…。！？｡।॥؟۔։።။។)\]}>|`;%] [\s"'”’»」』*_]*+ \Z""", re.VERBOSE)
_JSON_STRING = re.compile(r'"(?:[^"\\]++|\\.)*+"?')
_UNPUNCTUATED_SCRIPT = re.compile("[\u0e00-\u0eff]")  # Thai and Lao have no full stop


def estimate_truncation(answer: Prose) -> float:
    """Return 1 if the text is clearly truncated, 0.5 if it only lacks a final full stop, else 0."""
    raw = answer.text.raw.strip()
    if not answer.sentences:
        return 0.0
    if raw.count("```") % 2 or _is_unclosed_json(raw):
        return 1.0
    if _SENTENCE_END.search(raw[-12:]):
        return 0.0
    last = answer.sentences[-1]
    last_word = raw.rsplit(None, 1)[-1]
    # An item of a list has no full stop, and may end as "the card that you paid with".
    is_stranded = last_word in _PREPOSITIONS and last.is_list_item() and len(last.words) > 4
    is_dangling = last_word in _DANGLING_WORDS and len(last.words) > 2 and not is_stranded
    if raw[-1] in ",:(，、：" or is_dangling:
        return 1.0
    if raw[-1].isascii() or raw[-1].isalnum():
        return _estimate_unpunctuated_truncation(answer)
    return 0.0  # an emoji, or a vowel sign


def _is_unclosed_json(raw: str) -> bool:
    if not raw.startswith(('{"', "{\n", "[{", "[\n", '["')):
        return False
    structure = _JSON_STRING.sub("", raw)
    return structure.count("{") + structure.count("[") > structure.count("}") + structure.count("]")


def _estimate_unpunctuated_truncation(answer: Prose) -> float:
    """A missing full stop is evidence only if the earlier sentences have one."""
    *earlier, last = answer.sentences[-2:]
    last_token = last.raw.rsplit(None, 1)[-1]
    if (
        last.is_code()
        or "/" in last_token
        or "@" in last_token
        or _CODE.match(last_token.strip("*`"))
        or _UNPUNCTUATED_SCRIPT.match(last_token)
    ):
        return 0.0
    if not earlier:
        is_casual = last.raw[0].islower()  # such a writer omits the full stop too
        return 0.5 if len(last.words) > 11 and not (last.is_list_item() or is_casual) else 0.0
    previous = earlier[0]
    if not _SENTENCE_END.search(previous.raw[-12:]):
        return 0.0
    if "\n" not in answer.text.raw[previous.span[1] : last.span[0]]:
        return 1.0
    if last.is_list_item() and not previous.is_list_item():
        return 0.0
    # A short line of its own is a signature, or a label with its value.
    return float(len(last.words) > 4 and ":" not in last.raw[:20] and "\n" not in last.raw)
