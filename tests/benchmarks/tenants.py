"""Workers with 500 policies and a worker with one each drain a backlog of the same answers."""

import random
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import orjson
import yaml

from tests.benchmarks.harness import PARTITION_COUNT, RULES_POLICY, read_cpu_seconds
from tests.benchmarks.tables import build_result_row, build_target_row, format_number
from tests.benchmarks.worker import build_worker_command, sample_progress
from tests.support.events import write_policy

_POLICY_COUNT = 500
_EVENT_COUNT = 30_000
_IDLE_SECONDS = 4


def write_policies(directory, is_distinct):
    """Each has the rules policy's checks. A distinct one has its own pattern and assertion name."""
    directory.mkdir()
    for index in range(_POLICY_COUNT):
        rules = yaml.safe_load(RULES_POLICY.read_text())["policy"]["quality-scorer"]
        variant = index if is_distinct else 0
        rules["assertions"][0]["name"] += f"-{variant}"
        rules["assertions"][1]["value"] += f"|{variant:03}-internal"
        write_policy(directory / f"t{index:03}.yaml", f"t{index:03}", **rules)
    return directory


def create_backlog(harness, count, policy_count):
    """Return a topic whose events each name one of `policy_count` policies at random."""
    stack, rng = harness.create_stack(), random.Random(0)
    topic = stack.cluster.get_topic("responses")
    settings = {"compression.type": "zstd", "batch.size": 2**18, "linger.ms": 200}
    producer = stack.create_producer(**settings, **{"queue.buffering.max.messages": count})
    for index, event in enumerate(harness.generate_events(count)):
        named_event = b'{"policy":"t%03d",' % rng.randrange(policy_count) + event[1:]
        producer.produce(topic, named_event, partition=index % PARTITION_COUNT)
    assert producer.flush(120) == 0
    return topic


def measure_worker(harness, stack, count, policy, topic, policy_count):
    with harness.run_process(*build_worker_command(policy)(stack, topic)) as process:
        result = sample_progress(stack, process, count)
    decisions = [orjson.loads(record.value()) for record in stack.read_records("decisions")]
    harness.assert_agreement(policy, [(int(d["event_id"], 16), d["outcome"]) for d in decisions])
    assert len({decision["policy"]["fingerprint"] for decision in decisions}) == policy_count
    return result


def compare_workers(harness, count, setups):
    """The workers run at the same time, so that other load on the machine affects them equally."""
    with ThreadPoolExecutor(len(setups)) as executor:
        stacks = [harness.create_stack() for _ in setups]
        futures = {
            name: executor.submit(measure_worker, harness, stack, count, *setup)
            for stack, (name, setup) in zip(stacks, setups.items(), strict=True)
        }
    results = {name: future.result() for name, future in futures.items()}
    for result in results.values():
        result["ratio"] = result["µs"] / results["one"]["µs"]
    return {f"{n} {key}": r[key] for n, r in results.items() for key in ("µs", "ratio", "MB")}


def measure_idle_worker(harness, policy):
    with harness.create_stack() as stack:
        process = stack.start_worker(policy).process
        startup_seconds = read_cpu_seconds(process)
        time.sleep(2)  # each file is read until it has been unchanged for two polls
        start_seconds = read_cpu_seconds(process)
        time.sleep(_IDLE_SECONDS)
        idle_share = (read_cpu_seconds(process) - start_seconds) / _IDLE_SECONDS
    return {"startup s": startup_seconds, "idle %": 100 * idle_share}


def run_benchmark(harness):
    count = round(harness.scale_amount(_EVENT_COUNT))
    equal = write_policies(harness.directory / "equal", is_distinct=False)
    distinct = write_policies(harness.directory / "distinct", is_distinct=True)
    single_file, mixed_topic = equal / "t000.yaml", create_backlog(harness, count, _POLICY_COUNT)
    setups = {
        "one": (single_file, create_backlog(harness, count, 1), 1),
        "equal": (equal, mixed_topic, _POLICY_COUNT),
        "distinct": (distinct, mixed_topic, _POLICY_COUNT),
    }
    measurement = partial(compare_workers, harness, count, setups)
    [result] = harness.run_interleaved({"workers": measurement}).values()
    for name in ("equal", "distinct"):
        yield build_target_row(
            f"500 policies with {name} rules: CPU per event",
            f"{format_number(result[f'{name} µs'])} µs",
            f"one policy, {format_number(result['one µs'])} µs",
            result[f"{name} ratio"],
            maximum=1.1,
        )
    one, many = (measure_idle_worker(harness, policy) for policy in (single_file, distinct))
    yield build_result_row(
        "A worker with 500 distinct policies, and with one",
        f"{result['distinct MB']:.0f} and {result['one MB']:.0f} MB; "
        f"{many['startup s']:.1f} and {one['startup s']:.1f} s of CPU to start; "
        f"{many['idle %']:.1f}% and {one['idle %']:.1f}% of a core when idle",
    )
