"""Counts the events that could not be scored for a threshold, such as those with no context."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

from scoregate_processor.replay.thresholds import Threshold, ThresholdSet, find_definition
from scoregate_schemas.codec import Body


class CoverageKey(NamedTuple):
    """Events with the same key were scored for the same rules."""

    fingerprint: str
    profile: str | None
    unscored_indices: frozenset[int]  # indices into the list of thresholds


class Rule(NamedTuple):
    """A threshold as the policy sets it, either by default or in one industry profile."""

    threshold: Threshold
    profile: str | None
    policy_name: str | None  # set only in the replay of a directory

    @property
    def name(self) -> str:
        prefix = "" if self.profile is None else f"industry_profiles.{self.profile}."
        suffix = "" if self.policy_name is None else f" of {self.policy_name}"
        return prefix + self.threshold.name + suffix


class Coverage:
    def __init__(
        self,
        threshold_sets: Mapping[str, ThresholdSet],
        event_counts: Mapping[CoverageKey, int],
        is_directory: bool,
    ) -> None:
        """`threshold_sets` is by fingerprint. A directory's policies without events are omitted."""
        self.unscored_count = 0  # events that lack the score for some metric threshold
        self._scored_counts = Counter[Rule]()
        self._unscored_counts = Counter[Rule]()
        self.unused_policy_names: list[str] = []
        keys_by_fingerprint = defaultdict[str, list[CoverageKey]](list)
        for key in event_counts:
            keys_by_fingerprint[key.fingerprint].append(key)
        for fingerprint, threshold_set in threshold_sets.items():
            keys, thresholds = keys_by_fingerprint[fingerprint], threshold_set.thresholds
            name = threshold_set.policy_name if is_directory else None
            if name is not None and not keys:
                self.unused_policy_names.append(name)
                continue
            self._scored_counts.update(dict.fromkeys(_list_rules(thresholds, name), 0))
            for key in keys:
                self._add_events(thresholds, name, key, event_counts[key])

    @property
    def unscored_counts_by_threshold(self) -> dict[str, int]:
        return {
            rule.name: self._unscored_counts[rule]
            for rule in self._scored_counts
            if rule.threshold.kind == "metric" and self._unscored_counts[rule]
        }

    @property
    def untested_rules(self) -> list[Rule]:
        """The rules for which no event was scored."""
        return [rule for rule, count in self._scored_counts.items() if not count]

    def list_gate_failures(
        self, get_documents: Callable[[str | None], tuple[Body, Sequence[Body]]]
    ) -> list[Rule]:
        """List the untested rules that fail `--fail-on-change`.

        Traffic need not exercise every assertion or contain every industry, so such a rule is
        exempt if a baseline policy has the same definition. `get_documents` returns the new and
        the old documents for a rule's `policy_name`.
        """
        failures = []
        for rule in self.untested_rules:
            threshold, profile, policy_name = rule
            new_document, old_documents = get_documents(policy_name)
            is_absent_profile = profile is not None and not self._unscored_counts[rule]
            is_exempt = (threshold.kind == "assertion" or is_absent_profile) and (
                find_definition(new_document, threshold, profile)
                in [find_definition(document, threshold, profile) for document in old_documents]
            )
            if threshold.is_gating and not is_exempt:
                failures.append(rule)
        return failures

    def _add_events(
        self, thresholds: Sequence[Threshold], policy_name: str | None, key: CoverageKey, count: int
    ) -> None:
        is_unscored = False
        for index, threshold in enumerate(thresholds):
            is_overridden = key.profile in threshold.overriding_profiles
            rule = Rule(threshold, key.profile if is_overridden else None, policy_name)
            if rule not in self._scored_counts:
                continue
            if index in key.unscored_indices:
                self._unscored_counts[rule] += count
                is_unscored |= threshold.kind == "metric"
            else:
                self._scored_counts[rule] += count
        self.unscored_count += count if is_unscored else 0


def _list_rules(thresholds: Sequence[Threshold], policy_name: str | None) -> Iterator[Rule]:
    for threshold in thresholds:
        if threshold.kind == "assertion" or threshold.value is not None:
            yield Rule(threshold, None, policy_name)
        for profile in sorted(threshold.overriding_profiles):
            yield Rule(threshold, profile, policy_name)
