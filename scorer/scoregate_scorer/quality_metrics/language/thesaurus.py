"""The synonyms and the antonyms of a language's terms. `scorer/fitting` builds the file."""

from pathlib import Path
from typing import NamedTuple, Self

import orjson


class Thesaurus(NamedTuple):
    """Each table maps a term to other terms, joined by spaces so that it loads quickly."""

    synonyms: dict[str, str]
    antonyms: dict[str, str]
    licence: str = ""

    @classmethod
    def read(cls, path: Path) -> Self:
        """The tables are empty for a language that has no file."""
        return cls(**orjson.loads(path.read_bytes())) if path.exists() else cls({}, {})

    def write(self, path: Path) -> None:
        path.write_bytes(orjson.dumps(self._asdict(), option=orjson.OPT_SORT_KEYS))
