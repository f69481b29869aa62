"""Regular expression fragments for word boundaries and letter case in different scripts."""

import re

from scoregate_scorer.kernel.scripts import HANGUL_RANGES, UNSPACED_RANGES

UNSPACED_SCRIPTS = "".join(f"{first:c}-{last:c}" for first, last in UNSPACED_RANGES)
HANGUL = "".join(f"{first:c}-{last:c}" for first, last in HANGUL_RANGES)

# A position at which a word can start or end, although there is a letter or digit on each side.
SCRIPT_BOUNDARY = (
    rf"(?<=[{UNSPACED_SCRIPTS}])|(?=[{UNSPACED_SCRIPTS}])"
    rf"|(?<=[{HANGUL}])(?![{HANGUL}])|(?<![{HANGUL}])(?=[{HANGUL}])"
)

_GREEK_ACCENTED_VOWELS = "άέήίόύώΐΰ"
_GREEK_PLAIN_VOWELS = "αεηιουωϊϋ"
_WITHOUT_ACCENT = dict(zip(_GREEK_ACCENTED_VOWELS, _GREEK_PLAIN_VOWELS, strict=True))
_CASE_VARIANTS = {
    **{accented: accented + plain for accented, plain in _WITHOUT_ACCENT.items()},
    **{
        capital: accented + plain
        for accented, plain in _WITHOUT_ACCENT.items()
        for capital in (accented.upper(), plain.upper())
        if len(capital) == 1
    },
    **dict.fromkeys("I\u0130", "iI"),
}
# The letters that can match a character with a different case folding.
IRREGULAR_CASE_LETTERS = "i\u0131" + "".join(_CASE_VARIANTS)


def build_character_pattern(character: str, ignore_case: bool) -> str:
    """Return a pattern for one literal character.

    Greek drops its accents in capitals, which case folding does not know. The `regex` package
    itself pairs the Turkish dotted and dotless letters with their capitals.
    """
    if ignore_case and character in _CASE_VARIANTS:
        return f"[{_CASE_VARIANTS[character]}]"
    return re.escape(character)
