"""Reads from a tool's name and result whether the call failed, or found nothing."""

import re
from typing import Any, Literal

import orjson

type ToolOutcome = Literal["success", "failure", "empty"]

_MAX_NAME_CHARS = 200
_MAX_RESULT_CHARS = 20_000  # a longer result is data, and no error
_MAX_MESSAGE_CHARS = 200
_NAME_BOUNDARY = re.compile(r"(?<=[a-z])(?=[A-Z])|[_.-]")
# Some of these verbs are look-ups only at the start of a name, unlike in "add_to_list".
_LOOK_UP_NAME = re.compile(
    r"""(?x) (?!.*\b(?:and|execute)\b) (?: (?:look|list|read|track|check(?!\ in\b|\ out\b))\b
    | .*\b(?:get|search|find|lookup|fetch|query|retrieve)\b
    | (?!set|update|change)\w+\ (?:status|info|details)\Z )"""
)
_SUCCESS_OPENER = re.compile(
    r"(?i)\W*(?:ok|done|success|created|added|saved|sent|updated|deleted|booked)"
    r"(?!:? (?:false|0)\b)"
)
_MAX_CHARS_PER_SENTENCE = 300
_SENTENCE_END = re.compile(r'(?: [^\s"\\]{1,30}+){3}(?<=[.!?])|[。！？]')  # after four words
_ZERO_COUNT = re.compile(r"(?i)(?<![\w.])0 (?:fail|error)\w*|\b(?:errors: |failures: |failed=)0\b")
_ERROR_WORDS = r"[\w.]{0,60}(?:error|exception)|failure|fehler|erreur|errore|erro|fout|ошибка"
# A document can begin with "Error 502 means", so a message must end after these words.
_ERROR_TEXT = re.compile(
    rf"""(?ix) \W{{0,3}} (?: (?:{_ERROR_WORDS}|time\ ?out) (?:\ \(?\d+\)?)? \ ?(?:[:.!(-]|\Z)
    | traceback | (?:failed|unable)\ to | (?:http\ )?[45]\d\d:?\ (?-i:[A-Z][a-z]+\ ?){{1,3}}\.?\Z
    | http\ [45]\d\d\b | (?:error|timeout|timed\ out)\ (?:after|while) )
    | [^\n]{{0,60}} \b(?:timed\ out|failed) \W{{0,3}} (?::|\Z)"""
)
# These describe the record that a look-up returns, but the outcome of any other call.
_REFUSAL = re.compile(
    rf"""(?ix) (?<!no\ )(?<!without\ )\b(?: {_ERROR_WORDS} | fail(?:ed)? | denied | declined
    | rejected | refused | forbidden | unauthori[sz]ed | invalid | timed\ out | unable
    | could\ not | couldn't | not\ (?:found|allowed|permitted) | unavailable | insufficient )\b"""
)


def split_tool_name(name: str) -> str:
    return _NAME_BOUNDARY.sub(" ", name[:_MAX_NAME_CHARS])


def is_look_up(tool_name: str) -> bool:
    """Whether the tool only reads, and so takes no action."""
    return _LOOK_UP_NAME.match(split_tool_name(tool_name).lower()) is not None


def is_prose(result: str) -> bool:
    """Whether `result` holds documents, even if they have a table or are wrapped in JSON."""
    sample = result[:_MAX_RESULT_CHARS]
    sentence_count = len(_SENTENCE_END.findall(sample))
    return sentence_count > max(1, len(sample) // _MAX_CHARS_PER_SENTENCE)


def read_outcome(tool_name: str, result: str) -> ToolOutcome:
    """The outcome is `empty` if a look-up found nothing."""
    if len(result) > _MAX_RESULT_CHARS:
        return "success"
    try:
        value = orjson.loads(result)
    except orjson.JSONDecodeError:
        value = result
    if _is_failure(tool_name, value):
        return "failure"
    return "empty" if _is_empty(value) and is_look_up(tool_name) else "success"


def _is_empty(value: object) -> bool:
    """Whether this is like `[]`, or like `{"items": [], "meta": {"count": 0}}`."""
    if not isinstance(value, dict):
        return value == []
    has_list = any(item == [] and key != "errors" for key, item in value.items())
    items = [item.values() if isinstance(item, dict) else [item] for item in value.values()]
    return has_list and not any(map(any, items))


def _is_failure(tool_name: str, value: object) -> bool:
    if isinstance(value, str):
        return _is_error_message(tool_name, value.strip())
    if not isinstance(value, dict):
        return False
    records = [value, *(value.get(key) for key in ("result", "data", "response"))]
    return any(_is_error_record(tool_name, r) for r in records if isinstance(r, dict))


def _is_error_message(tool_name: str, text: str) -> bool:
    if _SUCCESS_OPENER.match(text):  # what follows is data, such as the title of a new ticket
        return False
    text = _ZERO_COUNT.sub("", text)
    is_outcome = len(text) <= _MAX_MESSAGE_CHARS and not is_look_up(tool_name)
    return bool(_ERROR_TEXT.match(text) or (is_outcome and _REFUSAL.search(text)))


def _is_error_record(tool_name: str, record: dict[str, Any]) -> bool:
    fields = {key.lower().replace("_", ""): value for key, value in record.items()}
    if any(map(fields.get, ("error", "iserror", "errorcode", "errormessage"))):
        return True
    counts = [value for key, value in fields.items() if not key.endswith("id")]
    has_count = any(type(value) is int and 0 < value < 400 for value in counts)
    if fields.get("errors") and not has_count:  # otherwise they are counted, or some items passed
        return True
    verbs = [] if is_look_up(tool_name) else split_tool_name(tool_name).split()
    own_flags = [f"{verb.removesuffix('e')}ed" for verb in verbs]  # such as `merged`
    if any(fields.get(key) is False for key in ("success", "succeeded", "ok", *own_flags)):
        return True
    if is_look_up(tool_name) and not fields.keys().isdisjoint(("id", "url")):
        return False  # the status is that of the record
    codes = map(fields.get, ("status", "statuscode", "code"))
    if "result" not in fields and any(isinstance(c, int) and 400 <= c < 600 for c in codes):
        return "code" not in fields or "message" in fields
    texts = map(fields.get, ("status", "result", "detail"))
    return any(isinstance(text, str) and _is_error_message(tool_name, text) for text in texts)
