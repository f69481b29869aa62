"""What a client sends to its workers, and how it compares their engines with its own."""

import asyncio
import pickle
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

import scoregate_scorer
from scoregate_processor.kafka.config import Cluster
from scoregate_processor.replay.cluster import engine
from scoregate_processor.replay.scoring_job import PolicySnapshot, ScoringJob, ScoringJobConfig
from scoregate_processor.replay.topic_slices import TopicPlan, build_slice_template
from scoregate_schemas.errors import ScoregateError
from scoregate_scorer.policy_source import PolicySource
from tests.support.events import write_policy


def test_slice_has_the_security_protocol_and_no_credential():
    credentials = "sasl_username", "sasl_password", "ssl_cert_file", "ssl_key_password"
    cluster = Cluster(security_protocol="SASL_SSL", **dict.fromkeys(credentials, "canary"))
    pickled_slice = pickle.dumps(build_slice_template(cluster, "responses"))
    assert (b"SASL_SSL" in pickled_slice, b"canary" in pickled_slice) == (True, False)


@given(st.lists(st.tuples(st.integers(0, 50), st.integers(0, 50)), max_size=4), st.integers(1, 20))
def test_slices_cover_each_offset_once(ranges, max_records):
    async def list_slices():
        return [s async for slices in plan.iterate_rounds(max_records) for s in slices]

    starts, ends = ({p: bounds[side] for p, bounds in enumerate(ranges)} for side in (0, 1))
    plan = TopicPlan(build_slice_template(Cluster(), "responses"), starts, ends)
    slices = asyncio.run(list_slices())
    positions = [(s.partition, n) for s in slices for n in range(s.start_offset, s.end_offset)]
    assert sorted(positions) == [(p, n) for p, bounds in enumerate(ranges) for n in range(*bounds)]
    assert all(0 < s.record_count <= max_records for s in slices)


@pytest.mark.parametrize(
    ("file_name", "is_refused"),
    [
        ("a.py", True),
        ("weights.json", True),
        ("en.lexicon", True),
        ("a.so", False),
        (".a.py", False),
    ],
)
def test_source_and_data_files_are_part_of_the_engine(monkeypatch, tmp_path, file_name, is_refused):
    monkeypatch.setattr(scoregate_scorer, "__path__", [str(tmp_path)])
    descriptions = []
    for content in ("1", "2"):
        (tmp_path / file_name).write_text(content)
        descriptions.append(engine._describe_installation.__wrapped__())
    assert (descriptions[0] != descriptions[1]) == is_refused


def test_module_of_a_python_assertion_is_part_of_the_job(monkeypatch, tmp_path):
    monkeypatch.syspath_prepend(tmp_path)
    path = write_policy(tmp_path / "p.yaml", assertions=[{"type": "python", "value": "rule_a:f"}])
    config = ScoringJobConfig(PolicySnapshot.from_source(PolicySource.from_path(path)), 1)
    descriptions = []
    for result in ("True", "False"):
        (tmp_path / "rule_a.py").write_text(f"def f(text, context): return {result}")
        descriptions.append(engine.describe_job(ScoringJob(config)))
        engine._hash_module.cache_clear()
        del sys.modules["rule_a"]
    with pytest.raises(ScoregateError, match="checksum of the module rule_a is"):
        engine.check_description(*descriptions)
