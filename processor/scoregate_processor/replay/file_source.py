"""JSON Lines files, plain or compressed with gzip, as a source of events."""

import shutil
import sys
import zlib
from collections import defaultdict
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from gzip import BadGzipFile, GzipFile
from hashlib import sha256
from io import SEEK_END, BufferedIOBase
from pathlib import Path
from tempfile import TemporaryFile
from typing import NamedTuple, cast

from scoregate_processor.replay.event_files import is_directory_argument, list_event_files
from scoregate_processor.replay.event_source import (
    EventSelection,
    Position,
    ProgressCallback,
    RawEvent,
)
from scoregate_processor.report.text import format_quantity
from scoregate_schemas import InvalidEventError, read_event
from scoregate_schemas.codec import Body, replace_lone_surrogates
from scoregate_schemas.errors import InputError
from scoregate_schemas.jsonl import NumberedLine, read_lines

_SIGNATURE_BYTES = 2**20
_MIN_BATCH_BYTES = 2**19
_GZIP_MAGIC = b"\x1f\x8b"


class _EventFile(NamedTuple):
    name: str
    size_bytes: int  # as stored, so before decompression
    # The files of a directory are opened one at a time, because descriptors are limited.
    location: Path | BufferedIOBase

    @contextmanager
    def open_reader(self) -> Iterator[BufferedIOBase]:
        """Yield the stored bytes. An error in the block is raised with the file's name."""
        location = self.location
        try:
            with (
                location.open("rb") if isinstance(location, Path) else nullcontext(location)
            ) as reader:
                reader.seek(0)
                yield reader
        except EOFError:
            raise InputError(f"{self.name}: the gzip data is truncated") from None
        except BadGzipFile, zlib.error:
            raise InputError(f"{self.name}: the gzip data is corrupt") from None
        except OSError as error:
            raise InputError(f"cannot read {self.name}: {error.strerror}") from None
        except InputError as error:
            raise InputError(f"{self.name}: {error}") from None

    def read_lines(self) -> Iterator[tuple[list[NumberedLine], int]]:
        """Yield batches of lines, each with the number of stored bytes that were read for it."""
        with self.open_reader() as reader:
            is_compressed = reader.read(len(_GZIP_MAGIC)) == _GZIP_MAGIC
            start = reader.seek(0)
            for lines in read_lines(
                GzipFile(fileobj=reader, mode="rb") if is_compressed else reader
            ):
                end = reader.tell()
                yield lines, end - start
                start = end

    def compute_signature(self) -> str:
        """Identify the file by its size and its first and last MiB."""
        with self.open_reader() as reader:
            digest = sha256(reader.read(_SIGNATURE_BYTES))
            reader.seek(max(reader.tell(), self.size_bytes - _SIGNATURE_BYTES))
            digest.update(reader.read(_SIGNATURE_BYTES))
        return f"{self.size_bytes}:{digest.hexdigest()}"


@contextmanager
def open_file_source(arguments: Sequence[str]) -> Iterator[FileSource]:
    """Each of `arguments` is a file, a directory, or `-` for stdin."""
    with ExitStack() as stack:
        files: list[_EventFile] = []
        names, notes = [], []
        for argument in arguments:
            if is_directory_argument(argument):
                listing = list_event_files(Path(argument))
                files += map(_stat_file, listing.event_paths)
                names.append(f"{format_quantity(len(listing.event_paths), 'file')} in {argument}")
                notes += listing.notes
            else:
                files.append(stack.enter_context(_open_file(argument)))
                names.append(files[-1].name)
        yield FileSource(" and ".join(names), files, notes)


def _stat_file(path: Path) -> _EventFile:
    try:
        return _EventFile(replace_lone_surrogates(str(path)), path.stat().st_size, path)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None


@contextmanager
def _open_file(argument: str) -> Iterator[_EventFile]:
    """The file stays open, so that log rotation does not replace it during a replay.

    A pipe can be read only once, so it is copied to an anonymous temporary file.
    """
    with ExitStack() as stack:
        if argument == "-":
            name, reader = "<stdin>", cast(BufferedIOBase, sys.stdin.buffer)
        else:
            name = replace_lone_surrogates(argument)
            reader = stack.enter_context(Path(argument).open("rb"))
        if not reader.seekable():
            copy = stack.enter_context(TemporaryFile())
            shutil.copyfileobj(reader, copy)
            name, reader = "a pipe", copy
        yield _EventFile(name, reader.seek(0, SEEK_END), reader)


class FileSource:
    topic: str | None = None

    def __init__(self, name: str, files: Sequence[_EventFile], listing_notes: list[str]) -> None:
        self.name = replace_lone_surrogates(name)
        signatures = ",".join(file.compute_signature() for file in files)
        self.identity = sha256(signatures.encode()).hexdigest()
        self.notes: list[str] = []
        self.undated_count = 0
        self._files = files
        self._listing_notes = [*map(replace_lone_surrogates, listing_notes)]

    async def snapshot_bounds(self, selection: EventSelection) -> Body:
        return {}

    def get_progress_total(self, bounds: Body) -> int:
        return sum(file.size_bytes for file in self._files)

    async def read_events(
        self, selection: EventSelection, bounds: Body, on_progress: ProgressCallback
    ) -> AsyncIterator[list[RawEvent]]:
        self.undated_count, self.notes = 0, [*self._listing_notes]
        for events, byte_count in self._read_batches():
            on_progress(byte_count)
            events = selection.sample_events(events)
            if selection.since or selection.until:
                events = [event for event in events if self._should_keep(event, selection)]
            yield events
        if self.undated_count:
            undated = format_quantity(self.undated_count, "event")
            self.notes.append(f"Left out of the time range: {undated} with no created_at.")

    async def fetch_events(self, positions: Sequence[Position]) -> dict[Position, bytes]:
        line_numbers_by_file = defaultdict[int, set[int]](set)
        for file_index, line_number in positions:
            line_numbers_by_file[file_index].add(line_number)
        events: dict[Position, bytes] = {}
        for file_index, line_numbers in line_numbers_by_file.items():
            with suppress(InputError):  # the file was deleted after it was scored
                for lines, _ in self._files[file_index].read_lines():
                    events |= {Position(file_index, n): d for n, d in lines if n in line_numbers}
                    if lines and lines[-1][0] >= max(line_numbers):
                        break
        return events

    def format_position(self, position: Position) -> str:
        file_name = self._files[position.partition].name
        return f"line {position.offset}" + ("" if file_name == self.name else f" of {file_name}")

    def _read_batches(self) -> Iterator[tuple[list[RawEvent], int]]:
        """Yield each batch with the number of stored bytes that were read for it.

        A batch spans small files and gzip members, because only its own remote calls overlap.
        """
        events: list[RawEvent] = []
        stored_bytes = event_bytes = 0
        for file_index, file in enumerate(self._files):
            for lines, byte_count in file.read_lines():
                events += [RawEvent(data, file_index, line) for line, data in lines]
                stored_bytes += byte_count
                event_bytes += sum(len(data) for _, data in lines)
                if event_bytes >= _MIN_BATCH_BYTES:
                    yield events, stored_bytes
                    events, stored_bytes, event_bytes = [], 0, 0
        yield events, stored_bytes

    def _should_keep(self, event: RawEvent, selection: EventSelection) -> bool:
        try:
            created_at = read_event(event.data).created_at
        except InvalidEventError:
            return True  # so that it is counted as invalid
        if created_at is None:
            self.undated_count += 1
            return False
        return selection.is_in_range(created_at)
