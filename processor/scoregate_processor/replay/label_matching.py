"""Finds the event that each label refers to, by its event id or the provider's response id."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from scoregate_processor.labels.reader import Label, Labels, normalize_event_id
from scoregate_processor.replay.decision_summary import DecisionSummary, decode_summary
from scoregate_processor.replay.result_rows import IdentifiedEvent, SummaryPair
from scoregate_processor.replay.result_store import ResultStore
from scoregate_processor.report.text import format_ids, format_quantity


class LabelledAnswer(NamedTuple):
    row_id: int
    label: Label
    summaries: SummaryPair

    @property
    def new_decision(self) -> DecisionSummary | None:
        """None if a remote call failed."""
        return decode_summary(self.summaries.new) if self.summaries.new else None

    @property
    def is_baseline_correct(self) -> bool | None:
        """None if there is no baseline."""
        old = self.summaries.old
        return None if old is None else decode_summary(old).is_stopped != self.label.is_good

    @property
    def is_candidate_correct(self) -> bool | None:
        """None if the candidate did not score the answer."""
        new = self.new_decision
        return new.is_stopped != self.label.is_good if new and new.is_scored else None


@dataclass
class LabelMatches:
    """Each label counts at most one answer, and each answer counts once."""

    labels: Labels
    answers: dict[int, LabelledAnswer] = field(default_factory=dict)  # by `row_id`
    # The remaining fields list ids as `labels` has them.
    unmatched_ids: list[str] = field(default_factory=list)
    other_tenant_ids: list[str] = field(default_factory=list)
    filtered_ids: list[str] = field(default_factory=list)  # see `EventFilter`
    copied_ids: list[str] = field(default_factory=list)  # of several events with equal results
    shared_event_ids: list[str] = field(default_factory=list)
    shared_response_ids: list[str] = field(default_factory=list)
    conflicting_ids: list[str] = field(default_factory=list)

    @property
    def ambiguous_count(self) -> int:
        return len(self.shared_event_ids + self.shared_response_ids + self.conflicting_ids)

    def list_notes(self) -> Iterator[str]:
        yield from self.labels.notes
        for ids, template in (
            (self.unmatched_ids, "No scored event for {labels}: {ids}."),
            (self.other_tenant_ids, "Left out: {labels} of other tenants' events."),
            (self.filtered_ids, "Left out: {labels} of events outside --metadata or --model."),
            (
                self.shared_response_ids,
                "Left out: {labels} whose response id is shared by several events with different "
                "results: {ids}. Label those events by their event_id.",
            ),
            (
                self.shared_event_ids,
                "Left out: {labels} whose event id is shared by several events with different "
                "results: {ids}.",
            ),
            (
                self.conflicting_ids,
                "Left out: {labels} that mark one event as both good and bad, by its event id and "
                "its response id: {ids}.",
            ),
            (
                self.copied_ids,
                "Counted once: {labels} whose event id or response id is shared by several events "
                "with the same results: {ids}.",
            ),
        ):
            if ids:
                yield template.format(
                    labels=format_quantity(len(ids), "label"),
                    ids=format_ids(sorted(ids), self.labels.format_id),
                )


def match_labels(labels: Labels, store: ResultStore) -> LabelMatches:
    """Call this after the store's join."""
    by_event_id = defaultdict[str, list[IdentifiedEvent]](list)
    by_response_id = defaultdict[str, list[IdentifiedEvent]](list)
    for event in store.read_identified_events():
        if (label_id := normalize_event_id(event.event_id)) in labels.by_event_id:
            by_event_id[label_id].append(event)
        if (label_id := normalize_event_id(event.response_id or "")) in labels.by_event_id:
            by_response_id[label_id].append(event)
    missing_ids = labels.by_event_id.keys() - by_event_id.keys() - by_response_id.keys()
    matches = _classify_missing_ids(labels, missing_ids, store)
    ids_by_row = defaultdict[int, list[str]](list)
    for label_id in by_response_id | by_event_id:
        events = _list_candidates(by_event_id[label_id], by_response_id[label_id], labels)
        if (selected := _select_event(events)) is None:
            is_event_id = len(by_event_id[label_id]) > 1
            (matches.shared_event_ids if is_event_id else matches.shared_response_ids).append(
                label_id
            )
            continue
        if len(events) > 1:
            matches.copied_ids.append(label_id)
        summaries = SummaryPair(selected.old_summary, selected.new_summary)
        label = labels.by_event_id[label_id]
        matches.answers[selected.row_id] = LabelledAnswer(selected.row_id, label, summaries)
        ids_by_row[selected.row_id].append(label_id)
    for row_id, ids in ids_by_row.items():
        if len({labels.by_event_id[label_id].is_good for label_id in ids}) > 1:
            matches.conflicting_ids += ids
            del matches.answers[row_id]
    return matches


def _classify_missing_ids(
    labels: Labels, missing_ids: set[str], store: ResultStore
) -> LabelMatches:
    """The label of a skipped event is not unmatched, so it does not count against a gate."""
    other_tenant_ids, filtered_ids = set[str](), set[str]()
    for identifier, is_filtered in store.read_all_ids() if missing_ids else ():
        if (label_id := normalize_event_id(identifier)) in missing_ids:
            (filtered_ids if is_filtered else other_tenant_ids).add(label_id)
    return LabelMatches(
        labels,
        unmatched_ids=sorted(missing_ids - other_tenant_ids - filtered_ids),
        other_tenant_ids=sorted(other_tenant_ids - filtered_ids),
        filtered_ids=sorted(filtered_ids),
    )


def _list_candidates(
    by_event_id: list[IdentifiedEvent], by_response_id: list[IdentifiedEvent], labels: Labels
) -> list[IdentifiedEvent]:
    """An event id takes precedence, unless it is only a copy of a shared response id.

    `import` gives such an id to the first of the events, but the label may be about any of them.
    """
    if not by_event_id:
        return by_response_id
    if by_event_id[0].event_id != by_event_id[0].response_id:
        return by_event_id
    return by_event_id + [
        event
        for event in by_response_id
        if normalize_event_id(event.event_id) not in labels.by_event_id
    ]


def _select_event(events: Sequence[IdentifiedEvent]) -> IdentifiedEvent | None:
    """Return one of several copies, preferably with a baseline, or None if the events differ."""
    if len(events) > 1 and (
        len({(event.new_summary, event.scores) for event in events}) > 1
        or len({event.old_summary for event in events} - {None}) > 1
    ):
        return None
    return min(events, key=lambda event: event.old_summary is None)
