# cython: infer_types=True, initializedcheck=False
"""Whether English words stand in an order that English allows, judged by pairs of word classes."""

from array import array

import cython

SENTENCE_BOUNDARY = "|"  # before a sentence's first word and after its last
_SUFFIXES = ("ing", "ed", "ly", "ion", "al", "ic", "er", "s", "")
SHAPES = ["-0", "-'", *(f"-{suffix}" for suffix in _SUFFIXES)]


@cython.ccall
def get_word_shape(word: str) -> str:
    """Return the substitute for a word that is too rare to have a class of its own."""
    if not word.isalpha():
        return "-0" if word[0].isdigit() else "-'"
    suffix: str
    for suffix in _SUFFIXES:
        if word.endswith(suffix):
            break
    return "-" + suffix


@cython.final
@cython.cclass
class WordOrder:
    """`classes` lists each class's words; `odds` says how readily one class follows another."""

    class_indices: dict[str, int]
    class_count: cython.int
    odds: cython.sint[::1]  # logarithms in tenths, by row

    def __init__(self, classes: list[str], odds: list[list[int]]) -> None:
        self.class_indices = {
            word: class_index for class_index, words in enumerate(classes) for word in words.split()
        }
        self.class_count = len(odds[0])
        self.odds = array("i", [tenths for row in odds for tenths in row])

    def compute_log_odds(self, words: list[str]) -> float:
        """Return the log odds that a sentence was written in this order and not shuffled."""
        boundary: cython.int = self.class_indices[SENTENCE_BOUNDARY]
        previous: cython.int = boundary
        total: cython.longlong = 0
        for word in words:
            current: cython.int = self.class_indices.get(word, -1)
            if current < 0:
                current = self.class_indices[get_word_shape(word)]
            total += self.odds[previous * self.class_count + current]
            previous = current
        return (total + self.odds[previous * self.class_count + boundary]) / 10
