"""Writes the files of `--changes`, `--mistakes` and `--report`."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from scoregate_processor.labels.reader import Label
from scoregate_processor.replay.comparison import get_cause_scores
from scoregate_processor.replay.label_result import LabelResult
from scoregate_processor.replay.replay_result import ReplayResult
from scoregate_processor.replay.result_rows import ChangedEvent
from scoregate_processor.replay.scoring_run import ScoringRun
from scoregate_processor.report.outcomes import Transition, get_causes
from scoregate_processor.storage.segments import encode_segment
from scoregate_schemas.codec import Body, encode_json
from scoregate_schemas.details_reader import (
    get_choice_index,
    get_thinking_chars,
    list_failed_claims,
)
from scoregate_schemas.errors import ScoregateError


def write_changes(path: Path, result: ReplayResult, run: ScoringRun) -> None:
    answers = result.labels.matches.answers if result.labels else {}
    with _open_output(path) as file:
        for change in run.store.read_changes():
            line = _build_line(change, get_causes(change.old, change.new), run)
            if answer := answers.get(change.row_id):
                line |= _encode_label(answer.label)
            file.write(encode_json(line) + b"\n")


def write_mistakes(path: Path, labels: LabelResult, run: ScoringRun) -> None:
    with _open_output(path) as file:
        for answer, is_new in labels.mistakes:
            event = run.store.read_event(answer.row_id)
            line = _build_line(event, event.stop_reasons, run) | _encode_label(answer.label)
            if answer.summaries.old is None:
                line |= {"transition": None, "old": None}
            file.write(encode_json(line | {"regression": is_new}) + b"\n")


async def write_report(
    path: Path, result: ReplayResult, run: ScoringRun, include_text: bool
) -> None:
    from scoregate_processor.replay.html_report import render_report  # Jinja is slow to import

    positions = [change.position for change in result.examples]
    positions += [event.position for _, event in result.labels.examples] if result.labels else []
    events = await run.source.fetch_events(positions) if include_text and positions else {}
    html = render_report(result, run.job.get_thresholds, run.store.read_scored_events(), events)
    with _open_output(path) as file:
        file.write(html.encode())


def _build_line(event: ChangedEvent, causes: Sequence[str], run: ScoringRun) -> Body:
    line: Body = {
        "event_id": event.event_id,
        "decision_id": event.decision_id,
        "source": run.source.format_position(event.position),
        "transition": str(Transition(event.old.outcome, event.new.outcome)),
        "checks": get_cause_scores(event, causes, run.job.get_thresholds(event.new.fingerprint)),
        "old": event.old.to_json(),
        "new": event.new.to_json(),
    }
    if run.job.new_policies.source.is_directory:
        line["policy"] = event.new.policy_name
    if keys := run.job.config.segment_keys:
        line["key"] = encode_segment(keys, event.segment)
    if claims := list_failed_claims(event.claim_details, event.stop_reasons):
        line |= {
            "choice_index": get_choice_index(event.claim_details),
            "thinking_chars": get_thinking_chars(event.claim_details),
            "failed_claims": claims,
        }
    return line


def _encode_label(label: Label) -> Body:
    return {
        "label": "good" if label.is_good else "bad",
        "label_source": f"line {label.line_number} of {label.path}",
    }


@contextmanager
def _open_output(path: Path) -> Iterator[BinaryIO]:
    try:
        with path.open("wb") as file:
            yield file
    except OSError as error:
        raise ScoregateError(f"cannot write {path}: {error.strerror}") from None
