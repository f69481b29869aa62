"""Normalises a text for searching, in linear time, and maps offsets back to the original.

The normalised text is what a reader sees. Invisible characters, optional vowel marks, Markdown
emphasis, link targets and escapes are gone, and typographic variants have their plain form. Letter
case, accents and line breaks are kept.
"""

import html
import re
import string
import unicodedata
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Sequence
from functools import cached_property, lru_cache
from itertools import accumulate

from scoregate_scorer.kernel.characters import MAX_EXPANSION, has_ascii_variant, replace_characters
from scoregate_scorer.kernel.matching import PLACEHOLDER, has_link, is_plain_ascii, mask_emphasis
from scoregate_scorer.text.normalization import normalize_unicode
from scoregate_scorer.work_limit import enforce_work_limit

_ESCAPE = re.compile(r"\\(?:u(?![dD][89a-fA-F])[0-9a-fA-F]{4}|[nrt!-/:-@\[-`{-~])")
_ESCAPED_WHITESPACE = {"n": "\n", "r": "\r", "t": "\t"}
# Bold type that spans lines or is cut off. Between two operands, `**` is a power.
_UNPAIRED_BOLD = re.compile(r"\*\*(?:(?<![^\s]\*\*)(?=\w)|(?<=\w\*\*)(?![\w*(]))")
_EMPHASIS_TAG = re.compile(r"</?(?:[bisu]|em|strong|mark|code|del|ins)>")
_ENTITY = re.compile(r"&(?:[A-Za-z]{2,8}|#\d{2,6}|#[xX][0-9a-fA-F]{2,5});")
_LINK = re.compile(r"\[([^][\n]++)(\]\([^\s()]*+\))")
_BLOCK = re.compile(r"(?s).{1,65536}[^\n]{0,65536}")
_COMBINING = "[\u0300-\u036f\u1160-\u11ff\u3099\u309a\uff9e\uff9f]{0,8}"
_COMBINING_RUN = re.compile(_COMBINING)
_CHUNK_CHARS = 2048
_CHUNK = re.compile(rf"(?s).{{1,{_CHUNK_CHARS}}}{_COMBINING}")

_LOWERCASE_TABLE = bytes(range(256)).lower()
_NON_ALPHANUMERIC_BYTES = bytes(range(256)).translate(
    None, (string.ascii_letters + string.digits).encode()
)


def normalize_characters(text: str) -> str:
    """Replace each character with its plain form, and compose accents. Markup is kept."""
    text = text.replace(PLACEHOLDER, "")
    if text.isascii():
        return text
    text = replace_characters(text)
    return text if unicodedata.is_normalized("NFC", text) else normalize_unicode("NFC", text)


@lru_cache(maxsize=1024)
def _decode_escape(escape: str) -> str:
    body = escape[1:]
    character = chr(int(body[1:], 16)) if body[0] == "u" else _ESCAPED_WHITESPACE.get(body, body)
    return character.rjust(len(escape), PLACEHOLDER)


@lru_cache(maxsize=1024)
def _decode_entity(entity: str) -> str:
    return html.unescape(entity).rjust(len(entity), PLACEHOLDER)


def _mask_markup(text: str) -> str:
    """Overwrite markup with placeholders, and decode escapes. The length does not change."""
    enforce_work_limit()
    if "<" in text:
        text = _EMPHASIS_TAG.sub(lambda tag: PLACEHOLDER * len(tag[0]), text)
    if "&" in text:
        text = _ENTITY.sub(lambda entity: _decode_entity(entity[0]), text)
    if has_link(text):
        text = _LINK.sub(lambda link: PLACEHOLDER + link[1] + PLACEHOLDER * len(link[2]), text)
    if "\\" in text:
        text = _ESCAPE.sub(lambda escape: _decode_escape(escape[0]), text)
    text = mask_emphasis(text)
    return _UNPAIRED_BOLD.sub(PLACEHOLDER * 2, text) if "*" in text and "**" in text else text


def build_skeleton(text: str) -> bytes:
    """Return only the ASCII letters and digits of `text`, in lower case."""
    return text.encode("ascii", "ignore").translate(_LOWERCASE_TABLE, _NON_ALPHANUMERIC_BYTES)


class MappedText:
    """`transform(source)`, with a map from its offsets to those of `source`.

    `transform` must work character by character, apart from composing accents.
    """

    def __init__(self, source: str, transform: Callable[[str], str]) -> None:
        self._source = source
        self._transform = transform
        if len(source) <= _CHUNK_CHARS:
            self.text = transform(source)
            self._chunks, self._chunk_lengths = [source], [len(self.text)]
            return
        self._chunks = _CHUNK.findall(source)
        transformed_chunks = list(map(transform, self._chunks))
        self._chunk_lengths = list(map(len, transformed_chunks))
        self.text = "".join(transformed_chunks)

    def map_span(self, start: int, end: int) -> list[int]:
        """Return the shortest span of the source that gives `text[start:end]`."""
        if self.text is self._source:
            return [start, end]
        if start == end:
            return [self._map_index(start)] * 2
        source_end = self._map_index(end - 1) + 1
        if marks := _COMBINING_RUN.match(self._source, source_end):
            source_end = marks.end()
        return [self._map_index(start), source_end]

    @cached_property
    def _chunk_offsets(self) -> tuple[list[int], list[int]]:
        """Where each chunk starts in the source, and in `text`."""
        source_offsets = accumulate(map(len, self._chunks[:-1]), initial=0)
        return list(source_offsets), list(accumulate(self._chunk_lengths[:-1], initial=0))

    def _map_index(self, index: int) -> int:
        source_offsets, text_offsets = self._chunk_offsets
        chunk_index = bisect_right(text_offsets, index) - 1
        chunk = self._chunks[chunk_index]
        return source_offsets[chunk_index] + bisect_left(
            range(len(chunk)),
            index - text_offsets[chunk_index] + 1,
            key=lambda last_index: len(self._transform(chunk[: last_index + 1])),
        )


class SearchableText:
    """The views of one text that searches share. Each is computed on first use."""

    def __init__(self, raw: str) -> None:
        self.raw = raw
        self._normalized: MappedText | None = None

    @cached_property
    def casefolded(self) -> str:
        return self.raw.casefold()

    def map_casefolded_spans(self, spans: Sequence[tuple[int, int]]) -> list[list[int]]:
        """Convert spans of `casefolded` to spans of `raw`, in one pass over the text."""
        if len(self.casefolded) == len(self.raw):
            return [[start, end] for start, end in spans]
        raw_indices = {}
        raw_index = folded_index = 0
        for target_index in sorted({index for start, end in spans for index in (start, end - 1)}):
            while True:
                step = max(1, (target_index - folded_index) // MAX_EXPANSION)
                folded_length = len(self.raw[raw_index : raw_index + step].casefold())
                if folded_index + folded_length > target_index:
                    break
                raw_index, folded_index = raw_index + step, folded_index + folded_length
            raw_indices[target_index] = raw_index
        return [[raw_indices[start], raw_indices[end - 1] + 1] for start, end in spans]

    @property
    def is_plain_ascii(self) -> bool:
        """Whether normalising is certain to change nothing, which is quick to find out."""
        return is_plain_ascii(self.raw)

    @property
    def normalized(self) -> MappedText:
        if self._normalized is None:  # every ban reads this, and `cached_property` is slower
            raw = self.raw
            if len(raw) > _CHUNK_CHARS:
                masked = "".join(map(_mask_markup, _BLOCK.findall(raw)))
            else:
                masked = _mask_markup(raw)
            self._normalized = MappedText(masked, normalize_characters)
        return self._normalized

    @cached_property
    def normalized_casefolded(self) -> str:
        return self.normalized.text.casefold()

    @cached_property
    def skeleton(self) -> bytes | None:
        """A prefilter: if this lacks the skeleton of an ASCII phrase, no view has the phrase.

        It is None if normalising could add or remove an ASCII letter or digit.
        """
        if "\\" in self.raw or "<" in self.raw or "&" in self.raw or has_link(self.raw):
            return None
        if not self.raw.isascii() and has_ascii_variant(self.raw):
            return None
        return build_skeleton(self.raw)
