"""Unicode normalisation in linear time."""

from itertools import pairwise
from typing import Literal
from unicodedata import normalize

from scoregate_scorer.kernel.characters import find_mark_run_ends

_MAX_MARK_COUNT = 32


def normalize_unicode(form: Literal["NFC", "NFD", "NFKC", "NFKD"], text: str) -> str:
    """Return `unicodedata.normalize(form, text)`, reordering at most 32 marks at a time.

    The standard function sorts each run of combining marks in quadratic time while it holds the
    GIL. Natural text has no run of more than 30 marks (Unicode's Stream-Safe Text Format).
    """
    if text.isascii():
        return text
    if len(text) < _MAX_MARK_COUNT:
        return normalize(form, text)
    boundaries = [0, *find_mark_run_ends(text, _MAX_MARK_COUNT), len(text)]
    return "".join([normalize(form, text[start:end]) for start, end in pairwise(boundaries)])
