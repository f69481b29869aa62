"""Recognises credentials by the name of their field, and removes them from URLs."""

import re
from typing import Any

# Matches the end of a key, in any case: `extra_headers`, `aws_secret_access_key`, `githubToken`.
_CREDENTIAL_KEY = re.compile(
    r"(authorization|authentication|headers|cookies?|secrets?|credentials?|token|jwt|bearer"
    r"|pass(word|wd|phrase)|(^|[-_])(auth|pwd|pat|dsn)|connection[-_]?string"
    r"|(api|access|secret|private|subscription|embedding|account|auth|client|license|master"
    r"|service|signing|encryption|app|functions)[-_]?keys?)$",
    re.IGNORECASE,
)
# These name a token of the model's vocabulary, or a price.
_MODEL_TOKEN_KEY = re.compile(r"(^|_)(bos|eos|pad|stop|first|per|max)_token$", re.IGNORECASE)
MAX_KEY_CHARS = 32
_URL_USER_INFO = re.compile(r"\A(?:([\w+.-]++://)|(?=[^/?#@:\s]++:))[^/?#\s]*@")
_CREDENTIAL_PARAMETER_SUFFIXES = ("key", "sig", "signature", "code")


def is_credential_key(key: Any) -> bool:
    """Whether a field or an HTTP header with the name `key` holds a credential."""
    suffix = str(key)[-MAX_KEY_CHARS:]
    return bool(_CREDENTIAL_KEY.search(suffix)) and not _MODEL_TOKEN_KEY.search(suffix)


def redact_url(url: str) -> str:
    """Return `url` without its login and its credential parameters."""
    url = _URL_USER_INFO.sub(r"\1", url)
    location, _, query = url.partition("?")
    parameters = query.split("&")
    kept = [pair for pair in parameters if not _is_credential_parameter(pair.partition("=")[0])]
    return url if kept == parameters else f"{location}?{'&'.join(kept)}".removesuffix("?")


def _is_credential_parameter(name: str) -> bool:
    return name.lower().endswith(_CREDENTIAL_PARAMETER_SUFFIXES) or is_credential_key(name)
