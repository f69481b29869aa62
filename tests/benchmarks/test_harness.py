import pytest

from tests.benchmarks import tables
from tests.benchmarks.harness import BenchmarkHarness


def test_update_tables_replaces_only_rows_with_the_same_measure():
    page = "Before\n<!-- others -->\n<!-- end -->\nAfter\n"
    page = tables.update_tables(
        page, [tables.build_result_row("a", "1"), tables.build_result_row("b", "2")]
    )
    assert tables.update_tables(page, [tables.build_result_row("a", "3")]) == (
        "Before\n<!-- others -->\n| Measure | Result |\n|---|---|\n"
        "| a | 3 |\n| b | 2 |\n<!-- end -->\nAfter\n"
    )
    assert "| b |" not in tables.update_tables(page, [], keeps_other_rows=False)


@pytest.mark.parametrize(
    ("bound", "expected_cell"),
    [
        ({"maximum": 3}, "yes"),
        ({"maximum": 2}, "**no**"),
        ({"minimum": 3}, "yes"),
        ({"minimum": 4}, "**no**"),
    ],
)
def test_a_missed_target_is_marked(bound, expected_cell):
    assert tables.build_target_row("measure", "1 µs", "3 µs", 3, **bound).cells[-1] == expected_cell


def test_assert_agreement_rejects_a_peer_that_allows_everything(tmp_path):
    harness = BenchmarkHarness(tmp_path, is_quick=True, data_directory=None, includes_peers=False)
    assert harness.assert_agreement("identical", enumerate(harness.expected_outcomes)) == 1
    with pytest.raises(AssertionError, match="lenient agrees on only"):
        harness.assert_agreement("lenient", ((index, "allow") for index in range(3000)))
