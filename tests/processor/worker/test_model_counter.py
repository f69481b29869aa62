import random
from collections import Counter

import pytest
from prometheus_client import generate_latest
from prometheus_client.parser import text_string_to_metric_families

from scoregate_processor.worker.model_counter import (
    MAX_LABEL_CHARS,
    MAX_MODEL_COUNT,
    WINDOW_SECONDS,
    ModelCounter,
)


class FakeClock:
    seconds = 0.0

    def __call__(self):
        return self.seconds


def scrape_counts(counter, outcome="allow"):
    [family] = text_string_to_metric_families(generate_latest(counter).decode())
    samples = [sample for sample in family.samples if sample.labels["outcome"] == outcome]
    counts = {sample.labels["model"]: sample.value for sample in samples}
    assert len(counts) == len(samples)
    return counts


def count_window(counter, clock, names):
    for name in names:
        clock.seconds += WINDOW_SECONDS / len(names) * 1.001
        counter.count_decision(name, "allow")


def test_each_model_has_a_series_for_each_outcome():
    counter = ModelCounter()
    for model, outcome in [("a", "allow"), ("a", "allow"), ("b", "block"), (None, "block")]:
        counter.count_decision(model, outcome)
    assert scrape_counts(counter) == {"a": 2, "b": 0, "other": 0, "unknown": 0}
    assert scrape_counts(counter, "block") == {"a": 0, "b": 1, "other": 0, "unknown": 1}


@pytest.mark.parametrize(
    ("names", "expected_label"),
    [
        (["x" * 200 + "1", "x" * 200 + "2"], "x" * MAX_LABEL_CHARS),
        (["a\n\ud800", "a\\n\\ud800"], "a\\n\\ud800"),
        (['a",outcome="block"} 9 # é'] * 2, 'a",outcome="block"} 9 # é'),
    ],
)
def test_any_name_gives_one_valid_series(names, expected_label):
    counter = ModelCounter()
    for name in names:
        counter.count_decision(name, "allow")
    assert scrape_counts(counter) == {expected_label: 2, "other": 0, "unknown": 0}


def test_names_beyond_the_limit_share_one_series_and_replace_none():
    counter = ModelCounter(clock := FakeClock())
    for window in range(5):
        count_window(counter, clock, [f"{window}-{index}" for index in range(1000)])
    assert scrape_counts(counter) == {
        **{f"0-{index}": 1 for index in range(MAX_MODEL_COUNT)},
        "other": 5000 - MAX_MODEL_COUNT,
        "unknown": 0,
    }


def test_a_busy_model_gets_a_series_during_a_flood_of_unique_names():
    counter, rng = ModelCounter(clock := FakeClock()), random.Random(1)
    count_window(counter, clock, ["old"] + [f"junk-{index}" for index in range(1000)])
    for _ in range(3):
        names = ["old"] * 20 + ["new"] * 100 + [str(rng.random()) for _ in range(5000)]
        count_window(counter, clock, rng.sample(names, len(names)))
    counts = scrape_counts(counter)
    assert (len(counts), counts["old"]) == (MAX_MODEL_COUNT + 2, 61)
    assert counts["new"] >= 190


def test_at_most_one_series_is_replaced_in_a_window():
    counter, label_counts = ModelCounter(clock := FakeClock()), Counter()
    for window in range(10):
        count_window(counter, clock, [f"{window}-{index}" for index in range(100)] * 10)
        label_counts.update(scrape_counts(counter).keys())
    assert MAX_MODEL_COUNT + 2 < len(label_counts) <= MAX_MODEL_COUNT + 2 + 10
