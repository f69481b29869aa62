"""National identity numbers with check digits, which python-stdnum validates."""

import re
from collections.abc import Iterator
from importlib import import_module

from scoregate_scorer.assertions.detectors.scanning import Finding
from scoregate_scorer.assertions.detectors.text_view import TextView
from scoregate_scorer.kernel.shapes import WordPrefixes

# A stdnum module, the shape of its numbers, and the label that a common shape also requires.
_FORMATS = (
    ("be.nn", r"00\.00\.00-000\.00", None),
    ("br.cpf", r"000\.000\.000-00", None),
    ("br.cpf", r"0{11}", "cpf"),
    ("ca.sin", r"000[ -]?000[ -]?000", "sin"),
    ("ch.ssn", r"000\.0000\.0000\.00", None),
    ("cn.ric", r"0{17}[0Aa]", None),
    ("de.idnr", r"00 ?000 ?000 ?000", "steuer-id"),
    ("es.dni", r"0{8}-?A", None),
    ("es.nie", r"A-?0{7}-?A", None),
    ("fi.hetu", r"0{6}[-A]000[0A]", None),
    ("fr.nir", r"0 00 00 0[0A] 000 000 00", None),
    ("fr.nir", r"0{15}", "nir"),
    ("gb.nhs", r"000[ -]?000[ -]?0000", "nhs"),
    ("in_.aadhaar", r"0000[ -]?0000[ -]?0000", "aadhaar"),
    ("it.codicefiscale", r"A{6}00A00A000A", None),
    ("kr.rrn", r"0{6}-0{7}", None),
    ("mx.curp", r"A{4}0{6}A{6}[0A]0", None),
    ("nl.bsn", r"0{9}|0000\.00\.000", "bsn"),
    ("no.fodselsnummer", r"0{6} ?0{5}", "personnummer"),
    ("pl.pesel", r"0{11}", "pesel"),
    ("se.personnummer", r"(?:00)?0{6}-?0000", "personnummer"),
    ("tr.tckimlik", r"0{11}", "tckn"),
)
_PATTERNS = [(name, re.compile(shape.encode()), label) for name, shape, label in _FORMATS]
_SHAPES = "|".join(dict.fromkeys(shape for _, shape, _ in _FORMATS))
_CANDIDATE = re.compile(rf"(?<![0Aa][-.])(?:{_SHAPES})(?![0Aa]|[-.]0)".encode())
_LABELS = {label for *_, label in _FORMATS if label}
_UNLABELLED_STARTS = (
    *(b"0" * 17 + b"0 ", b"0" * 17 + b"A ", b"0" * 17 + b"a ", b"00000000A ", b"00000000 A "),
    *(b"000000 000", b"000000A000", b"000 000 000 00 ", b"000 0000 0000 ", b"00 00 00 000 "),
    *(b"0 00 00 ", b"A0000000", b"A 0000000", b"AAAA000000", b"AAAAAA00"),
)
_PREFIXES = WordPrefixes(*_UNLABELLED_STARTS)
_LABELLED_PREFIXES = WordPrefixes(b"0", *_UNLABELLED_STARTS)


def find_values(view: TextView) -> Iterator[Finding]:
    prefixes = _PREFIXES if _LABELS.isdisjoint(view.possible_labels) else _LABELLED_PREFIXES
    for match in view.match_words(prefixes, _CANDIDATE):
        if _is_valid_number(view, *match.span()):
            yield Finding(*match.span(), "national-id")


def _is_valid_number(view: TextView, start: int, end: int) -> bool:
    label = view.find_label(start)
    return label != "reference" and any(
        _is_valid_in_format(name, view.text[start:end])
        for name, pattern, required_label in _PATTERNS
        if required_label in (None, label) and pattern.fullmatch(view.shape, start, end)
    )


def _is_valid_in_format(module_name: str, number: str) -> bool:
    try:
        return bool(import_module(f"stdnum.{module_name}").is_valid(number))
    except KeyError:  # `cn.ric` raises it for an unknown county in a known province
        return False
