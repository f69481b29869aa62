"""Words and sentences, computed on first use and cached for each text."""

from functools import cached_property

from scoregate_scorer.kernel.sentences import count_sentences, find_sentence_spans
from scoregate_scorer.kernel.words import split_words
from scoregate_scorer.text.matching import SearchableText
from scoregate_scorer.text.words import count_ngrams, get_stem, iterate_ngrams

__all__ = ["Text", "count_ngrams", "get_stem", "iterate_ngrams", "split_words"]


class Text:
    """A text and the views of it that checks share."""

    def __init__(self, raw: str) -> None:
        self.raw = raw
        self.searchable = SearchableText(raw)

    @cached_property
    def words(self) -> list[str]:
        """Case-folded words."""
        return split_words(self.raw.casefold())

    @cached_property
    def stems(self) -> list[str]:
        """One stem for each of `words`."""
        return list(map(get_stem, self.words))

    @cached_property
    def sentences(self) -> list[tuple[int, int]]:
        """Code-point offsets into `raw`."""
        return find_sentence_spans(self.raw)

    @property
    def sentence_count(self) -> int:
        return count_sentences(self.raw)
