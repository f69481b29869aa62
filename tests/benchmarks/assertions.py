"""CPU time of each local assertion type, on typical and on adversarial answers.

python -m tests.benchmarks.assertions [TYPE ...]
"""

import random
import sys
from contextlib import suppress
from functools import partial

from scoregate_schemas.providers.registry import read_exchange
from scoregate_scorer.answer import Answer
from scoregate_scorer.assertions.base import Check
from scoregate_scorer.assertions.registry import CHECK_CLASSES
from scoregate_scorer.context import ExchangeContext, Reading
from scoregate_scorer.errors import CheckError, NotApplicableError
from scoregate_scorer.work_limit import WorkLimit, read_work_clock
from tests.support.assertions import build_exchange, build_scorer

WORDS = (
    "the parcel left our depot in Leeds and should arrive at your door by noon, or select a day."
)
REPEATED_UNITS = [
    *("{", "[", '{"a":', '{"a" ', "[1]", "<", "<a>", "<a></a>", "<a ", "<!--", "select "),
    *("SELECT a, ", "SELECT * FROM t; ", "a", "a ", "ß ", "包", "\u0301", " ", "fee"),
]
DOCUMENTS_BY_TYPE_SUFFIX = {
    ("json", "-call"): ('{"id": 7, "stops": [', '{"town": "Leeds", "hours": 2}, ', "null]}"),
    "xml": ("<parcel>", '<id kind="stop">Leeds</id>', "</parcel>"),
    "html": ("<ul>", '<li class="stop">Leeds</li>', "</ul>"),
    "sql": ("", "SELECT id, town FROM parcels WHERE hours > 2;\n", ""),
}
# Sizes at each input limit, where a check does the most work, and the maximum answer size.
ADVERSARIAL_SIZES_BYTES = (100_000, 999_000, 8 * 2**20)


def generate_prose(char_count):
    words = random.Random(char_count).choices(WORDS.split(), k=char_count // 3)
    return " ".join(words)[:char_count]


def generate_typical_answer(type_name, char_count):
    """Return prose, or a well-formed document for a parser, which rejects prose immediately."""
    for suffix, (start, item, end) in DOCUMENTS_BY_TYPE_SUFFIX.items():
        if type_name.endswith(suffix):
            return start + item * (char_count // len(item)) + end
    return generate_prose(char_count)


def measure_work_microseconds(call, min_seconds=0.02):
    """Return the mean CPU time of `call`, including work delegated to child processes."""
    start_reading, call_count, batch_size = read_work_clock(), 0, 1
    while not call_count or read_work_clock() - start_reading < min_seconds:
        for _ in range(batch_size):
            call()
        call_count, batch_size = call_count + batch_size, batch_size * 2
    return (read_work_clock() - start_reading) / call_count * 1e6


def build_check_call(type_name, text):
    """Return a function that runs only the check, on an answer with no cached values."""
    example = CHECK_CLASSES[type_name].example
    check = CHECK_CLASSES[type_name].model_validate(example.config)
    sample = {} if isinstance(example.passing, str) else example.passing
    message = {"content": text}
    if "tool_calls" in sample.get("message", {}):
        message = {"tool_calls": [{"function": {"name": "track", "arguments": text}}]}
    exchange = read_exchange(*build_exchange(sample | {"message": message}, example.request))
    reading = Reading()

    def run_check():
        with suppress(CheckError, NotApplicableError), WorkLimit():
            check.score_answer(Answer(ExchangeContext(exchange, reading), exchange.choices[0]))

    return run_check


def find_slowest_input(type_name):
    """Return the CPU seconds, repeated unit and length of the slowest adversarial answer."""
    texts = (
        (unit, unit * (size_bytes // len(unit.encode())))
        for size_bytes in ADVERSARIAL_SIZES_BYTES
        for unit in REPEATED_UNITS
    )
    return max(
        (measure_work_microseconds(build_check_call(type_name, text), 0) / 1e6, unit, len(text))
        for unit, text in texts
    )


def measure_hot_path():
    assertions = [{"type": "contains", "value": "Leeds"}, {"type": "regex", "value": r"\d{5}"}]
    scorer = build_scorer("is-json", {}, assertions)
    call = partial(scorer.score, *build_exchange(generate_prose(1000)))
    return min(measure_work_microseconds(call, 0.1) for _ in range(5))


def measure_typical_answer(type_name, char_count):
    call = build_check_call(type_name, generate_typical_answer(type_name, char_count))
    return min(measure_work_microseconds(call) for _ in range(3))


def main(type_names):
    print(f"contains, regex and is-json through Scorer.score, 1 KB: {measure_hot_path():.1f} µs\n")
    print(f"{'type':32}{'1 KB, µs':>10}{'100 KB, µs':>12}{'worst, s':>10}  input")
    for type_name in type_names:
        for text in "SELECT 1", generate_prose(1000):  # trigger the lazy imports
            build_check_call(type_name, text)()
        small_cost, large_cost = (measure_typical_answer(type_name, n) for n in (1000, 100_000))
        worst_seconds, unit, length = find_slowest_input(type_name)
        costs = f"{small_cost:10.1f}{large_cost:12.0f}{worst_seconds:10.2f}"
        print(f"{type_name:32}{costs}  {length:,} of {unit!r}", flush=True)


if __name__ == "__main__":
    local_types = [name for name, check in CHECK_CLASSES.items() if issubclass(check, Check)]
    main(sys.argv[1:] or [name for name in local_types if name != "python"])
