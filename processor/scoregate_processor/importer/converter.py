"""Converts log files to events, and accounts for every line that yields none."""

import sqlite3
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from datetime import tzinfo
from io import BufferedIOBase

from scoregate_processor.importer.batch import BatchJoin, BatchLine, is_batch_line, read_batch_call
from scoregate_processor.importer.bodies import decode_line
from scoregate_processor.importer.entry import NoAnswerCause, NoAnswerError
from scoregate_processor.importer.event_encoder import EventEncoder
from scoregate_processor.importer.litellm import is_litellm_payload, read_litellm_payload
from scoregate_processor.importer.pairs import is_failed_call, read_pair
from scoregate_processor.report.text import format_quantity
from scoregate_schemas.codec import Body
from scoregate_schemas.errors import InputError, ScoregateError
from scoregate_schemas.event import Event, redact_events
from scoregate_schemas.jsonl import read_lines

# For each `NoAnswerCause`. A proxy's log can have millions of such lines, and none is a mistake.
_MAX_REPORTED_LINE_COUNT = 10
# A log table may have an `event_id` and any of these columns too.
_LOG_KEYS = {"event_id", "created_at", "metadata", "policy", "api", "request", "response"}
_EVENT_ONLY_KEYS = Event.model_fields.keys() - _LOG_KEYS


@contextmanager
def open_converter(
    timezone: tzinfo | None, report_line: Callable[[str], None]
) -> Iterator[LogConverter]:
    """SQLite keeps a database with an empty name in an anonymous temporary file."""
    try:
        with closing(sqlite3.connect("")) as database:
            database.execute("PRAGMA journal_mode = OFF")
            yield LogConverter(database, timezone, report_line)
    except sqlite3.OperationalError as error:
        raise ScoregateError(f"cannot write a temporary file: {error}; set TMPDIR") from None


class LogConverter:
    """Call `convert_file` for each file, and then `convert_batches` once."""

    def __init__(
        self,
        database: sqlite3.Connection,
        timezone: tzinfo | None,
        report_line: Callable[[str], None],
    ) -> None:
        self.event_count = 0
        self.invalid_line_count = 0
        self.unreadable_file_count = 0
        self._no_answer_counts: Counter[NoAnswerCause] = Counter()
        self._report_line = report_line
        self._encoder = EventEncoder(database, timezone)
        self._batch_join = BatchJoin(database)

    def convert_file(self, name: str, file: BufferedIOBase) -> Iterator[list[bytes]]:
        """Yield the events of the lines that have arrived, except those of batch lines."""
        try:
            for lines in read_lines(file):
                events = []
                for line_number, line in lines:
                    location = f"{name}, line {line_number}"
                    try:
                        if event := self._convert_line(line, location):
                            events.append(event)
                    except (InputError, NoAnswerError) as error:
                        self._skip_line(location, error)
                self.event_count += len(events)
                yield events
        except InputError as error:
            self.unreadable_file_count += 1
            self._report_line(f"{name}: {error}")

    def convert_batches(self) -> Iterator[bytes]:
        for call in self._batch_join.iterate_calls():
            try:
                entry = read_batch_call(call)
                event = self._encoder.encode_entry(
                    entry, call.inputs[0].data + call.outputs[0].data
                )
            except (InputError, NoAnswerError) as error:
                for line in call.outputs or call.inputs:
                    self._skip_line(line.location, error)
            else:
                self.event_count += 1
                yield event

    def format_summary(self) -> str:
        sentences = [f"Imported {format_quantity(self.event_count, 'event')}."]
        skipped = [
            f"{format_quantity(count, 'line')} with no answer ({cause})"
            for cause, count in self._no_answer_counts.items()
        ]
        if self.invalid_line_count:
            skipped.append(format_quantity(self.invalid_line_count, "invalid line"))
        if self.unreadable_file_count:
            skipped.append(format_quantity(self.unreadable_file_count, "unreadable file"))
        if skipped:
            sentences.append(f"Skipped {', '.join(skipped)}.")
        if count := self._encoder.reused_id_count:
            sentences.append(
                f"{format_quantity(count, 'event')} got a hash as the event id, "
                "because an earlier exchange has the same response id."
            )
        return " ".join(sentences)

    def _convert_line(self, line: bytes, location: str) -> bytes | None:
        fields = decode_line(line)
        if _is_event(fields):
            if isinstance(result := next(redact_events([line])), InputError):
                raise result
            return result[1]
        if is_litellm_payload(fields):
            return self._encoder.encode_entry(read_litellm_payload(fields), line)
        if is_batch_line(fields):
            self._batch_join.add_line(fields, BatchLine(location, line))
            return None
        try:
            return self._encoder.encode_entry(read_pair(fields), line)
        except InputError:
            if is_failed_call(fields):
                raise NoAnswerError(NoAnswerCause.FAILED_CALL) from None
            raise

    def _skip_line(self, location: str, error: InputError | NoAnswerError) -> None:
        if isinstance(error, NoAnswerError):
            self._no_answer_counts[error.cause] += 1
            if self._no_answer_counts[error.cause] > _MAX_REPORTED_LINE_COUNT:
                return
        else:
            self.invalid_line_count += 1
        self._report_line(f"{location}: {error}")


def _is_event(fields: Body) -> bool:
    """Whether the line has the shape of an event, and a sign that it is not a log's row."""
    if "event_id" not in fields or "timestamp" in fields or "@timestamp" in fields:
        return False
    bodies = fields.get("request") or {}, fields.get("response")
    return all(isinstance(body, dict) and "body" not in body for body in bodies) and (
        not _EVENT_ONLY_KEYS.isdisjoint(fields)
        or fields.get("label") in ("good", "bad")  # from `audit export --labelled`
        or "request" not in fields
    )
