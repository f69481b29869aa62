"""An error or warning about a policy. A finding never quotes a value that may be a secret."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from difflib import get_close_matches
from typing import Literal, Self

type KeyPath = tuple[str | int, ...]  # the keys and indexes that lead to a value

POLICY_KIND = "quality-scorer"
RULES_PATH: KeyPath = ("policy", POLICY_KIND)

# Providers' keys have a long run that mixes digits with lower-case letters, and names do not.
SECRET_PATTERN = re.compile(
    r"\bsk-[\w-]{8,}|(?<![^\W_])(?=[A-Z0-9]*[a-z])(?=[A-Za-z]*[0-9])[A-Za-z0-9]{20,}"
)
_NAME_PATTERN = re.compile(r"[\w.:<> -]{1,60}")
_REDACTED = "(not shown)"


@dataclass(frozen=True)
class Finding:
    severity: Literal["error", "warning"]
    path: KeyPath
    message: str
    line: int = 0  # 0 until it is looked up by `path`
    file: str = ""
    is_unsupported_type: bool = False  # the only error that offline scoring tolerates

    def prepend_path(self, *parents: str | int) -> Self:
        return replace(self, path=(*parents, *self.path))

    @property
    def text(self) -> str:
        """The path, relative to the rules if it is inside them, and the message."""
        path = self.path[2:] if self.path[:2] == RULES_PATH and self.path[2:] else self.path
        key = "".join(f"[{k}]" if isinstance(k, int) else f".{redact_name(k)}" for k in path)
        message = SECRET_PATTERN.sub(_REDACTED, self.message)  # a library may have quoted a value
        return f"{key.removeprefix('.')}: {message}" if key else message

    def __str__(self) -> str:
        return f"{self.file}:{self.line}: {self.severity}: {self.text}"


def build_error(path: KeyPath, message: str) -> Finding:
    return Finding("error", path, message)


def build_warning(path: KeyPath, message: str) -> Finding:
    return Finding("warning", path, message)


def redact_name(name: str) -> str:
    """Return `name` if it is safe to print, or else a placeholder."""
    return name if _NAME_PATTERN.fullmatch(name) and not SECRET_PATTERN.search(name) else _REDACTED


def find_close_match(word: str, candidates: Iterable[str], cutoff: float = 0.6) -> str | None:
    return next(iter(get_close_matches(word[:80].lower(), list(candidates), 1, cutoff)), None)
