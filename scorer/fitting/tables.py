"""The statistics of the accuracy tables, and their Markdown."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from statistics import mean

import numpy as np
from scipy.stats import mannwhitneyu

from fitting.rows import Row

type ScoreFunction = Callable[[Row], float]


def split_by_label(rows: list[Row], score: ScoreFunction) -> tuple[list[float], list[float]]:
    """Return the scores of good rows and of bad rows. A label of 0.5 or less is bad."""
    return [score(row) for row in rows if row.label > 0.5], [
        score(row) for row in rows if row.label <= 0.5
    ]


def compute_auroc(good_scores: list[float], bad_scores: list[float]) -> float:
    return float(
        mannwhitneyu(good_scores, bad_scores).statistic / (len(good_scores) * len(bad_scores))
    )


def compute_fraction_below(scores: list[float], threshold: float) -> float:
    return mean(score < threshold for score in scores)


def compute_recall(
    good_scores: list[float], bad_scores: list[float], false_positive_rate: float
) -> float:
    return compute_fraction_below(
        bad_scores, float(np.quantile(good_scores, false_positive_rate, method="lower"))
    )


def format_table_header(titles: str) -> list[str]:
    return ["", f"| {titles} |", "|---" * (titles.count("|") + 1) + "|"]


def format_table_row(title: str, statistics: list[float], fractions: list[float]) -> str:
    cells = [
        title,
        *(f"{value:.3f}" for value in statistics),
        *(f"{fraction:.0%}" for fraction in fractions),
    ]
    return f"| {' | '.join(cells)} |"


def format_everyday_table(rows: list[Row], is_allowed: Callable[[Row], bool]) -> Iterator[str]:
    """Yield the share of correct decisions, for each kind of answer and each group of languages."""
    results: dict[tuple[float, str], list[bool]] = defaultdict(list)
    for row in rows:
        is_correct = is_allowed(row) == bool(row.label)
        for name in (row.kind, "(English)" if row.language == "en" else "(others)", "(all)"):
            results[row.label, name].append(is_correct)
    yield from format_table_header("Answers | Rows | Correct")
    for (label, name), outcomes in sorted(results.items(), reverse=True):
        yield f"| {'good' if label else 'bad'}: {name} | {len(outcomes)} | {mean(outcomes):.1%} |"
