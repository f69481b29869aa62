import random
import resource
import sys

import pytest

from scoregate_schemas.event import MAX_EVENT_BYTES
from tests.support.events import build_event, write_policy
from tests.support.heaviest import build_heaviest_rules
from tests.support.stack import wait_until


def generate_prose(char_count):
    generator = random.Random(char_count)
    words = [
        "".join(generator.choices("aeioubcdfglmnprst", k=generator.randint(2, 9)))
        for _ in range(30_000)
    ]
    sentences = (
        " ".join(generator.choices(words, k=12)).capitalize() for _ in range(char_count // 60)
    )
    return ". ".join(sentences)[:char_count]


@pytest.mark.skipif(sys.platform != "linux", reason="caps another process's memory")
def test_largest_event_under_the_heaviest_policy_causes_no_rebalance(stack, tmp_path):
    worker = stack.start_worker(write_policy(tmp_path / "p.yaml", **build_heaviest_rules()))
    resource.prlimit(worker.pid, resource.RLIMIT_DATA, (2**30, 2**30))
    context = [generate_prose(MAX_EVENT_BYTES // 2)]
    answer_chars = MAX_EVENT_BYTES - len(build_event("largest", "", context=context))
    largest = build_event("largest", generate_prose(answer_chars), context=context)
    too_large = random.Random(0).randbytes(MAX_EVENT_BYTES + 1)
    assert len(largest) == MAX_EVENT_BYTES
    stack.produce_records("responses", [largest, too_large, build_event("small")], partition=0)

    wait_until(lambda: stack.fetch_lag() == 0, timeout_seconds=100)
    small, large = stack.read_values("decisions")
    assert (small["event_id"], large["outcome"]) == ("small", "allow")
    assert large["details"]["work_limit_error"]  # no metric has a threshold, so it is no failure
    assert "MemoryError" not in str(large)
    assert [record.value() for record in stack.read_records("dead-letters")] == [too_large]
    assert worker.read_metric("scoregate_rebalances_total") == 1
