"""Reads a stream's frames for a `PrefixPlanner`, up to the first that must wait. Pure.

Parsing each frame would cost ten times as much as buffering it. No cut is due in most of the
interval between two checks, so those frames are read later, merged, as if they were one.
"""

from scoregate_processor.enforcement.prefix_planner import PrefixPlanner
from scoregate_schemas.codec import Body
from scoregate_schemas.errors import InputError
from scoregate_schemas.providers.adapter import ProviderAdapter
from scoregate_schemas.providers.frame_merger import FrameMerger
from scoregate_schemas.providers.frames import (
    FRAME_END,
    MAX_FRAME_END_BYTES,
    TextDelta,
    decode_frame,
)

_MERGED_FRACTION = 0.8  # of the text until the next check, as the size of its frames is estimated
_MIN_MERGED_CHARS = 24


class FrameScanner:
    """Offsets count from the start of the stream."""

    def __init__(self, adapter: ProviderAdapter, planner: PrefixPlanner) -> None:
        self.is_stopped = False
        self.resume_offset = 0  # `scan_frames` need not be called before the stream reaches it
        self._adapter, self._planner = adapter, planner
        self._merger = FrameMerger(adapter.response_schema)
        self._frame_offset = self._searched_offset = 0
        self._text_frame_bytes = 0

    def scan_frames(self, content: bytearray, content_offset: int, *, may_merge: bool) -> None:
        """`content` is the rest of the stream from `content_offset` on."""
        start = self._frame_offset - content_offset
        if may_merge and self.resume_offset:
            start = self._scan_merged_frames(content, start, self.resume_offset - content_offset)
        search_start = max(start, self._searched_offset - content_offset - MAX_FRAME_END_BYTES)
        for match in FRAME_END.finditer(content, search_start):
            deltas = self._read_deltas(content[start : match.end()])
            if deltas is None or self._planner.is_full:
                self.is_stopped = True
                return
            self._add_frames(deltas, match.end() - start)
            start = match.end()
        self._searched_offset = content_offset + len(content)
        self.resume_offset = 0
        if (merged_chars := self._planner.chars_until_due * _MERGED_FRACTION) >= _MIN_MERGED_CHARS:
            bytes_per_char = self._text_frame_bytes / self._planner.end.char_count
            self.resume_offset = self._frame_offset + int(merged_chars * bytes_per_char)

    def _scan_merged_frames(self, content: bytearray, start: int, limit: int) -> int:
        """Return the index in `content` of the first frame that is still unread."""
        frame_end = b"\n\r\n" if b"\r" in content[start:limit] else b"\n\n"
        if (index := content.rfind(frame_end, start, limit)) < 0:
            return start
        end = index + len(frame_end)
        frames = bytes(content[start:end])
        merged_frames = FRAME_END.split(self._merger.merge_frames(frames, 0, self._is_fragment))
        deltas: list[TextDelta] = []
        for frame in merged_frames[:-1]:
            # A cut must follow text, or it could release the frames that close a message.
            if not (frame_deltas := self._read_deltas(frame)):
                return start
            deltas += frame_deltas
        if not self._planner.has_answer and any(delta.is_answer for delta in deltas):
            return start  # its first sentence needs a cut
        self._add_frames(deltas, end - start)
        return end

    def _read_deltas(self, frame: bytes | bytearray) -> list[TextDelta] | None:
        try:
            return self._adapter.read_text_deltas(decode_frame(frame))
        except InputError:
            return None

    def _add_frames(self, deltas: list[TextDelta], byte_count: int) -> None:
        self._frame_offset += byte_count
        self._text_frame_bytes += byte_count if deltas else 0
        self._planner.add_frame(deltas, self._frame_offset)

    def _is_fragment(self, event: Body, text: str) -> bool:
        return [delta.text for delta in self._adapter.read_text_deltas(event) or ()] == [text]
