"""Parses the responses of graders and other services. Pure."""

import json
import re
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from scoregate_schemas.codec import Body, replace_lone_surrogates
from scoregate_schemas.providers.finish_reasons import normalize_finish_reason
from scoregate_schemas.providers.registry import read_exchange
from scoregate_scorer.remote.errors import InvalidResponseError
from scoregate_scorer.work_limit import enforce_work_limit

_STATED_FAILURES = (False, "false", "no", "fail")
_MAX_REASON_CHARS = 1000
_MAX_DEPTH = 6
_JSON_STRING = r'"(?:[^"\\]++|\\.)*+"'
_VERDICT_KEY = re.compile(r'"(?:score|pass)"\s*:')
_MALFORMED_VERDICT_KEY = re.compile(r"""["'{,]\s*+(?:score|pass)["']?\s*+:""")


def _compile_object_pattern() -> re.Pattern[str]:
    """Nothing backtracks and the depth is bounded, so few attempts cross any one character."""
    members = rf'(?:[^{{}}"\\]++|{_JSON_STRING})*+'
    for _ in range(_MAX_DEPTH):
        members = rf'(?:[^{{}}"\\]++|{_JSON_STRING}|\{{{members}\}})*+'
    return re.compile(rf"\{{\s*+{_JSON_STRING}\s*+:{members}\}}", re.DOTALL)


_JSON_OBJECT = _compile_object_pattern()


class Verdict(NamedTuple):
    score: float
    reason: str
    is_stated_failure: bool = False  # the grader wrote `"pass": false`


def read_verdict(response: Body, sections: Iterable[str] = ()) -> Verdict:
    """Return the verdict in a chat completion. Before an abnormal end, it may be only a draft."""
    exchange = read_exchange(None, response)
    if not exchange.choices:
        raise InvalidResponseError("sent no chat completion")
    choice = exchange.choices[0]
    if choice.finish_reason == "length":
        raise InvalidResponseError("was cut off at its token limit")
    is_finished = normalize_finish_reason(choice.finish_reason) in ("stop", "")  # some send none
    if not is_finished or exchange.provider_error:
        raise InvalidResponseError("did not finish normally")
    return find_last_verdict(choice.text, sections)


def find_last_verdict(text: str, sections: Iterable[str] = ()) -> Verdict:
    """Return the last JSON object with a `score` or `pass` that is not copied from `sections`."""
    copied = {verdict for part in sections for verdict in _iterate_verdicts(part) if verdict}
    verdicts = [verdict for verdict in _iterate_verdicts(text) if verdict not in copied]
    if not verdicts or verdicts[-1] is None:
        raise InvalidResponseError("gave no readable verdict")
    return verdicts[-1]


def parse_fraction(value: Any) -> float:
    if type(value) not in (int, float) or not 0 <= value <= 1:
        raise InvalidResponseError("gave no score from 0 to 1")
    return float(value)


def extract_reason(fields: Body) -> str:
    reason = fields.get("reason") or fields.get("rationale")
    return replace_lone_surrogates(reason[:_MAX_REASON_CHARS]) if isinstance(reason, str) else ""


def _iterate_verdicts(text: str) -> Iterator[Verdict | None]:
    """Yield None for a malformed verdict, which must not let an earlier draft count."""
    end = 0
    for match in _JSON_OBJECT.finditer(text):
        enforce_work_limit()
        if not _VERDICT_KEY.search(match[0]):
            continue
        end = match.end()
        try:
            yield _parse_verdict(json.loads(match[0], strict=False))  # allows raw line breaks
        except ValueError, RecursionError, InvalidResponseError:
            yield None
    if (opening := text.find("{", end)) >= 0 and _MALFORMED_VERDICT_KEY.search(text, opening):
        yield None  # unclosed, or not in double quotes


def _parse_verdict(fields: Body) -> Verdict:
    score, pass_value = fields.get("score"), fields.get("pass")
    if score is None and isinstance(pass_value, bool):
        score = float(pass_value)
    return Verdict(
        parse_fraction(float(score) if isinstance(score, str) else score),
        extract_reason(fields),
        (pass_value.lower() if isinstance(pass_value, str) else pass_value) in _STATED_FAILURES,
    )
