"""JSON"""

import orjson

from scoregate_schemas.codec import Body
from scoregate_scorer.answer import Answer
from scoregate_scorer.assertions.base import Example, Score
from scoregate_scorer.assertions.support.json_parsing import find_embedded_values, parse_json
from scoregate_scorer.assertions.support.json_schema import SchemaCheck
from scoregate_scorer.assertions.support.limits import LoopGuard

_FIRST_CHARACTERS = frozenset('{["-0123456789 \t\r\n')
_KEYWORD_VALUES = ("true", "false", "null")


class IsJson(SchemaCheck):
    """Passes if the whole answer is JSON that is valid under `schema`, if one is given.

    The answer is parsed as strictly as an application would parse it. A code fence, a comment, a
    trailing comma or `NaN` makes it fail.
    """

    type_names = ("is-json",)
    flat_option = "schema"
    example = Example({"schema": {"type": "object", "required": ["eta"]}}, '{"eta": 2}', "{eta: 2}")

    def score_answer(self, answer: Answer) -> Score:
        raw = answer.raw
        # This test avoids the cost of an exception for prose.
        if raw[:1] not in _FIRST_CHARACTERS and not raw.startswith(_KEYWORD_VALUES):
            return 0.0, {"problem": "syntax", "at": 0}
        try:
            value = parse_json(raw)
        except orjson.JSONDecodeError as error:
            return 0.0, {"problem": "syntax", "at": error.pos}
        violation = self.validator and self.validator.find_violation(value, raw, explain=True)
        return (0.0, violation) if violation else (1.0, {})


class ContainsJson(SchemaCheck):
    """Passes if the answer contains a JSON object or array that is valid under `schema`, if given.

    Prose and code fences may surround the value. Only outermost values are tried, so a complete
    object inside truncated or malformed JSON does not count. A citation such as `see [1]` and a
    subscript such as `rows[0]` are not JSON.
    """

    type_names = ("contains-json",)
    flat_option = "schema"
    example = Example({"schema": {"type": "object"}}, 'Send {"eta": 2} now.', "Send {eta: two}.")

    def score_answer(self, answer: Answer) -> Score:
        first_failure: Body | None = None
        guard: LoopGuard | None = None
        for value, start, end in find_embedded_values(answer.raw):
            violation = self.validator and self.validator.find_violation(
                value, answer.raw[start:end], explain=first_failure is None
            )
            if not violation:
                return 1.0, {"spans": [[start, end]]}
            first_failure = first_failure or violation | {"spans": [[start, end]]}
            guard = guard or LoopGuard()
            guard.enforce_limits()
        return 0.0, first_failure or {"problem": "not_found"}


CHECKS = (IsJson, ContainsJson)
