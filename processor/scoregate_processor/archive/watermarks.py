"""Keeps the sinks' watermarks in one small object, which needs no commit to a table."""

import time
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime

from scoregate_processor.archive.store import Archive
from scoregate_processor.archive.tables import DECISIONS
from scoregate_processor.storage.watermarks import Watermark, wait_until_stored
from scoregate_schemas.codec import Body, decode_json, encode_json
from scoregate_schemas.errors import InputError

_PATH = "_watermarks.json"
_MAX_READ_COUNT = 3


def store_watermarks(
    archive: Archive, watermarks: Sequence[Watermark], flush_interval_seconds: float
) -> None:
    """If two sinks race, a watermark may decrease. Each sink's is true, so that is safe."""
    ordered = sorted([*_fetch_watermarks(archive), *watermarks], key=lambda w: w.stored_until_us)
    state = {
        "watermarks": [*{watermark.topic: watermark._asdict() for watermark in ordered}.values()],
        "next_flush_by": time.time() + flush_interval_seconds,
    }
    with archive.translate_errors():
        # The public stream passes a pyarrow buffer to this one, which accepts only bytes.
        stream = archive.open_files()._handler.open_output_stream(_PATH)
        stream.write(encode_json(state))
        stream.close()  # type: ignore[attr-defined]


def wait_for_watermarks(archive: Archive, kinds: Sequence[str], until: datetime) -> None:
    archive.load_table(DECISIONS)  # it gives the error for a mistyped URL
    flush_delay_seconds = max(0, _fetch_state(archive).get("next_flush_by", 0) - time.time())
    wait_until_stored(lambda: _fetch_watermarks(archive), kinds, until, flush_delay_seconds)


def _fetch_watermarks(archive: Archive) -> list[Watermark]:
    return [Watermark(**fields) for fields in _fetch_state(archive).get("watermarks", ())]


def _fetch_state(archive: Archive) -> Body:
    """A read is truncated if another sink replaces the object after the request for its size.

    An object that stays invalid counts as missing, so that the next write repairs it.
    """
    with archive.translate_errors(), suppress(FileNotFoundError):
        for _ in range(_MAX_READ_COUNT):
            with archive.open_files().open_input_file(_PATH) as stream, suppress(InputError):
                state: Body = decode_json(stream.read())
                return state
    return {}
