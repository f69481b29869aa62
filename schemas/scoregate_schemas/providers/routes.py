"""The HTTP routes of a provider's API, as data, and the gateway's treatment of each."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

# No leading dot and no slash, so it is exactly one segment. No colon, which starts a Google method.
_DEFAULT_PARAMETER_PATTERN = r"\w[\w.@=-]*"
_PARAMETER = re.compile(r"\{\w+(?::([^}]+))?\}")


@dataclass(frozen=True, kw_only=True)
class RouteTable:
    """Each path is a template below the version prefix, such as `models/{model}:countTokens`.

    `{name}` matches one segment with no colon, and `{name:REGEX}` matches REGEX. The tables of all
    adapters are searched together: first `checked`, then `passed`, and then `refused`.
    """

    # The POST routes whose answers the adapter reads.
    checked: tuple[str, ...]
    # By method, the routes that return no model-written text.
    passed: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    # The POST routes that are passed from `/upload/VERSION/`, where Google's APIs take files.
    uploads: tuple[str, ...] = ()
    # For a path in `passed`, the field of the JSON request that makes it return such text.
    refused_fields: Mapping[str, str] = field(default_factory=dict)
    # The reason for each refused path. It covers every method, and every path below that one.
    refused: Mapping[str, str] = field(default_factory=dict)
    version_prefixes: tuple[str, ...] = ("v1",)
    # On a route that several APIs have, or none, one of these selects this API's error format.
    client_headers: tuple[str, ...] = ()


def build_path_pattern(template: str) -> str:
    """Return a regular expression, for use with `re.ASCII`."""
    parts = _PARAMETER.split(template)  # literal text, and between it each parameter's REGEX
    return "".join(
        f"(?:{part or _DEFAULT_PARAMETER_PATTERN})" if index % 2 else re.escape(part)
        for index, part in enumerate(parts)
    )


def remove_patterns(template: str) -> str:
    """Return `template` with each `{name:REGEX}` as `{name}`."""
    return re.sub(r"(\{\w+):[^}]+", r"\1", template)
