"""Passwords in URLs and in connection strings of `key=value` pairs."""

import re
from collections.abc import Iterator

from scoregate_scorer.assertions.detectors.credential_value import strip_punctuation
from scoregate_scorer.assertions.detectors.scanning import Finding
from scoregate_scorer.assertions.detectors.text_view import TextView
from scoregate_scorer.work_limit import limit_work

# Models often leave an `@` in a password unescaped, so the last one ends the password.
_URL_PASSWORD = re.compile(
    r"""://(?P<user>[^\s:/?#"'`]{0,128}+):(?!\d{1,5}[?#,)])(?P<password>[^\s/"`]{1,256})@(?=[\w\[])"""
)
_PARAMETER_PASSWORD = re.compile(
    r"""=(?i:(?<=[;?&]password=)|(?<=;[ ]password=)|(?<=;pwd=))(?P<password>[^\s;&"'`]{1,256}+)"""
)
_PLACEHOLDER = re.compile(
    r"""[<{\[(].* | \$[{(].* | \$[A-Z_]+ | \$[a-z_]+ | \#\{.* | %[s(].* | %\w+% | :\w+
    | [*xX.•…?\#_-]+ | [A-Z]+(?:_[A-Z]+)+
    | (?i: [a-z_-]*(?:password|passwd|secret|token)(?:[_-]?here)? | your\w* | (?:my|db)?[_-]?pass
         | pwd? | change[_-]?(?:me|it) | redacted | example | postgres | root | admin | guest | bar
         | test | key | api[_-]?key | x-oauth-basic )""",
    re.VERBOSE,
)


def find_values(view: TextView) -> Iterator[Finding]:
    for required_character, pattern in (("@", _URL_PASSWORD), ("=", _PARAMETER_PASSWORD)):
        if required_character not in view.text:
            continue
        for match in limit_work(pattern.finditer(view.text)):
            start, password = match.start("password"), match["password"]
            if pattern is _PARAMETER_PASSWORD:
                password = strip_punctuation(password)
            is_user = password == match.groupdict().get("user")
            if password and not is_user and not _PLACEHOLDER.fullmatch(password):
                yield Finding(start, start + len(password), "password")
