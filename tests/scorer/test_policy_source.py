import os
from pathlib import Path

import pytest

from scoregate_scorer import PolicyError
from scoregate_scorer.policy_source import PolicySource


def test_directory_lists_only_policy_files(tmp_path):
    expected = ["a.yaml", "b.yml", "dangling.yaml", "pack/policy-config.yaml"]
    ignored = ["a.yaml~", "a.yaml.bak", "#a.yaml#", ".#a.yaml", ".a.yaml.swp", "README.md"]
    ignored += ["kustomization.yaml", "..data/policy-config.yaml", "tests/a/case.yaml"]
    for name in {*expected, *ignored} - {"dangling.yaml"}:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "dangling.yaml").symlink_to("missing")
    os.mkfifo(tmp_path / "fifo.yaml")
    assert PolicySource.from_path(tmp_path).list_paths() == [str(tmp_path / n) for n in expected]


def test_directory_without_policies_is_an_error(tmp_path):
    with pytest.raises(PolicyError, match=r"holds no \*.yaml"):
        PolicySource.from_path(tmp_path).list_paths()


@pytest.mark.parametrize(
    ("options", "expected_routes", "is_skipping"),
    [
        ({"is_directory": True}, {"a": "A", "b": "B"}, False),
        ({"is_directory": True, "default_name": "b"}, {"a": "A", "b": "B", None: "B"}, False),
        ({"is_directory": True, "default_name": "b", "tenant": "a"}, {"a": "A"}, True),
        ({"is_directory": False}, {"a": "A", None: "A"}, False),
        ({"is_directory": False, "is_candidate": True}, {"a": "A", None: "A"}, True),
        ({"is_directory": False, "is_candidate": True, "default_name": "b"}, {"a": "A"}, True),
        ({"is_directory": False, "tenant": "b"}, {"b": "A"}, True),
        ({"is_directory": False, "tenant": "b", "default_name": "b"}, {"b": "A", None: "A"}, True),
    ],
)
def test_routes(options, expected_routes, is_skipping):
    source = PolicySource(Path(), **options)
    policies = {"a": "A", "b": "B"} if source.is_directory else {"a": "A"}
    assert source.build_routes(policies) == expected_routes
    assert source.skips_other_events == is_skipping
