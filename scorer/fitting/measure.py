"""Measures the agreement of the scores with human labels on held-out rows."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from random import Random
from statistics import mean

from scipy.stats import spearmanr

from fitting.fit import Fitter
from fitting.rows import FOLD_COUNT, HELD_OUT, HELD_OUT_AGENTS, Row, group_by_set, read_own_rows
from fitting.tables import (
    ScoreFunction,
    compute_auroc,
    compute_fraction_below,
    compute_recall,
    format_everyday_table,
    format_table_header,
    format_table_row,
    split_by_label,
)
from scoregate_scorer.quality_metrics.model import Model, load_default_model
from scoregate_scorer.text import Text, count_ngrams


def build_report(rows: list[Row]) -> Iterator[str]:
    """Yield the lines of the Markdown tables in docs/scores.md."""
    for name in (HELD_OUT, HELD_OUT_AGENTS):
        yield from format_everyday_table(read_own_rows(name), _is_allowed)
    fitter = Fitter(rows)
    models = [fitter.fit_without_fold(fold) for fold in range(FOLD_COUNT)]
    rows = [row for row in rows if not row.kind]

    def build_held_out_scorer(metric: str) -> ScoreFunction:
        return lambda row: _compute_score(row, metric, models[row.fold])

    yield from _report_grounding(rows, build_held_out_scorer("faithfulness"))
    yield from _report_other_metrics(rows, build_held_out_scorer)
    yield from _report_corruptions(rows, build_held_out_scorer)


def _compute_score(row: Row, metric: str, model: Model) -> float:
    value = getattr(row.build_analysis(model), metric)
    return 1.0 if value is None else float(value)


def _is_allowed(row: Row) -> bool:
    """Apply the documented thresholds, with the shipped weights."""
    analysis = row.build_analysis(load_default_model())
    return (analysis.faithfulness or 0) >= 0.8 and (analysis.relevancy or 0) >= 0.75


def _report_grounding(rows: list[Row], faithfulness: ScoreFunction) -> Iterator[str]:
    yield from format_table_header(
        "Set | Faithfulness | Words found"
        " | ROUGE-2 | Caught at 5% | Caught at 10% | Good blocked at 0.8 | Bad blocked at 0.8"
    )
    table_rows = []
    for name, set_rows in group_by_set([row for row in rows if row.is_grounding]).items():
        score_functions = [faithfulness, _build_ngram_precision(1), _build_ngram_precision(2)]
        good_scores, bad_scores = split_by_label(set_rows, faithfulness)
        table_rows.append(
            [compute_auroc(*split_by_label(set_rows, score)) for score in score_functions]
            + [
                compute_recall(good_scores, bad_scores, 0.05),
                compute_recall(good_scores, bad_scores, 0.1),
                compute_fraction_below(good_scores, 0.8),
                compute_fraction_below(bad_scores, 0.8),
            ]
        )
        yield format_table_row(name, table_rows[-1][:3], table_rows[-1][3:])
    means = [mean(column) for column in zip(*table_rows, strict=True)]
    yield format_table_row("**mean**", means[:3], means[3:])


def _report_other_metrics(
    rows: list[Row], build_held_out_scorer: Callable[[str], ScoreFunction]
) -> Iterator[str]:
    yield from format_table_header(
        "Set | Score | Baseline | Caught at 5% | Caught at 10% | Good below 0.75"
    )
    baselines = {
        "relevancy": _measure_question_recall,
        "completeness": _measure_length,
        "coherence": _measure_bigram_diversity,
    }
    for name, set_rows in group_by_set([row for row in rows if not row.is_grounding]).items():
        metric = set_rows[0].metric
        good_scores, bad_scores = split_by_label(set_rows, build_held_out_scorer(metric))
        is_graded = any(0 < row.label < 1 for row in set_rows)
        statistics = [
            float(
                spearmanr(
                    [score(row) for row in set_rows], [row.label for row in set_rows]
                ).statistic
            )
            if is_graded
            else compute_auroc(*split_by_label(set_rows, score))
            for score in (build_held_out_scorer(metric), baselines[metric])
        ]
        title = f"{name} ({metric}, {'Spearman' if is_graded else 'AUROC'})"
        yield format_table_row(title, statistics, _compute_rates(good_scores, bad_scores))


def _report_corruptions(
    rows: list[Row], build_held_out_scorer: Callable[[str], ScoreFunction]
) -> Iterator[str]:
    """Compare good answers with copies that have a known defect."""
    yield from format_table_header(
        "Fault | AUROC | Caught at 5% | At 10% | Good below 0.75 | Bad below 0.75"
    )
    random, sets = Random(0), group_by_set(rows)
    for name in ("expertqa_useful", "ragtruth_qa", "qafeedback_completeness"):
        good_rows = [row for row in sets.get(name, []) if row.label]
        others = [
            random.choice([other for other in good_rows if other.group != row.group])
            for row in good_rows
        ]
        swapped = [
            replace(row, answer=other.answer) for row, other in zip(good_rows, others, strict=True)
        ]
        yield _format_comparison(
            f"relevancy: answers swapped in {name}",
            build_held_out_scorer("relevancy"),
            good_rows,
            swapped,
        )
    good_rows = [row for row in sets.get("expertqa_useful", []) if row.label]
    corruptions: list[tuple[str, str, Callable[[Row], Row]]] = [
        ("coherence", "words shuffled", lambda row: _shuffle_words(row, random)),
        ("coherence", "last sentence said five more times", _repeat_last_sentence),
        ("coherence", "cut off", _truncate_answer),
        ("completeness", "cut off", _truncate_answer),
        (
            "completeness",
            "a second question unanswered",
            lambda row: _append_question(row, good_rows, random),
        ),
    ]
    for metric, description, corrupt in corruptions:
        yield _format_comparison(
            f"{metric}: {description}",
            build_held_out_scorer(metric),
            good_rows,
            list(map(corrupt, good_rows)),
        )


def _shuffle_words(row: Row, random: Random) -> Row:
    words = row.answer.rstrip(".").split()
    return replace(row, answer=" ".join(random.sample(words, len(words))) + ".")


def _repeat_last_sentence(row: Row) -> Row:
    start, end = Text(row.answer).sentences[-1]
    return replace(row, answer=row.answer + f" {row.answer[start:end]}" * 5)


def _truncate_answer(row: Row) -> Row:
    return replace(row, answer=row.answer[: len(row.answer) * 2 // 3].rstrip(". \n"))


def _append_question(row: Row, rows: list[Row], random: Random) -> Row:
    return replace(row, query=f"{row.query} {random.choice(rows).query}")


def _build_ngram_precision(n: int) -> ScoreFunction:
    def measure_precision(row: Row) -> float:
        answer = count_ngrams(Text(row.answer).words, n)
        return (answer & count_ngrams(Text(" ".join(row.context)).words, n)).total() / (
            answer.total() or 1
        )

    return measure_precision


def _measure_question_recall(row: Row) -> float:
    return _build_ngram_precision(1)(replace(row, answer=row.query, context=[row.answer]))


def _measure_length(row: Row) -> float:
    return len(row.answer)


def _measure_bigram_diversity(row: Row) -> float:
    pairs = count_ngrams(Text(row.answer).words, 2)
    return len(pairs) / (pairs.total() or 1)


def _compute_rates(good_scores: list[float], bad_scores: list[float]) -> list[float]:
    return [
        compute_recall(good_scores, bad_scores, 0.05),
        compute_recall(good_scores, bad_scores, 0.1),
        compute_fraction_below(good_scores, 0.75),
    ]


def _format_comparison(
    title: str, score: ScoreFunction, originals: list[Row], corrupted: list[Row]
) -> str:
    good_scores, bad_scores = list(map(score, originals)), list(map(score, corrupted))
    return format_table_row(
        title,
        [compute_auroc(good_scores, bad_scores)],
        [*_compute_rates(good_scores, bad_scores), compute_fraction_below(bad_scores, 0.75)],
    )
