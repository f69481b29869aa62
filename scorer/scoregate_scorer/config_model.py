"""The base class of a policy's sections, and the types of their values."""

import math
import re
from contextlib import suppress
from typing import Annotated, Any
from urllib.parse import urlsplit

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field

_NUMBER = re.compile(r"[-+]?((0|[1-9][0-9]*)(\.[0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]+)?")
_KEYWORDS = {
    spelling: value
    for word, value in {"true": True, "false": False, "null": None, "~": None}.items()
    for spelling in (word, word.title(), word.upper())
}


class ConfigModel(BaseModel):
    """A section of the policy file. An unknown key is an error."""

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        defer_build=True,
        allow_inf_nan=False,
        coerce_numbers_to_str=True,
        hide_input_in_errors=True,
        serialize_by_alias=True,
    )


class PlainScalar(str):
    """An unquoted YAML scalar. `no` and `1.10` stay strings unless a field needs another type."""

    @property
    def typed_value(self) -> Any:
        """The value much as in YAML 1.2: `1e-3` is a number; `no`, `007` and dates are strings."""
        if self in _KEYWORDS:
            return _KEYWORDS[self]
        if not _NUMBER.fullmatch(self) or math.isinf(number := float(self)):
            return str(self)
        return int(self) if self.lstrip("+-").isdigit() and abs(number) < 2**63 else number


class BlockScalar(str):
    """A YAML scalar in the `|` or `>` style, to which the syntax adds a final line break."""


def resolve_scalars(value: Any) -> Any:
    """Return a copy of parsed YAML that holds only JSON's own types."""
    if isinstance(value, dict):
        return {str(key): resolve_scalars(item) for key, item in value.items()}
    if isinstance(value, list):
        return [resolve_scalars(item) for item in value]
    if isinstance(value, PlainScalar):
        return value.typed_value
    return str(value) if isinstance(value, BlockScalar) else value


def _validate_http_url(url: str) -> str:
    with suppress(ValueError):  # its message would quote the URL
        parts = urlsplit(url)
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            return url
    raise ValueError("must be a full http or https URL")


Fraction = Annotated[float, Field(ge=0, le=1)]
Weight = Annotated[float, Field(ge=0, le=1e9)]
Count = Annotated[int, Field(ge=0, lt=2**63)]
Json = Annotated[Any, BeforeValidator(resolve_scalars)]  # free-form, such as a JSON Schema
Url = Annotated[str, AfterValidator(_validate_http_url)]
