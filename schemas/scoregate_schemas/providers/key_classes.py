"""Classifies the keys of a provider's body, for redaction."""

import re
from typing import Any

from scoregate_schemas.credentials import MAX_KEY_CHARS, is_credential_key

_MAX_CACHED_KEY_COUNT = 4096
_URL_KEY = re.compile(r"(url|uri|base|endpoint|proxy|host)$", re.IGNORECASE)
# The provider's opaque copy of hidden reasoning or of a tool's result, which no check can read.
_SEALED_STATE_KEY = re.compile(r"encrypted_(content|index|stdout)$", re.IGNORECASE)


class _KeyClasses(dict[Any, str]):
    """A bounded cache that is faster than `lru_cache`, as each key of each body is looked up."""

    def __missing__(self, key: Any) -> str:
        suffix = str(key)[-MAX_KEY_CHARS:]
        key_class = "url" if _URL_KEY.search(suffix) else ""
        if is_credential_key(suffix) or _SEALED_STATE_KEY.search(suffix):
            key_class = "credential"
        if len(self) >= _MAX_CACHED_KEY_COUNT:
            self.clear()
        if key == suffix:
            self[key] = key_class
        return key_class


KEY_CLASSES = _KeyClasses()  # "credential", "url" or "" for each key
