"""Reads the source of a regular expression, for properties that make its search cheaper."""

import re

_TOKEN = re.compile(
    r"""(?sx) \(\?<?!\\w\)                              # a word boundary, as a lookaround
    | \(\?\#[^)]*\) | \(\?P?<\w+> | \(\?[\w-]+[:)]      # a comment, a group's name, or flags
    | \[\^?\]?(?:\[:\^?\w+:\]|\\.|[^\]\\])*\]           # a character class
    | \\(?:[pPN]\{[^}]*\}|x\w\w|u\w{4}|U\w{8}|.)        # an escape
    | \{[\d,]*\} | .                                    # a repeat count, or one character
    """
)
# Anchors, lookarounds, atomic matching, and any other syntax that may test for the text's end.
_END_SENSITIVE_SYNTAX = re.compile(r"\$|\\[BMRXZmz]|\(\*|\(\?(?!:|[ims]+[:)])|[*+?}]\+")
# Fuzzy matching, verbs, nested sets, and any group but a plain one, a lookaround or simple flags.
_COMPLEX_SYNTAX = re.compile(r"\{(?![0-9]+,?[0-9]*\})|\(\*|\[[^\]]*\[|\(\?(?![:=!]|<[=!]|[ims]+\))")
_DIGIT_TOKEN = re.compile(r"\\d|\[(?:\\d|[0-9](?:-[0-9])?)+\]")
# Digits, whitespace, punctuation, and syntax that consumes no character.
_LETTERLESS_TOKEN = re.compile(
    r"""(?x) [\ -\-/-@^{-~] | \\[bds.()+/\ -] | \{[0-9,]*\} | \(\?<?!\\w\)
    | \[ -? (?: \\[ds.-] | [0-9]-[0-9] | [0-9\ .,/()] )* -? \]"""
)
_QUANTIFIER = re.compile(r"[?*+]|\{([0-9]+).*")


def split_tokens(pattern: str) -> list[str]:
    return _TOKEN.findall(pattern)


def is_end_sensitive(pattern: str) -> bool:
    """If false, a match of `pattern` is still a match after a line is appended to the text."""
    return _END_SENSITIVE_SYNTAX.search(pattern) is not None


def can_match_letters(pattern: str) -> bool:
    """If false, no match of `pattern` contains a letter."""
    return not all(map(_LETTERLESS_TOKEN.fullmatch, split_tokens(pattern)))


def count_required_digits(pattern: str) -> int:
    """Return a lower bound on the digits in a text that the valid `pattern` matches."""
    if _COMPLEX_SYNTAX.search(pattern):
        return 0
    return _count_group_digits(split_tokens(pattern)[::-1])


def _count_group_digits(stack: list[str]) -> int:
    """Pop the tokens up to the end of the current group."""
    alternatives: list[list[int]] = [[0]]  # the digits of each item of each alternative
    while stack and (token := stack.pop()) != ")":
        items = alternatives[-1]
        if token == "|":
            alternatives.append([0])
        elif token == "(":
            is_lookaround = stack[-1] == "?" and stack[-2] != ":"
            digit_count = _count_group_digits(stack)
            items.append(0 if is_lookaround else digit_count)
        elif quantifier := _QUANTIFIER.fullmatch(token):
            items[-1] *= int(quantifier[1] or token == "+")
        elif not token.startswith("(?") or token.endswith("\\w)"):  # flags are not an item
            items.append(int(_DIGIT_TOKEN.fullmatch(token) is not None))
    return min(map(sum, alternatives))
