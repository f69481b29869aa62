"""Writes logs to stderr, as JSON lines for a collector or as text for a terminal."""

import json
import logging
import sys
import traceback
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

_STANDARD_ATTRIBUTES = {*vars(logging.makeLogRecord({})), "message", "asctime"}
_RATE_LIMIT_WINDOW_SECONDS = 10
_MAX_WARNINGS_PER_WINDOW = 10


def configure_logging(level: str = "info", style: str = "auto") -> None:
    """Configure the root logger. The `extra` of a log call becomes fields of its line."""
    is_text = style == "text" or (style == "auto" and sys.stderr.isatty())
    handler = logging.StreamHandler()
    handler.setFormatter(_TextFormatter() if is_text else _JsonFormatter())
    handler.addFilter(_WarningRateLimiter())
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    # `level` applies only to our packages: at debug, aiokafka and aiohttp log records and headers.
    for package in ("scoregate_processor", "scoregate_scorer"):
        logging.getLogger(package).setLevel(level.upper())
    # aiokafka logs every retry and rebalance as an error. We log their outcomes instead.
    logging.getLogger("aiokafka").setLevel("WARNING" if level == "debug" else "CRITICAL")


def format_stack_frames(error: BaseException) -> str:
    """Format the type and stack frames of `error` and of the exceptions that led to it.

    Exception messages are omitted, because they can quote a prompt, an answer or a credential.
    """
    sections, visited_ids, pending_errors = [], set(), [error]
    while pending_errors:
        current = pending_errors.pop()
        if id(current) in visited_ids:
            continue
        visited_ids.add(id(current))
        frames = "".join(traceback.format_tb(current.__traceback__))
        sections.append(f"{type(current).__qualname__}\n{frames}")
        if isinstance(current, BaseExceptionGroup):
            pending_errors += current.exceptions
        context = None if current.__suppress_context__ else current.__context__
        if cause := current.__cause__ or context:
            pending_errors.append(cause)
    return "caused by ".join(sections).rstrip()


def _get_fields(record: logging.LogRecord) -> dict[str, Any]:
    fields = {key: value for key, value in vars(record).items() if key not in _STANDARD_ATTRIBUTES}
    if record.exc_info and (error := record.exc_info[1]):
        fields["exception"] = format_stack_frames(error)
    return fields


class _JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "message": record.getMessage(),
            **_get_fields(record),
        }
        return json.dumps(line, default=str)


class _TextFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        fields = _get_fields(record)
        stacks = [str(fields.pop(key)) for key in ("stack", "exception") if key in fields]
        pairs = "".join(f" {key}={value!r}" for key, value in fields.items())
        time = self.formatTime(record, "%H:%M:%S")
        line = f"{time} {record.levelname.lower():<7} {record.getMessage()}{pairs}"
        return "\n".join([line, *stacks])


@dataclass(slots=True)
class _RateLimitWindow:
    start_time: float
    warning_count: int = 0


class _WarningRateLimiter(logging.Filter):
    """Limits the warnings from each call site, so that a persistent fault cannot fill a disk."""

    def __init__(self) -> None:
        super().__init__()
        self._windows: dict[tuple[str, int], _RateLimitWindow] = {}

    def filter(self, record: logging.LogRecord) -> bool:
        if record.levelno != logging.WARNING:
            return True
        call_site = record.pathname, record.lineno
        window = self._windows.setdefault(call_site, _RateLimitWindow(record.created))
        if record.created - window.start_time > _RATE_LIMIT_WINDOW_SECONDS:
            if window.warning_count > _MAX_WARNINGS_PER_WINDOW:
                record.repeats_left_out = window.warning_count - _MAX_WARNINGS_PER_WINDOW
            window = self._windows[call_site] = _RateLimitWindow(record.created)
        window.warning_count += 1
        return window.warning_count <= _MAX_WARNINGS_PER_WINDOW
