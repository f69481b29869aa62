"""The records on Scoregate's topics."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from scoregate_schemas.dead_letter import DeadLetter
    from scoregate_schemas.decision import Decision, Outcome, PolicyRecord, PolicyStamp, Source
    from scoregate_schemas.event import Event, InvalidEvent, InvalidEventError, read_event
    from scoregate_schemas.receipt import Receipt
else:

    def __getattr__(name):
        """Import on first use, because `--help` needs `errors` but not pydantic."""
        if name in __all__:
            for module_name in ("decision", "event", "receipt", "dead_letter"):
                if name in (members := vars(import_module(f"{__name__}.{module_name}"))):
                    return globals().setdefault(name, members[name])
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__():
        return {*globals(), *__all__}


__all__ = [
    "DeadLetter",
    "Decision",
    "Event",
    "InvalidEvent",
    "InvalidEventError",
    "Outcome",
    "PolicyRecord",
    "PolicyStamp",
    "Receipt",
    "Source",
    "read_event",
]
