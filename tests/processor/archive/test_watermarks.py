import pytest

from scoregate_processor.archive import watermarks
from scoregate_processor.archive.store import Archive
from scoregate_processor.storage.watermarks import Watermark

DECISIONS, EVENTS = Watermark("d", "decisions", 1), Watermark("r", "responses", 2)


def test_a_read_is_repeated_if_another_sink_replaces_the_object(tmp_path, monkeypatch):
    archive = Archive(str(tmp_path))
    watermarks.store_watermarks(archive, [DECISIONS], 0)
    open_input_file = archive.open_files().open_input_file

    def replace_after_opening(path):
        monkeypatch.undo()
        stream = open_input_file(path)
        watermarks.store_watermarks(archive, [EVENTS], 0)
        return stream

    monkeypatch.setattr(archive.open_files(), "open_input_file", replace_after_opening)
    assert watermarks._fetch_watermarks(archive) == [DECISIONS, EVENTS]


@pytest.mark.parametrize("content", [b"", b'{"watermarks": ['])
def test_a_truncated_object_is_replaced(tmp_path, content):
    (tmp_path / "_watermarks.json").write_bytes(content)
    watermarks.store_watermarks(archive := Archive(str(tmp_path)), [EVENTS], 0)
    assert watermarks._fetch_watermarks(archive) == [EVENTS]
