"""Builds the English thesaurus from WordNet's database files, whose format is in wndb(5)."""

from collections import defaultdict
from itertools import batched
from pathlib import Path
from typing import NamedTuple

from scoregate_scorer.quality_metrics.language import Language
from scoregate_scorer.quality_metrics.language.thesaurus import Thesaurus

_PARTS_OF_SPEECH = {"n": "noun", "v": "verb", "a": "adj", "r": "adv"}
_ANTONYM, _SIMILAR, _DERIVED, _PERTAINYM = "!", "&", "+", "\\"
# A word's senses are ranked by frequency. A rare one would relate words that seldom mean the same.
_SYNONYM_SENSES, _ANTONYM_SENSES, _LINKED_SENSES = 4, 3, 2

type _SynsetId = tuple[str, str]  # the part of speech and the offset


class _Synset(NamedTuple):
    sense_ranks: dict[str, int]  # by term
    pointers: list[tuple[str, _SynsetId]]


def build_thesaurus(language: Language, wordnet_directory: Path) -> Thesaurus:
    synsets = _read_synsets(language, wordnet_directory)

    def collect_terms(synset: _Synset, sense_count: int, *symbols: str) -> set[str]:
        """Return the terms of `synset`, and of those that it links to with one of `symbols`."""
        return {term for term, rank in synset.sense_ranks.items() if rank < sense_count}.union(
            *[collect_terms(synsets[t], _LINKED_SENSES) for s, t in synset.pointers if s in symbols]
        )

    synonyms: dict[str, set[str]] = defaultdict(set)
    antonyms: dict[str, set[str]] = defaultdict(set)
    for synset in synsets.values():
        for term in collect_terms(synset, _SYNONYM_SENSES):
            synonyms[term] |= collect_terms(synset, _SYNONYM_SENSES, _SIMILAR, _DERIVED, _PERTAINYM)
        for opposite in [synsets[t] for symbol, t in synset.pointers if symbol == _ANTONYM]:
            for term in collect_terms(synset, _ANTONYM_SENSES, _SIMILAR):
                antonyms[term] |= collect_terms(opposite, _ANTONYM_SENSES, _SIMILAR)
    for term, others in language.antonyms.items():
        antonyms[term] |= others
    header = [line for line in _read_lines(wordnet_directory / "data.adv") if line[0] == " "]
    licence = " ".join([word for line in header for word in line.split()[1:]])
    return Thesaurus(_join_terms(synonyms), _join_terms(antonyms), licence)


def _read_synsets(language: Language, directory: Path) -> dict[_SynsetId, _Synset]:
    synsets = {}
    for part, name in _PARTS_OF_SPEECH.items():
        for fields in _read_records(directory / f"data.{name}"):
            start = 5 + 2 * int(fields[3], 16)
            pointers = batched(fields[start : start + 4 * int(fields[start - 1])], 4, strict=True)
            synsets[part, fields[0]] = _Synset(
                {}, [(symbol, (p.replace("s", "a"), offset)) for symbol, offset, p, _ in pointers]
            )
        for word, _, sense_count, *fields in _read_records(directory / f"index.{name}"):
            terms = language.extract_terms(word) if word.isalpha() else []
            for term in filter(language.lexicon.rarity.__contains__, filter(str.islower, terms)):
                for rank, offset in enumerate(fields[-int(sense_count) :]):
                    ranks = synsets[part, offset].sense_ranks
                    ranks[term] = min(rank, ranks.get(term, rank))
    return synsets


def _read_lines(path: Path) -> list[str]:
    return path.read_text("utf-8").splitlines()


def _read_records(path: Path) -> list[list[str]]:
    return [line.split() for line in _read_lines(path) if line[0] != " "]


def _join_terms(table: dict[str, set[str]]) -> dict[str, str]:
    return {
        term: " ".join(sorted(terms - {term})) for term, terms in table.items() if terms - {term}
    }
