import codecs
import json

from scoregate_processor.labels.reader import read_labels
from tests.support.audit import build_decision, export_csv_rows, run_audit, store_records


def test_csv_cells_cannot_be_formulas(sqlite):
    formulas = ["=1+1", "+1", "-1", "@SUM(A1)", " =1", "＝1", "'-1"]
    texts = [*formulas, "\t=1", "\r=1", 'a,"b"\n\0', "é;=1", "'a"]
    details = {"metrics": {"aggregate": 84.5, "bleu": "=1"}}
    store_records(sqlite, decisions=[build_decision(t, model=t, details=details) for t in texts])
    rows = export_csv_rows(sqlite)
    expected = [f"'{text}" for text in formulas]
    expected += ["\\t=1", "\\r=1", 'a,"b"\\n\\x00', "é;=1", "'a"]
    assert [row["event_id"] for row in rows] == [row["model"] for row in rows] == expected
    assert '"é;=1"' in run_audit(sqlite, "export", "--format", "csv").stdout
    assert (rows[0]["aggregate"], rows[0]["bleu"]) == ("84.5", "")


def test_the_csv_has_one_byte_order_mark_and_valid_json_metadata(sqlite):
    metadata = {"客户": "退款 \x85\x7f\u2028\u202e\xa0\n\\x 🙂\U000e0001"}
    store_records(sqlite, decisions=[build_decision(name, metadata=metadata) for name in "ab"])
    content = run_audit(sqlite, "export", "--format", "csv").stdout_bytes
    assert content.startswith(codecs.BOM_UTF8)
    assert content.count(codecs.BOM_UTF8) == 1
    assert "退款".encode() in content
    assert [json.loads(row["metadata"]) for row in export_csv_rows(sqlite)] == [metadata] * 2


def test_the_csv_with_a_label_column_is_read_back_as_labels(sqlite, tmp_path):
    event_ids = ["-Kx9a", "'-Kx9a", "=1", "@a", "订单", "'quoted"]
    store_records(sqlite, decisions=map(build_decision, event_ids))
    header, *lines = run_audit(sqlite, "export", "--format", "csv").stdout_bytes.splitlines()
    path = tmp_path / "labels.csv"
    path.write_bytes(b"\r\n".join([header + b",label", *(line + b",bad" for line in lines)]))
    labels = read_labels([path]).by_event_id
    assert [labels[event_id].is_good for event_id in event_ids] == [False] * len(event_ids)
