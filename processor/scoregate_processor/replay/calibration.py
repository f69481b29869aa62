"""Scores past events once, and suggests values for the policy's `thresholds`."""

from array import array
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby
from operator import attrgetter
from typing import NamedTuple

from scoregate_processor.labels.reader import Labels
from scoregate_processor.replay import fitting
from scoregate_processor.replay.calibration_result import CalibrationResult, DirectoryCalibration
from scoregate_processor.replay.comparison import Comparison
from scoregate_processor.replay.constrained_fitting import (
    ConstrainedFit,
    fit_false_positive_rate,
    restore_thresholds,
)
from scoregate_processor.replay.event_source import EventSelection
from scoregate_processor.replay.execution import ExecutionOptions, announce_and_score, open_executor
from scoregate_processor.replay.fitting import EXEMPT_SCORE, MAX_SCORE, ConfusionCounts, ScoreTable
from scoregate_processor.replay.label_matching import LabelledAnswer, match_labels
from scoregate_processor.replay.result_rows import ScoredEvent
from scoregate_processor.replay.result_store import open_result_store
from scoregate_processor.replay.scoring_job import ScoringJob, ScoringJobConfig
from scoregate_processor.replay.scoring_run import Notify, ScoringRun, open_event_source
from scoregate_processor.replay.terminal import format_ratio
from scoregate_processor.replay.thresholds import Threshold
from scoregate_processor.report.text import format_percentage, format_quantity
from scoregate_schemas.errors import InputError
from scoregate_scorer.policy_source import format_names

_MIN_RELIABLE_LABEL_COUNT = 30
_RELATIVE_TOLERANCE = 0.02  # a target is reached within this fraction of its event count


class CalibrationTarget(NamedTuple):
    """Either `block_rate` or `labels` is set."""

    block_rate: float | None
    labels: Labels | None
    max_false_positive_rate: float | None  # only with `labels`


@dataclass
class _Dataset:
    threshold_names: list[str]  # one for each column of `table`
    table: ScoreTable
    currently_stopped: bytearray
    is_good_by_row: dict[int, bool]  # of the labelled rows


async def calibrate_thresholds(
    job_config: ScoringJobConfig,
    selection: EventSelection,
    target: CalibrationTarget,
    execution: ExecutionOptions,
    notify: Notify,
) -> CalibrationResult | DirectoryCalibration:
    job = ScoringJob(replace(job_config, lowest_metrics=True))
    policy_source = job_config.policy.source
    policies = {s.policy.fingerprint: s.policy for s in job.new_policies.scorers.values()}
    current_thresholds = {
        fingerprint: thresholds
        for fingerprint, policy in policies.items()
        if (thresholds := policy.rules.thresholds.model_dump(exclude_none=True))
    }
    if not current_thresholds:
        raise InputError(
            f"{policy_source.path} has no `thresholds` to calibrate; "
            "add the ones to fit, such as min_faithfulness, with any value"
        )
    async with open_event_source(selection) as source:
        with open_result_store() as store:
            run = ScoringRun(job, source, selection, await source.snapshot_bounds(selection), store)
            async with open_executor(run, execution, notify) as executor:
                await announce_and_score(executor, run, notify)
            store.join_by_hash()
            matches = target.labels and match_labels(target.labels, store)
            answers = matches.answers if matches else {}
            datasets = {
                fingerprint: _build_dataset(job.get_thresholds(fingerprint), events, answers)
                for fingerprint, events in groupby(
                    store.read_scored_events(), attrgetter("fingerprint")
                )
                if fingerprint in current_thresholds
            }
            notes = [*run.list_input_notes(), *(matches.list_notes() if matches else ())]
            notes += _list_unscored_notes(Comparison(store.count_summary_pairs(), 0), answers)
    if not datasets:
        raise InputError(" ".join(["there are no events to calibrate on.", *notes]))
    if not policy_source.is_directory or policy_source.tenant is not None:
        [(fingerprint, dataset)] = datasets.items()
        return _fit_dataset(dataset, current_thresholds[fingerprint], target, notes)
    results = {}
    for fingerprint, dataset in sorted(
        datasets.items(), key=lambda item: policies[item[0]].pack.name
    ):
        name, current = policies[fingerprint].pack.name, current_thresholds[fingerprint]
        try:
            results[name] = _fit_dataset(dataset, current, target, [])
        except InputError as error:
            notes.append(f"{name}: not calibrated: {error}")
        else:
            notes += [f"{name}: {note}" for note in results[name].notes]
    if names := sorted(policies[f].pack.name for f in current_thresholds.keys() - datasets):
        notes.append(
            f"No event was scored under {len(names)} of the policies: {format_names(names)}."
        )
    if not results:
        raise InputError(" ".join(["no policy could be calibrated.", *notes]))
    return DirectoryCalibration(results, notes)


def _list_unscored_notes(
    comparison: Comparison, answers: Mapping[int, LabelledAnswer]
) -> Iterator[str]:
    if count := comparison.degraded_count:
        yield f"Left out: {format_quantity(count, 'event')} whose remote call failed."
    yield from comparison.list_unscored_notes()
    if count := sum(answer.is_candidate_correct is None for answer in answers.values()):
        yield f"Left out: {format_quantity(count, 'label')} of events that were not scored."


def _build_dataset(
    thresholds: Sequence[Threshold],
    events: Iterable[ScoredEvent],
    answers: Mapping[int, LabelledAnswer],
) -> _Dataset:
    columns = {
        index: array("H")
        for index, threshold in enumerate(thresholds)
        if threshold.kind == "metric" and threshold.value is not None
    }
    always_stopped, currently_stopped, is_good_by_row = bytearray(), bytearray(), {}
    for row, event in enumerate(events):
        other_failures = set(event.failures)
        for index, column in columns.items():
            score, threshold = event.scores[index], thresholds[index]
            if score is None or event.profile in threshold.overriding_profiles:
                column.append(EXEMPT_SCORE)
            else:
                column.append(round(score * 100))
                other_failures.discard(threshold.reason_code)
        always_stopped.append(bool(other_failures))
        currently_stopped.append(bool(event.failures))
        if (answer := answers.get(event.row_id)) and answer.is_candidate_correct is not None:
            is_good_by_row[row] = answer.label.is_good
    scored_columns = {
        thresholds[index].name: column
        for index, column in columns.items()
        if min(column, default=EXEMPT_SCORE) < EXEMPT_SCORE
    }
    table = ScoreTable(list(scored_columns.values()), always_stopped)
    return _Dataset(list(scored_columns), table, currently_stopped, is_good_by_row)


def _fit_dataset(
    dataset: _Dataset, current: dict[str, float], target: CalibrationTarget, notes: list[str]
) -> CalibrationResult:
    table = dataset.table
    if not table.columns:
        raise InputError(
            f"no event has a score for {' or '.join(current)}: the metrics are switched off, "
            "the events lack their input, or industry profiles override the thresholds"
        )
    if unfitted_names := [name for name in current if name not in dataset.threshold_names]:
        notes.append(f"Unchanged, because it applied to no event: {', '.join(unfitted_names)}.")
    if target.labels:
        return _fit_to_labels(dataset, current, target, notes)
    return _fit_to_block_rate(dataset, current, target.block_rate or 0.0, notes)


def _fit_to_block_rate(
    dataset: _Dataset, current: dict[str, float], target: float, notes: list[str]
) -> CalibrationResult:
    table = dataset.table
    result = _build_result(dataset, current, fitting.fit_block_rate(table, target), notes)
    tolerance = max(0.5 / len(table), _RELATIVE_TOLERANCE * target) + 1e-12
    result.is_target_reached = abs(result.block_rate - target) <= tolerance
    if not result.is_target_reached:
        notes.append(
            f"A block rate of {format_percentage(target)} cannot be reached, the nearest is "
            f"{format_percentage(result.block_rate)}: {_explain_unreachable_rate(table, target)}."
        )
    return result


def _fit_to_labels(
    dataset: _Dataset, current: dict[str, float], target: CalibrationTarget, notes: list[str]
) -> CalibrationResult:
    rows, is_good = list(dataset.is_good_by_row), list(dataset.is_good_by_row.values())
    good_count, bad_count = is_good.count(True), is_good.count(False)
    if min(good_count, bad_count) < 2:
        matches = f"the labels match {good_count} good and {bad_count} bad events"
        raise InputError(" ".join([f"{matches}; at least two of each are required.", *notes]))
    if min(good_count, bad_count) < _MIN_RELIABLE_LABEL_COUNT:
        notes.append(
            f"With fewer than {_MIN_RELIABLE_LABEL_COUNT} good or bad labels, "
            "the estimates are imprecise."
        )
    table, max_rate = dataset.table.select_rows(rows), target.max_false_positive_rate
    if max_rate is None:
        values, is_optimal = fitting.fit_labels(table, is_good), None
        held_out_counts = fitting.cross_validate(table, is_good)
    else:
        current_values = [round(current[name] * MAX_SCORE, 2) for name in dataset.threshold_names]
        fit = partial(_fit_within_rate, max_rate, current_values)
        values, is_optimal = fit(table, is_good)
        held_out_counts = fitting.cross_validate(
            table, is_good, lambda fold, labels: fit(fold, labels).thresholds
        )
    # If an unlabelled event scores exactly the threshold, rounding would decide its outcome.
    values = [
        fitting.round_threshold(column, value) if value in column else value
        for column, value in zip(dataset.table.columns, values, strict=True)
    ]
    currently_stopped = [dataset.currently_stopped[row] for row in rows]
    fitted_counts = fitting.count_confusion(table.apply_thresholds(values), is_good)
    result = replace(
        _build_result(dataset, current, values, notes),
        held_out_counts=held_out_counts,
        fitted_counts=fitted_counts,
        current_counts=fitting.count_confusion(currently_stopped, is_good),
        label_columns=target.labels.columns_by_path if target.labels else {},
        max_false_positive_rate=max_rate,
        is_optimal=is_optimal,
    )
    if max_rate is not None:
        result.is_target_reached = fitted_counts.good_blocked / good_count <= max_rate
        notes += _list_rate_notes(max_rate, fitted_counts, held_out_counts)
    if is_optimal is False:
        notes.append(
            "The search reached its work limit, so other thresholds may stop more bad answers "
            "within the rate."
        )
    return result


def _fit_within_rate(
    max_rate: float, current: Sequence[float], table: ScoreTable, is_good: Sequence[bool]
) -> ConstrainedFit:
    fit = fit_false_positive_rate(table, is_good, max_rate)
    return fit._replace(thresholds=restore_thresholds(table, is_good, fit.thresholds, current))


def _list_rate_notes(
    max_rate: float, fitted: ConfusionCounts, held_out: ConfusionCounts
) -> Iterator[str]:
    limit = format_percentage(max_rate)
    if fitted.good_blocked / fitted.good > max_rate:
        yield (
            f"A false positive rate of {limit} cannot be reached: other rules and industry "
            f"profiles alone stop {format_ratio(*fitted.false_positives)} of the good answers. "
            "These thresholds add none to them. replay --labels shows which checks stop them."
        )
    elif held_out.good_blocked / held_out.good > max_rate:
        yield (
            f"On rows that they were not fitted to, the thresholds stopped "
            f"{format_percentage(*held_out.false_positives)} of the good answers, which is above "
            f"{limit}. To stay within it on new traffic, ask for a lower rate or add labels."
        )


def _build_result(
    dataset: _Dataset, current: dict[str, float], values: Sequence[float], notes: list[str]
) -> CalibrationResult:
    fractions = (round(value / MAX_SCORE, 6) for value in values)
    event_count = len(dataset.table)
    return CalibrationResult(
        current_thresholds=current,
        thresholds=current | dict(zip(dataset.threshold_names, fractions, strict=True)),
        event_count=event_count,
        block_rate=sum(dataset.table.apply_thresholds(values)) / event_count,
        current_block_rate=sum(dataset.currently_stopped) / event_count,
        notes=notes,
    )


def _explain_unreachable_rate(table: ScoreTable, block_rate: float) -> str:
    min_rate = sum(table.always_stopped) / len(table)
    max_rate = sum(table.apply_thresholds([MAX_SCORE] * len(table.columns))) / len(table)
    if min_rate > block_rate:
        percentage = format_percentage(min_rate)
        return f"other rules and industry profiles stop {percentage} whatever the thresholds"
    if max_rate < block_rate:
        return "the other events have the maximum score, or no score"
    return "there are too few events, or too many have the same score"
