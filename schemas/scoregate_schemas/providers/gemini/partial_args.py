"""Assembles a function call whose arguments arrive in several chunks, as `partialArgs`."""

import re
from typing import Any

from scoregate_schemas.codec import Body
from scoregate_schemas.errors import UnreadableResponseError
from scoregate_schemas.providers.gemini.fields import get_field, list_objects, pop_field

_PATH_STEP = re.compile(r"""\[(\d{1,9})\]|\.([^.\[]++)|\['([^']*+)'\]|\["([^"]*+)"\]""")
_JSON_PATH = re.compile(rf"\$(?:{_PATH_STEP.pattern}){{1,64}}")


class FunctionCallAssembler:
    def __init__(self, function_call: Body) -> None:
        """`function_call` is the first chunk, which has the name."""
        self._fields = function_call
        self._values: dict[str, list[Any]] = {}  # by JSON path

    def add_chunk(self, function_call: Body) -> bool:
        """Remove the arguments from `function_call`. Return whether further chunks follow."""
        for argument in list_objects(pop_field(function_call, "partialArgs")):
            path = get_field(argument, "jsonPath")
            if not isinstance(path, str) or not _JSON_PATH.fullmatch(path):
                raise UnreadableResponseError
            values = self._values.setdefault(path, [])
            for key in ("stringValue", "numberValue", "boolValue"):
                if (value := get_field(argument, key)) is not None:
                    values.append(value)
        return bool(pop_field(function_call, "willContinue"))

    def list_strings(self) -> list[str]:
        """Return each joined string, as a later path can overwrite it in the arguments."""
        return [
            "".join(v for v in values if isinstance(v, str)) for values in self._values.values()
        ]

    def build_call(self) -> Body:
        """Raises `UnreadableResponseError` if the paths contradict each other."""
        if not self._values:
            return self._fields
        if self._fields.get("args"):
            raise UnreadableResponseError
        arguments: Body = {}
        for (path, values), text in zip(self._values.items(), self.list_strings(), strict=True):
            steps = [
                int(index) if index else "".join(names)
                for index, *names in _PATH_STEP.findall(path)
            ]
            _set_value(arguments, steps, text or next(reversed(values), None))
        return self._fields | {"args": arguments}


def _set_value(container: Any, steps: list[str | int], value: Any) -> None:
    step, *remaining_steps = steps
    if isinstance(container, dict) and isinstance(step, str):
        container.setdefault(step, None)
    elif isinstance(container, list) and isinstance(step, int) and step <= len(container):
        container += [None] * (step == len(container))
    else:
        raise UnreadableResponseError
    if not remaining_steps:
        container[step] = value
        return
    if container[step] is None:
        container[step] = [] if isinstance(remaining_steps[0], int) else {}
    _set_value(container[step], remaining_steps, value)
