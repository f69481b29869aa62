"""Compares contains-pii and contains-secret with Presidio. See docs/personal-data.md."""

import json
import subprocess
import time
from collections import Counter
from contextlib import contextmanager, nullcontext
from itertools import batched
from pathlib import Path
from statistics import mean, quantiles

import click

from scoregate_scorer.assertions.registry import CHECK_CLASSES
from scoregate_scorer.text.matching import SearchableText
from tests.benchmarks import sensitive_inputs
from tests.benchmarks.environments import (
    PEER_DIRECTORY,
    build_offline_environment,
    install_python_peer,
)
from tests.benchmarks.tables import format_number, format_row

PII_CHECK, SECRET_CHECK = CHECK_CLASSES["contains-pii"](), CHECK_CLASSES["contains-secret"]()
CHECKS = {kind: type(PII_CHECK)(value=[kind]) for kind in PII_CHECK.value} | {
    "secret": SECRET_CHECK
}
PEER_KINDS = ("card", "iban", "email", "phone")
TIMED_ANSWER_COUNT = 300


@contextmanager
def run_presidio():
    """Yield a function from a list of texts to the peer's result for each."""
    command = [install_python_peer("presidio"), PEER_DIRECTORY / "presidio_patterns.py"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, env=build_offline_environment(), text=True, **pipes) as process:

        def analyze_texts(texts):
            print(json.dumps(texts), file=process.stdin, flush=True)
            return json.loads(process.stdout.readline())

        yield analyze_texts


def find_spans(check, text):
    return list(check.find_spans(SearchableText(text)))


def measure_microseconds(check, text):
    start_time = time.thread_time()
    find_spans(check, text)
    return (time.thread_time() - start_time) * 1e6


def print_table(header, rows):
    lines = [format_row(header), "|---" * len(header) + "|", *map(format_row, rows)]
    print("\n".join(lines) + "\n", flush=True)


def count_flagged_answers(name, texts, presidio):
    results = presidio(texts) if presidio else []
    peer_counts = Counter(
        kind for result in results for kind in {kind for *_, kind in result["findings"]}
    )
    cells = [f"{name}, {len(texts):,}"]
    for kind, check in CHECKS.items():
        peer_cell = f" ({peer_counts[kind]})" if presidio and kind in PEER_KINDS else ""
        cells.append(f"{sum(bool(find_spans(check, text)) for text in texts)}{peer_cell}")
    return cells


def count_misses(kind, leaks, presidio):
    """A value is missed unless one span of its kind covers all of it."""

    def count_uncovered(span_lists):
        return sum(
            not any(span[0] <= start and end <= span[1] for span in spans)
            for spans, (_, start, end) in zip(span_lists, leaks, strict=True)
        )

    texts, peer_count = [text for text, *_ in leaks], ""
    if presidio and kind in PEER_KINDS:
        peer_count = count_uncovered(
            [span for span in result["findings"] if span[2] == kind] for result in presidio(texts)
        )
    miss_count = count_uncovered(find_spans(CHECKS[kind], text) for text in texts)
    return f"{kind}, {len(leaks):,}", str(miss_count), str(peer_count)


def build_timed_answers(texts):
    """Return 1,000-byte pieces of `texts` in which neither check finds anything."""
    content = "\n\n".join(texts).encode()
    starts = range(0, len(content) - 999, max(1000, len(content) // TIMED_ANSWER_COUNT))
    pieces = (content[start : start + 1000].decode(errors="ignore") for start in starts)
    return [
        piece
        for piece in pieces
        if not find_spans(PII_CHECK, piece) and not find_spans(SECRET_CHECK, piece)
    ]


def measure_speed(name, texts, presidio):
    """Alternate between the detectors in batches, so that both meet the same load."""
    costs, peer_costs = {"pii": [], "secret": []}, []
    for batch in batched(build_timed_answers(texts), 50, strict=False):
        costs["pii"] += [measure_microseconds(PII_CHECK, text) for text in batch]
        costs["secret"] += [measure_microseconds(SECRET_CHECK, text) for text in batch]
        peer_costs += [result["microseconds"] for result in presidio(batch)] if presidio else []
    cells = [name]
    for values in costs.values():
        cells.append(f"{mean(values):.0f} ({quantiles(values, n=20)[-1]:.0f})")
    for kinds in (PEER_KINDS, PEER_KINDS[:-1]):
        totals = [sum(cost[kind] for kind in kinds) for cost in peer_costs]
        cells.append(format_number(mean(totals)) if totals else "")
    return cells


@click.command(help=__doc__)
@click.option(
    "--data",
    "data_directory",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="Read JSON Lines files whose rows have an id, and an answer or a provider's response.",
)
@click.option("--split", type=click.Choice(sensitive_inputs.SPLITS), default="test")
@click.option("--count", default=2000, help="The size of each generated or sampled set.")
@click.option("--peers/--no-peers", "includes_peers", default=True, help="Measure Presidio.")
def main(data_directory, split, count, includes_peers):
    answers = sensitive_inputs.read_answers(data_directory, split)
    text_sets = {
        "Ordinary answers": answers,
        "Code and READMEs": sensitive_inputs.read_code_samples(split, count),
        "Dense figures": sensitive_inputs.generate_figure_answers(split, count),
    }
    timed_sets = text_sets | {
        "Ordinary, with Markdown": [text for text in answers if "**" in text or "`" in text],
        "Ordinary, not ASCII": [text for text in answers if not text.isascii()],
        "Ordinary, 10 or more digits": [
            text for text in answers if sum(map(str.isdigit, text)) >= 10
        ],
    }
    with run_presidio() if includes_peers else nullcontext() as presidio:
        print_table(
            ("Flagged texts (Presidio)", *CHECKS),
            [count_flagged_answers(*item, presidio) for item in text_sets.items()],
        )
        print_table(
            ("Missed values", "Scoregate", "Presidio"),
            [
                count_misses(kind, sensitive_inputs.generate_leaks(kind, split, count), presidio)
                for kind in (*PEER_KINDS, "secret")
            ],
        )
        header = ("µs for 1 KB, mean (p95)", "`contains-pii`", "`contains-secret`")
        print_table(
            (*header, "Presidio", "Presidio without phones"),
            [measure_speed(*item, presidio) for item in timed_sets.items() if item[1]],
        )


if __name__ == "__main__":
    main()
