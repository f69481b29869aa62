"""E-mail addresses, as distinct from the package versions, files and logins that contain `@`."""

import re
from collections.abc import Iterator

from scoregate_scorer.assertions.detectors.scanning import Finding
from scoregate_scorer.assertions.detectors.text_view import TextView
from scoregate_scorer.work_limit import limit_work

# Latin, Greek and Cyrillic. Chinese or Thai letters beside an address belong to the sentence.
_LETTER = "A-Za-zÀ-ÖØ-öø-ɏ\u0300-\u036fΆ-ӿḀ-ỿ"
_DOMAIN = rf"""(?! v?\d+\.\d | \d(?:\.\d)?x\. )  # a version, or the scale of an image
    (?> (?: [{_LETTER}0-9][{_LETTER}0-9-]{{0,62}}+ \. ){{1,8}}
        (?P<suffix> xn--[a-z0-9]{{2,20}} | [{_LETTER}]{{2,24}} ) )
    (?! [0-9] | _[A-Za-z0-9] | \(\) | :[~/] | :[\w.-]{{1,64}}+/ )  # code, or a remote path"""
_DOMAIN_PATTERNS = {
    separator: re.compile(rf"{separator} (?<=[{_LETTER}0-9_+-]{separator}) {_DOMAIN}", re.VERBOSE)
    for separator in ("@", "%40")
}
# It reads the text before the separator backwards.
_REVERSED_LOCAL_PART = re.compile(rf"(?:[{_LETTER}0-9_+-]|[.'’](?=[{_LETTER}0-9]))*[{_LETTER}0-9]")
_MAX_LOCAL_PART_CHARS = 64
_NON_ADDRESS_PREFIX = re.compile(
    r"""(?: ://[^\s/?#,"，]*                                       # the user or password of a URL
      | \b(?:ssh|scp|sftp|rsync|mosh|ssh-copy-id) (?:[ ]+-\w+(?:[ ]+[^\s-]\S*)?)* [ ]+
      | [A-Za-z0-9]\*{3,}                                          # a partly redacted address
      | (?<!\w)@                                                   # a fediverse handle
    )\Z""",
    re.VERBOSE,
)
_NON_DOMAIN_SUFFIX = re.compile(
    r"""png|jpe?g|gif|svg|webp|avif|ico|pdf|css|m?js|tsx?|jsx|json|ya?ml|txt|html|lock|tgz  # files
    | service|socket|timer|target           # systemd units
    | weights?|bias|data|reshape|transpose  # operands of a matrix product""",
    re.VERBOSE | re.IGNORECASE,
)


def find_values(view: TextView) -> Iterator[Finding]:
    text = view.text
    for separator, pattern in _DOMAIN_PATTERNS.items():
        if separator[0] not in text:
            continue
        for domain in limit_work(pattern.finditer(text)):
            prefix = text[max(0, domain.start() - _MAX_LOCAL_PART_CHARS) : domain.start()]
            local_part = _REVERSED_LOCAL_PART.match(prefix[::-1])
            if not local_part or _NON_DOMAIN_SUFFIX.fullmatch(domain["suffix"]):
                continue
            start = domain.start() - local_part.end()
            if text[start : domain.start()] != "git" and not _NON_ADDRESS_PREFIX.search(
                text, max(0, start - 80), start
            ):
                yield Finding(start, domain.end(), "email")
