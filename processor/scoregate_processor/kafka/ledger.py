"""Tracks which offset can be committed when records finish in any order. No I/O."""


class Ledger:
    """One partition during one assignment. Offsets have gaps, so it tracks individual records."""

    def __init__(self) -> None:
        self.position: int | None = None  # Every record before this offset has been opened.
        self._unfinished_sizes: dict[int, int] = {}  # By offset, oldest first.

    @property
    def committable_offset(self) -> int | None:
        """The offset of the oldest unfinished record, or `position` if there is none."""
        return next(iter(self._unfinished_sizes), self.position)

    def open_record(self, offset: int, size_bytes: int) -> None:
        self._unfinished_sizes[offset] = size_bytes
        self.position = offset + 1

    def set_record_size(self, offset: int, size_bytes: int) -> None:
        self._unfinished_sizes[offset] = size_bytes

    def close_record(self, offset: int) -> int | None:
        """Return the record's size, or None if it was not open."""
        return self._unfinished_sizes.pop(offset, None)
