# cython: infer_types=True
"""Finds sentence boundaries in any script, in one linear pass.

Segmenting libraries keep quotes and JSON strings whole, and the fastest of them takes quadratic
time on Chinese text and on long lists.
"""

import cython

from scoregate_scorer.work_limit import enforce_work_limit


def _split_list(words: str) -> frozenset[str]:
    return frozenset(words.split())


# These never end a sentence.
_TITLES = _split_list(
    "Mr Mrs Ms Mx Dr Prof Sr Sra Mme St Mt Gen Sen Rep Gov Lt Col Sgt Capt Rev Hon mr mrs dr vs "
    "cf e.g i.e E.g z.B bzw ул"
)
# These end one only before a word that commonly opens the next. So does a single letter.
_ABBREVIATIONS = _split_list(
    "etc Inc Ltd Co Corp Jr Ave Rd Blvd Dept Ph.D al approx ca pp Fig fig Vol vol Nr Art Sec Jan "
    "Feb Mar Apr Jun Jul Aug Sep Sept Oct Nov Dec"
)
# These, in any letter case, end one unless a lower-case word or a number follows.
_LOWER_CASE_ABBREVIATIONS = _split_list(
    "co corp inc ltd bros jr sr st mt ave rd blvd dept govt univ prof apt vs ft oz lb lbs pt qt "
    "tsp tbsp hr hrs min mins sec secs yr yrs mo est incl excl esp misc tel ext ref pg ch sq jan "
    "feb apr jun jul aug sep sept oct nov dec mon tue tues wed thu thur thurs fri asst assoc mgr "
    "hwy ln ste bldg max avg qty pkg pcs kg km cm"
)
_SENTENCE_OPENERS = _split_list(
    "A An The This That These Those There It Its He She They We You I His Her Their Our Your My "
    "In On At For If When While As But And So However Then Also Please What How Do Is"
)
# German writes the day of a date with a dot: "9. März".
GERMAN_MONTHS = (
    *("Januar", "Jänner", "Februar", "März", "April", "Mai ", "Mai.", "Mai,", "Juni", "Juli"),
    *("August", "September", "Oktober", "November", "Dezember"),
)
_TERMINATORS = ".!?\n。！？｡।॥؟۔։።፧။។"  # those after the line break need no space after them
_MAX_WORD_CHARS = cython.declare(cython.int, 7)  # of any word in the lists above
_MAX_CLOSING_MARKS = cython.declare(cython.int, 4)
_MAX_CITATIONS = cython.declare(cython.int, 9)
_MAX_CITATION_DIGITS = cython.declare(cython.int, 3)
_CHARS_PER_LIMIT_CHECK = cython.declare(cython.int, 50_000)


def _build_terminator_table() -> bytes:
    """A lookup is several times faster than comparisons, whose branches are mispredicted."""
    table = bytearray(0x10000)
    for terminator in _TERMINATORS:
        table[ord(terminator)] = True
    return bytes(table)


_TERMINATOR_TABLE = _build_terminator_table()


def count_sentences(raw: str) -> int:
    """Return `len(find_sentence_spans(raw))` without building the spans."""
    return _scan_sentences(raw, None)


def find_sentence_spans(raw: str) -> list[tuple[int, int]]:
    """Return each sentence's offsets, without surrounding whitespace."""
    spans: list[tuple[int, int]] = []
    _scan_sentences(raw, spans)
    return spans


@cython.cfunc
def _scan_sentences(raw: str, spans: list[tuple[int, int]] | None) -> cython.Py_ssize_t:
    """Return the number of sentences, and append their offsets to `spans`."""
    sentence_count: cython.Py_ssize_t = 0
    start: cython.Py_ssize_t = 0
    next_check_index: cython.Py_ssize_t = _CHARS_PER_LIMIT_CHECK
    is_terminator: bytes = _TERMINATOR_TABLE
    first_word_index = _skip_gap(raw, 0)
    index: cython.Py_ssize_t
    character: cython.Py_UCS4
    for index, character in enumerate(raw):
        code_point: cython.uint = ord(character)
        if code_point > 0xFFFF or not is_terminator[code_point] or index < first_word_index:
            continue
        if index > next_check_index:
            enforce_work_limit()
            next_check_index = index + _CHARS_PER_LIMIT_CHECK
        if end := _find_sentence_end(raw, index):
            sentence_count += 1
            if spans is not None:
                spans.append(_trim_span(raw, start, end))
            start, first_word_index = end, _skip_gap(raw, end)
    if first_word_index < len(raw):
        sentence_count += 1
        if spans is not None:
            spans.append(_trim_span(raw, start, len(raw)))
    return sentence_count


@cython.cfunc
def _find_sentence_end(raw: str, index: cython.Py_ssize_t) -> cython.Py_ssize_t:
    """Return where the sentence ends if the terminator at `index` ends one, or else 0."""
    terminator, following = _get_character(raw, index), _get_character(raw, index + 1)
    if terminator == "\n":
        return 0 if _is_wrapped_line(raw, index) else index + 1
    end = _skip_closing_marks(raw, index + 1)
    if terminator not in ".!?":
        return end
    if end > index + 1:
        return end if _is_end_of_quotation(raw, end) else 0
    if following == "[":
        end = _skip_citations(raw, end)
        return end if _get_character(raw, end).isspace() else 0
    if following.isspace() or (following == "\\" and _get_character(raw, end + 1) == "n"):
        if terminator == "." and (_is_ellipsis(raw, index) or _is_abbreviation(raw, index)):
            return 0
        return end
    return end if terminator != "." and "\u3040" <= following <= "\u9fff" else 0


@cython.cfunc
def _is_wrapped_line(raw: str, index: cython.Py_ssize_t) -> cython.bint:
    previous = _get_character(raw, index - 1)
    if previous == "\r":
        previous = _get_character(raw, index - 2)
    index += 1
    while _get_character(raw, index) in " \t":
        index += 1
    return previous in ",{[" or _is_lower_case(raw, index)


@cython.cfunc
def _is_end_of_quotation(raw: str, end: cython.Py_ssize_t) -> cython.bint:
    """Whether the sentence stops after its closing marks, unlike `"Why?" she asked`."""
    following = _get_character(raw, end)
    if following not in " ,":
        return following.isspace()
    if _get_character(raw, end + 1) in " ,":
        end += 1
    return not _is_lower_case(raw, end + 1)


@cython.cfunc
def _is_ellipsis(raw: str, index: cython.Py_ssize_t) -> cython.bint:
    """Whether the dot at `index` is within an ellipsis, or ends one in mid-sentence."""
    if _get_character(raw, index + 1) != " ":
        return False
    if _get_character(raw, index + 2) == "." and _get_character(raw, index + 3) == " ":
        return True
    previous = _get_character(raw, index - 1)
    if previous == " ":
        previous = _get_character(raw, index - 2)
    return previous == "." and _is_lower_case(raw, index + 2)


@cython.cfunc
def _is_abbreviation(raw: str, index: cython.Py_ssize_t) -> cython.bint:
    """Whether the dot at `index` only abbreviates the word before it."""
    start = _find_word_start(raw, index)
    if index - start > _MAX_WORD_CHARS:
        return False
    word = raw[start:index]
    if _get_character(raw, index + 1) == " ":
        precedes_number: cython.bint = _get_character(raw, index + 2).isdecimal()
        if precedes_number and word in ("No", "no"):
            return True
        is_continued: cython.bint = precedes_number or _is_lower_case(raw, index + 2)
        if is_continued and word.lower() in _LOWER_CASE_ABBREVIATIONS:
            return True
        if len(word) <= 2 and word.isdecimal() and raw.startswith(GERMAN_MONTHS, index + 2):
            return True
    is_initial: cython.bint = False
    if len(word) == 1 and not word.isdecimal():
        previous = _get_character(raw, start - 1)
        is_initial = start == 0 or previous.isspace() or previous in ".("
        if previous == ".":
            word = raw[_find_word_start(raw, start - 1) : index]
    if word in _TITLES:
        return True
    return (is_initial or word in _ABBREVIATIONS) and not _precedes_opener(raw, index + 1)


@cython.cfunc
def _precedes_opener(raw: str, index: cython.Py_ssize_t) -> cython.bint:
    end = index + 1
    while end - index <= _MAX_WORD_CHARS and _get_character(raw, end).isalpha():
        end += 1
    return (
        _get_character(raw, index) == " "
        and _get_character(raw, end) in " ,'’"
        and raw[index + 1 : end] in _SENTENCE_OPENERS
    )


@cython.cfunc
def _find_word_start(raw: str, end: cython.Py_ssize_t) -> cython.Py_ssize_t:
    """Stops early in a word that is longer than `_MAX_WORD_CHARS`."""
    start = end
    while end - start <= _MAX_WORD_CHARS:
        character = _get_character(raw, start - 1)
        if not (character.isalnum() or character == "_"):
            break
        start -= 1
    return start


@cython.cfunc
def _skip_closing_marks(raw: str, start: cython.Py_ssize_t) -> cython.Py_ssize_t:
    end = start
    while end - start < _MAX_CLOSING_MARKS and _get_character(raw, end) in "\"'”’»)]}*_`」』）":
        end += 1
    return end


@cython.cfunc
def _skip_citations(raw: str, end: cython.Py_ssize_t) -> cython.Py_ssize_t:
    """Skip references such as `[1][23]`."""
    for _ in range(_MAX_CITATIONS):
        if _get_character(raw, end) != "[":
            break
        digits_end = _skip_digits(raw, end + 1, _MAX_CITATION_DIGITS)
        if digits_end == end + 1 or _get_character(raw, digits_end) != "]":
            break
        end = digits_end + 1
    return end


@cython.cfunc
def _skip_gap(raw: str, start: cython.Py_ssize_t) -> cython.Py_ssize_t:
    """Skip what lies between two sentences: punctuation, spaces and a list item's number."""
    start = _find_alphanumeric(raw, start)
    end = _skip_digits(raw, start, 2)
    if _get_character(raw, end) in ".)" and _get_character(raw, end + 1) in " *":
        item_start = _find_alphanumeric(raw, end)
        if end > start and item_start < len(raw):
            return item_start
    return start


@cython.cfunc
def _skip_digits(raw: str, start: cython.Py_ssize_t, max_count: cython.int) -> cython.Py_ssize_t:
    end = start
    while end - start < max_count and _get_character(raw, end).isdecimal():
        end += 1
    return end


@cython.cfunc
def _find_alphanumeric(raw: str, start: cython.Py_ssize_t) -> cython.Py_ssize_t:
    index: cython.Py_ssize_t
    for index in range(start, len(raw)):
        character: cython.Py_UCS4 = raw[index]
        if character.isalnum():
            return index
    return len(raw)


@cython.cfunc
def _trim_span(raw: str, start: cython.Py_ssize_t, end: cython.Py_ssize_t) -> tuple[int, int]:
    while start < end and _get_character(raw, start).isspace():
        start += 1
    while start < end and _get_character(raw, end - 1).isspace():
        end -= 1
    return start, end


@cython.cfunc
@cython.inline
def _is_lower_case(raw: str, index: cython.Py_ssize_t) -> cython.bint:
    return "a" <= _get_character(raw, index) <= "z"


@cython.cfunc
@cython.inline
def _get_character(raw: str, index: cython.Py_ssize_t) -> cython.Py_UCS4:
    """The text is read as if a line break followed it, and NUL characters surrounded both."""
    if 0 <= index < len(raw):
        return raw[index]
    return "\n" if index == len(raw) else "\0"
