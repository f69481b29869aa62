"""Reads and compares bearer tokens."""

import hmac
import re
from pathlib import Path

from scoregate_schemas.errors import InputError


def read_token_file(option: str, path: Path) -> str:
    """Raises `InputError`. It omits `path`, in case the user passed the token itself by mistake."""
    try:
        token = path.read_text("utf-8-sig").strip()
    except OSError as error:
        raise InputError(f"cannot use {option}: {error.strerror}") from None
    except UnicodeError:
        raise InputError(f"cannot use {option}: it is not UTF-8") from None
    if not re.fullmatch(r"[!-~]+", token):
        raise InputError(f"cannot use {option}: it must hold one token and nothing else")
    return token


def has_bearer_token(authorization: str, token: str) -> bool:
    """Whether the value of an `Authorization` header is `token`, compared in constant time."""
    scheme, _, presented_token = authorization.partition(" ")
    presented_bytes = presented_token.strip(" ").encode(errors="surrogatepass")
    return hmac.compare_digest(presented_bytes, token.encode()) and scheme.lower() == "bearer"
