"""Runs one assertion on one answer, through a policy file and the scorer."""

import orjson
import pytest

from scoregate_schemas.errors import InputError
from scoregate_scorer import Scorer
from tests.support.policies import build_policy


def build_exchange(answer, request=None):
    """Return a request and a response for an answer in the format of an `Example`."""
    choice = {"message": {"content": answer}} if isinstance(answer, str) else dict(answer)
    extension = {"verdictan": choice.pop("verdictan")} if "verdictan" in choice else {}
    return {**(request or {}), **extension}, {"choices": [choice]}


def build_scorer(type_name, config, preceding_assertions=(), **rules):
    return Scorer(
        build_policy(
            {"assertions": [*preceding_assertions, {"type": type_name, "config": config}], **rules}
        )
    )


def run_assertion(type_name, answer, request=None, preceding_assertions=(), **config):
    """Return the assertion's entry in the details, after a round trip through JSON."""
    result = build_scorer(type_name, config, preceding_assertions).score(
        *build_exchange(answer, request)
    )
    return orjson.loads(orjson.dumps(result.details["assertions"][-1]))


def get_status(type_name, answer, request=None, **config):
    return run_assertion(type_name, answer, request, **config)["status"]


def get_matched_text(type_name, answer, request=None, **config):
    """Return the substrings of the answer that the spans in the details mark."""
    return [
        answer[start:end]
        for start, end in run_assertion(type_name, answer, request, **config)["details"]["spans"]
    ]


def get_config_error(type_name, **config):
    with pytest.raises(InputError) as raised:
        build_scorer(type_name, config)
    return str(raised.value)


def build_context_request(*documents):
    return {"verdictan": {"context_documents": list(documents)}}
