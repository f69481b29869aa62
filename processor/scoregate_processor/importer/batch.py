"""Joins the input and output lines of OpenAI's Batch API by `custom_id`."""

import sqlite3
from collections.abc import Iterator
from itertools import groupby
from operator import itemgetter
from typing import NamedTuple

from scoregate_processor.importer.bodies import decode_line, is_http_error
from scoregate_processor.importer.entry import LogEntry, NoAnswerCause, NoAnswerError
from scoregate_schemas.codec import Body
from scoregate_schemas.errors import InputError

_INPUT, _OUTPUT, _FAILURE = range(3)


class BatchLine(NamedTuple):
    location: str
    data: bytes


class BatchCall(NamedTuple):
    """The distinct input lines and successful output lines that have one `custom_id`."""

    inputs: list[BatchLine]
    outputs: list[BatchLine]


def is_batch_line(fields: Body) -> bool:
    return "custom_id" in fields and "request" not in fields


class BatchJoin:
    """Holds lines on disk until all are read, since any later line can make a pair ambiguous."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database
        database.execute("CREATE TABLE batch_lines (custom_id TEXT, kind INT, location, data)")

    def add_line(self, fields: Body, line: BatchLine) -> None:
        """Raise `NoAnswerError` for the output line of a failed call."""
        if not isinstance(custom_id := fields["custom_id"], str | int):
            raise InputError("`custom_id` is not a string")
        kind = _classify_line(fields)
        row = (str(custom_id), kind, line.location, line.data)
        self._database.execute("INSERT INTO batch_lines VALUES (?, ?, ?, ?)", row)
        if kind == _FAILURE:
            raise NoAnswerError(NoAnswerCause.FAILED_CALL)

    def iterate_calls(self) -> Iterator[BatchCall]:
        """Yield the calls in the order of their ids, with `request-9` before `request-10`."""
        self._database.execute(
            "CREATE INDEX batch_order ON batch_lines (length(custom_id), custom_id)"
        )
        rows = self._database.execute(
            "SELECT * FROM batch_lines ORDER BY length(custom_id), custom_id, rowid"
        )
        for _, group in groupby(rows, itemgetter(0)):
            lines_by_kind: tuple[dict[bytes, BatchLine], ...] = ({}, {}, {})
            for _, kind, location, data in group:
                line = BatchLine(location, data)
                lines_by_kind[kind].setdefault(data, line)
            inputs, outputs, failures = (list(lines.values()) for lines in lines_by_kind)
            if outputs or not failures:
                yield BatchCall(inputs, outputs)


def read_batch_call(call: BatchCall) -> LogEntry:
    if not call.outputs:
        raise InputError("no output line has this `custom_id`; pass the output and error files too")
    if not call.inputs:
        raise InputError("no input line has this `custom_id`; pass the batch's input file too")
    if len(call.inputs) > 1 or len(call.outputs) > 1:
        raise InputError("several calls have this `custom_id`; import one batch at a time")
    input_fields = decode_line(call.inputs[0].data)
    response = decode_line(call.outputs[0].data)["response"]
    return LogEntry(input_fields["body"], response, {"custom_id": input_fields["custom_id"]})


def _classify_line(fields: Body) -> int:
    if "body" in fields:
        return _INPUT
    response = fields.get("response")
    if fields.get("error") and not response:
        return _FAILURE
    if not isinstance(response, dict):
        raise InputError("the line has a `custom_id`, but no `body`, `response` or `error`")
    return _FAILURE if is_http_error(response) else _OUTPUT
