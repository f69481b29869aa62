"""Values that have no vendor's format, but follow a name such as `api_key` or `password`."""

import re
from collections.abc import Iterator

from scoregate_scorer.assertions.detectors.credential_value import (
    MIN_PASSWORD_CHARS,
    NamedValue,
    read_value,
)
from scoregate_scorer.assertions.detectors.scanning import Finding
from scoregate_scorer.assertions.detectors.text_view import TextView
from scoregate_scorer.assertions.detectors.token import PLACEHOLDER, is_vendor_token
from scoregate_scorer.work_limit import enforce_work_limit

_MIN_CREDENTIAL_CHARS = 20
# A typographic quote is `?` in the searched text.
_ASSIGNMENT = r"""\??+ [\\"'`*\] ]*+
    (?: :\*\*(?=\s) | [:=][=>](?=[\s"']) | [:=] | \|[ ] | is:? | >(?=\s*+[^<\s]{1,256}+\s*+</) )
    \s*+ (?: \*\*(?=\S{1,256}?\*\*) | ```\w*+\s++(?=\S++\s*+(?:```|\Z)) )?"""
# Each pattern starts with its keyword, a literal that the regex engine finds quickly.
_NAME_PATTERNS = {
    keyword.encode(): re.compile(
        rf"{keyword}(?>{suffix})(?=\S{{{MIN_PASSWORD_CHARS}}})".encode(), re.VERBOSE
    )
    for keyword, suffix in {
        "key": _ASSIGNMENT,
        "secret": _ASSIGNMENT,
        "token": rf"(?: {_ASSIGNMENT} | (?<=authorization:[ ]token)[ ] )",
        "pass": rf"(?:word|wort|wd|phrase|(?<=_pass)) {_ASSIGNMENT}",
        "pwd": rf"(?<=[_;]pwd) {_ASSIGNMENT}",  # a bare PWD is the shell's directory
        "bearer": "[ ]",
        "basic": "(?<=authorization:[ ]basic)[ ]",
    }.items()
}
_KEY_PREFIX = re.compile(
    rb"(?:api|access|account|secret|private|subscription|encryption|signing|master)[ _-]?\Z"
)
# Any other upper-case name that ends in `_KEY` is a credential's.
_PUBLIC_KEY_PREFIX = re.compile(
    rb"""(?: pub|public|publishable|site|gpg|host|idempotency|cache|partition|sort|row|routing
           | s3|object|file|project ) _\Z""",
    re.VERBOSE,
)
# A pagination cursor, a component of an ARN, or the user of a URL.
_NON_CREDENTIAL_PREFIX = re.compile(
    rb"(?:(?:page|next|continuation|sync|pagination)[ _-]?|\d:|://[\w-]*)\Z"
)
_PARAMETER_PREFIX = re.compile(rb"[?&;][\w-]*\Z")
_PREFIX_CHARS = 24
_MAX_RESCANNED_CHARS = 100  # a search for names inside longer values would take quadratic time
_NON_LITERAL = re.compile(
    r"""\.\.\. | \*{3} | \$\{\w | \{\{ | \{[\w.]*\} | %\(\w+\)s | ://  # a template or a URL
    | \A (?: <.*> | \[.*\] | \$\(.* | /\^.*/ | \^[(\[].*\$ | 0x[0-9a-fA-F]{40}
           | \$[A-Z_][A-Z_0-9]* | \$[a-z0-9]*+_[a-z_0-9]+ | %\w+%  # a variable
           | (?:[a-z]++|[A-Z]++)\d?\([\d,-]+\)  # a type such as varchar(255)
           | [a-z_]++(?::[\w,]++)?(?:\|[a-z_]++(?::[\w,]++)?)++  # rules such as required|min:8
           | (?:[A-Z]?[a-z]{2,}+|\d++)(?:\+[A-Z]?[a-z-]{2,}+)++  # words such as 8+characters
           | (?i:ctrl|control|cmd|command|alt|option|shift|win)\+[\w+]+  # a keyboard shortcut
           | [0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12} ) \W?\Z""",
    re.VERBOSE,
)
_CALL_OR_SUBSCRIPT = re.compile(
    r"""(?: \$?[A-Za-z_]\w*+ (?: (?:\??\.|::|->) (?:\w++|<\w++>) )++  # a qualified name
          | [A-Za-z_][a-z_0-9]{2,}+ | \w++(?=.["']) )
    [(\[] [^!@#$%^]*+ \Z""",
    re.VERBOSE,
)
_WORD = re.compile(
    r"(?:[A-Z]?[a-z]{1,20}+|[A-Z]{1,14}+)?+\d{0,5}+|\d++"
    r"|(?:(?:\A|[A-Z]{1,4}+)[a-z]{2,14}+\d{0,3}+){2,}+[A-Z]{0,4}+\d?"  # camel case
    r"|[A-Za-z]{2,5}+\d{1,5}+(?:[A-Z][a-z]{2,14}+){2,}+"  # a type such as Ed25519PrivateKey
)
_NUMERONYM = re.compile(r"[a-z]{1,8}\d\d?[a-z]{1,4}|[A-Z]{1,8}\d\d?[A-Z]{1,4}")  # such as NEO4J
_WORD_SEPARATOR = re.compile(r"[\W_]+")
_NON_ASCII_LETTER = re.compile(r"[^\W\0-\x7f]")
_PLACEHOLDER_PASSWORD = re.compile(r"(?i)passw(?:or)?d|secret|example|\A(?:my|new|old|test)?_?pass")
_PATH = re.compile(r"[.~]*/")
_COMPOUND_NAME = re.compile(r"[_.-][A-Za-z]")
_LETTER_AND_DIGIT = re.compile(r"(?=.*[A-Za-z]).*\d")
_INNER_SYMBOL = re.compile(r"[^*$][!@#$%^*+~][^*\s]")  # which no identifier or path has
_CASE_CHANGE = re.compile(r"[a-z][A-Z]")


def find_values(view: TextView) -> Iterator[Finding]:
    lowercase = view.text.encode("ascii", "replace").lower()
    for keyword, pattern in _NAME_PATTERNS.items():
        index = 0
        while name := pattern.search(lowercase, index):
            enforce_work_limit()
            index = name.end()
            prefix = lowercase[max(0, name.start() - _PREFIX_CHARS) : name.start()]
            if keyword == b"key" and not _is_secret_key_name(view, name.start(), prefix):
                continue
            value = read_value(
                view.text,
                index,
                is_variable=view.shape.endswith(b"A=", 0, index),
                is_parameter=bool(_PARAMETER_PREFIX.search(prefix)),
            )
            kind = _classify_value(value, is_password=keyword in (b"pass", b"pwd"))
            if kind and not _NON_CREDENTIAL_PREFIX.search(prefix):
                yield Finding(value.start, value.start + len(value.text), kind)
            if len(value.text) > _MAX_RESCANNED_CHARS:
                index = value.start + len(value.text)


def _is_secret_key_name(view: TextView, start: int, prefix: bytes) -> bool:
    if view.shape.endswith(b"_AAA", 0, start + len("key")):
        return not _PUBLIC_KEY_PREFIX.search(prefix)
    return bool(_KEY_PREFIX.search(prefix))


def _classify_value(value: NamedValue, is_password: bool) -> str | None:
    """Return the kind of `value`, or None if it is a placeholder, code or a vendor's token."""
    text = value.text
    if (
        len(text) < (MIN_PASSWORD_CHARS if is_password else _MIN_CREDENTIAL_CHARS)
        or _NON_LITERAL.search(text)
        or (value.syntax != "string" and _CALL_OR_SUBSCRIPT.match(text))
        or PLACEHOLDER.search(text)
        or is_vendor_token(text)
    ):
        return None
    is_random = _is_random(text)
    if is_random and len(text) >= _MIN_CREDENTIAL_CHARS:
        return "credential"
    if not is_password or _PLACEHOLDER_PASSWORD.search(text):
        return None
    return "password" if is_random or _is_chosen_password(value) else None


def _is_chosen_password(value: NamedValue) -> bool:
    """Whether `value` is a literal with letters and a digit, such as "Summer2024"."""
    if (
        value.syntax == "unquoted"
        or (value.syntax == "variable" and value.text.startswith("$"))
        or (value.syntax == "quotation" and _COMPOUND_NAME.search(value.text))
    ):
        return False
    return bool(_LETTER_AND_DIGIT.match(value.text)) and not _PATH.match(value.text)


def _is_random(value: str) -> bool:
    """Whether `value` differs from the words and numbers of an identifier or a path."""
    if _INNER_SYMBOL.search(value):
        return True
    if not _LETTER_AND_DIGIT.match(value) and len(_CASE_CHANGE.findall(value)) <= 2:
        return False
    parts = _WORD_SEPARATOR.split(_NON_ASCII_LETTER.sub("a", value))
    other_parts = [part for part in parts if not _WORD.fullmatch(part)]
    # A numeronym counts as a word only beside a plain word, as in NEO4J_PASSWORD.
    word_count = sum(len(part) > 2 and part.isalpha() for part in parts)
    return len(other_parts) > word_count or not all(map(_NUMERONYM.fullmatch, other_parts))
