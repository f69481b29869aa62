"""The search terms of a decision and of a filter. No I/O.

The time index holds a short code for each term, so a filter scans only that index. Codes can
collide, so each candidate decision is then compared with the terms themselves.
"""

import re
from collections.abc import Iterable
from functools import lru_cache
from typing import Any
from zlib import crc32

from scoregate_processor.storage.scores import has_near_miss_score
from scoregate_schemas import Decision
from scoregate_schemas.codec import (
    Body,
    decode_json,
    decode_python_json,
    encode_json,
    replace_lone_surrogates,
)
from scoregate_schemas.errors import InputError

type Term = tuple[str, str]  # a field and its value; a metadata key is prefixed with a dot

STOPPED: Term = ("outcome", "stopped")  # only in a filter
NEAR_MISS: Term = ("near_miss", "true")  # allowed with a failed assertion, or with a low score

_MAX_CODE_COUNT = 200  # PostgreSQL rejects an index entry of over 2,704 bytes
_CODE = re.compile(".{8}")
_LONG_INTEGER = re.compile(r"-?[1-9][0-9]{18,307}")


def list_terms(decision: Decision) -> list[Term]:
    policy = decision.policy
    terms = [
        ("outcome", decision.outcome),
        ("policy", policy.name),
        ("policy", f"{policy.name}@{policy.version}"),
        ("policy", policy.fingerprint),
        ("reason", decision.reason_code),
    ]
    if decision.action is not None:
        terms.append(("action", decision.action))
    if decision.model is not None:
        terms.append(("model", decision.model))
    reasons = list_failed_assertions(decision.details)
    if decision.outcome != "allow":
        reasons += list_reasons(decision)
    elif reasons or has_near_miss_score(decision):
        terms.append(NEAR_MISS)
    if reasons:
        terms += [
            ("reason", name) for name in dict.fromkeys(reasons) if name != decision.reason_code
        ]
    terms += list_metadata_terms(decision.metadata)
    return terms


def list_reasons(decision: Decision) -> list[str]:
    return read_reasons(decision.details, decision.reason_code)


def read_reasons(details: Body, reason_code: str) -> list[str]:
    """List the failures that caused the outcome. A fallback's `reason_code` does not name them."""
    failures = details.get("failures")
    names = [name for name in failures if isinstance(name, str)] if type(failures) is list else []
    return names or reason_code.split(",")


def list_failed_assertions(details: Body) -> list[str]:
    """List the failed assertions by name, including those that did not affect the outcome.

    The sink calls this for every row, where `list_check_results` would be too slow.
    """
    assertions = details.get("assertions")
    return [
        entry["name"]
        for entry in (assertions if type(assertions) is list else ())
        if type(entry) is dict
        and entry.get("status") == "failed"
        and type(entry.get("name")) is str
    ]


def list_unenforced_failures(decision: Decision) -> list[str]:
    """List the failed assertions that are not among the reasons, such as those in audit mode."""
    names = list_failed_assertions(decision.details)
    reasons = list_reasons(decision) if names else ()
    return [name for name in names if name not in reasons]


def list_metadata_terms(metadata: Body) -> list[Term]:
    """List a nested value under its dotted path, and a list as each of its items."""
    terms: list[Term] = []
    stack: list[tuple[str, Any]] = []
    for key, value in metadata.items():  # most values are top-level strings
        (terms if type(value) is str else stack).append((f".{key}", value))
    while stack:
        path, value = stack.pop()
        if isinstance(value, dict):
            stack += [(f"{path}.{key}", item) for key, item in value.items()]
        elif isinstance(value, list):
            stack += [(path, item) for item in value]
        else:
            terms.append((path, value if isinstance(value, str) else encode_json(value).decode()))
    return terms


def parse_terms(
    metadata_options: Iterable[str], option_name: str = "--metadata", **fields: str | None
) -> frozenset[Term]:
    """Each of `metadata_options` is KEY=VALUE or a JSON object, which can express any key."""
    terms = {
        (name, replace_lone_surrogates(value))
        for name, value in fields.items()
        if value is not None
    }
    for option in map(replace_lone_surrogates, metadata_options):
        key, separator, value = option.partition("=")
        if option.startswith("{"):
            try:
                option_terms = set(list_metadata_terms(decode_python_json(option.encode())))
            except InputError as error:
                raise InputError(f"{option_name} is {error}") from None
        else:
            option_terms = {(f".{key}", value)} if separator else set()
        if not option_terms:
            raise InputError(
                f"{option_name} needs a key and a value, as in tenant=acme, got {option!r}"
            )
        terms |= option_terms
    return frozenset(terms)


def expand_term(term: Term) -> frozenset[Term]:
    """Return the stored terms that a filter's `term` matches.

    A gateway stores a header's name in lower case, and a producer may have rounded an integer of
    over 64 bits to a float.
    """
    if term == STOPPED:
        return frozenset([("outcome", "block"), ("outcome", "fallback")])
    field, value = term
    if not field.startswith("."):
        return frozenset([term])
    values = [value]
    if _LONG_INTEGER.fullmatch(value):
        values.append(encode_json(decode_json(value.encode())).decode())
    return frozenset((key, spelling) for key in (field, field.lower()) for spelling in values)


@lru_cache(1024)
def encode_term(term: Term) -> str:
    return f"{crc32('='.join(term).encode()):08x}"


def join_codes(codes: list[str]) -> str | None:
    """Return None for too many codes. Such a decision is a candidate for every filter."""
    return "".join(codes) if len(codes) <= _MAX_CODE_COUNT else None


def split_codes(joined_codes: str) -> list[str]:
    return _CODE.findall(joined_codes)
