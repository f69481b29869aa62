"""The compiled policies of a `PolicySource`, and offline scoring of events under them."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from hashlib import sha256
from itertools import batched

from scoregate_schemas import PolicyRecord, PolicyStamp
from scoregate_schemas.codec import Body
from scoregate_schemas.decision import UNKNOWN_POLICY
from scoregate_schemas.event import Event, InvalidEventError, read_events
from scoregate_scorer.decision_builder import DecisionBuilder, ScoringError
from scoregate_scorer.engine.result import Result
from scoregate_scorer.lint.load import PolicyError
from scoregate_scorer.policy.model import Policy, Rules
from scoregate_scorer.policy_source import PolicyFile, PolicySource, list_name_conflicts
from scoregate_scorer.scorer import Scorer

type EventInput = tuple[bytes, Body | None]  # an event's bytes, and its position in Kafka
type OfflineDecision = Body | InvalidEventError | None  # None for a skipped event

_MAX_BATCH_EVENTS = 32


class UnknownPolicyBuilder(DecisionBuilder):
    """Blocks every event. The decision has the requested name, with no version or fingerprint."""

    def __init__(self, replay_id: str | None = None) -> None:
        super().__init__(Scorer(Policy(rules=Rules())), replay_id)

    def score_event(
        self, event: Event, deadline: float | None = None, may_block: bool = True
    ) -> Result:
        return self.scorer.build_unscored_result("block", UNKNOWN_POLICY)

    async def abuild_decision(
        self, raw: bytes, event: Event, source: Body | None = None, deadline: float | None = None
    ) -> Body:
        return self.build_decision(raw, event, source)

    def convert_result(self, raw: bytes, event: Event, result: Result, source: Body | None) -> Body:
        decision = super().convert_result(raw, event, result, source)
        decision["policy"] = {"name": event.policy or "", "version": "", "fingerprint": ""}
        return decision


class PolicySet:
    """Decides each event under the policy that it selects, as a worker does."""

    def __init__(
        self,
        source: PolicySource,
        scorers: Mapping[str, Scorer],
        replay_id: str | None = None,
        *,
        lowest_metrics: bool = False,
    ) -> None:
        """`scorers` is the result of `compile_policy_files`."""
        self.source = source
        self._builders = source.build_routes(
            {
                name: DecisionBuilder(scorer, replay_id, lowest_metrics=lowest_metrics)
                for name, scorer in scorers.items()
            }
        )
        self._unknown_builder = (
            None if source.skips_other_events else UnknownPolicyBuilder(replay_id)
        )
        self.scorers = {b.scorer.policy.pack.name: b.scorer for b in self._builders.values()}
        self.has_remote_calls = any(scorer.has_remote_calls for scorer in self.scorers.values())

    @property
    def stamp(self) -> PolicyStamp:
        return build_source_stamp(self.source, {n: s.policy for n, s in self.scorers.items()})

    def build_records(self) -> dict[str, PolicyRecord]:
        """Return the records for the policies topic, by fingerprint."""
        return {s.policy.fingerprint: s.policy.build_record() for s in self.scorers.values()}

    def share_tenants(self, other: PolicySet) -> None:
        """Two candidate files that are compared score the same events, whatever their names."""
        if self.source.is_directory or other.source.is_directory:
            return
        names = self._builders.keys() | other._builders.keys()
        for policies in (self, other):
            [builder] = set(policies._builders.values())
            policies._builders = dict.fromkeys(names, builder)

    def select_builder(self, event: Event) -> DecisionBuilder | None:
        """Return None for an event that is skipped."""
        return self._builders.get(event.policy, self._unknown_builder)

    def build_decisions(self, inputs: Sequence[EventInput]) -> Iterator[OfflineDecision]:
        """The events' remote calls run concurrently."""
        for batch in split_batches(inputs, self.has_remote_calls):
            yield from self.decide_parsed_events(batch, read_events(raw for raw, _ in batch))

    def decide_parsed_events(
        self, inputs: Sequence[EventInput], events: Sequence[Event | InvalidEventError | None]
    ) -> list[OfflineDecision]:
        """Like `build_decisions` for one batch. `events` has the parsed `inputs`, or None."""
        decisions: list[OfflineDecision] = [None if isinstance(e, Event) else e for e in events]
        jobs = [
            (index, builder, event)
            for index, event in enumerate(events)
            if isinstance(event, Event) and (builder := self.select_builder(event))
        ]
        if self.has_remote_calls:
            from scoregate_scorer.remote.background import run_coroutine  # imports asyncio

            run_coroutine(_decide_concurrently(jobs, inputs, decisions))
        else:
            _decide_in_stages(jobs, inputs, decisions)
        return decisions


def compile_policy_files(
    source: PolicySource, files: Iterable[PolicyFile], compile_file: Callable[[bytes, str], Scorer]
) -> dict[str, Scorer]:
    """Return the scorers by `pack.name`. Raises `PolicyError` with the errors of all files."""
    scorers, errors, names_by_path = {}, [], {}
    for file in files:
        try:
            scorer = compile_file(*file)
        except PolicyError as error:
            errors.append(str(error))
        else:
            scorers[scorer.policy.pack.name] = scorer
            names_by_path[file.path] = scorer.policy.pack.name
    if errors := errors + list_name_conflicts(names_by_path):
        raise PolicyError("\n".join(errors))
    source.validate_names(scorers)
    return scorers


def build_source_stamp(source: PolicySource, policies: Mapping[str, Policy]) -> PolicyStamp:
    """A directory's fingerprint covers its policies and the choice of the default."""
    if not source.is_directory or source.tenant is not None:
        [policy, *_] = source.build_routes(policies).values()
        pack = policy.pack
        return PolicyStamp(name=pack.name, version=pack.version, fingerprint=policy.fingerprint)
    parts = [*sorted(policy.fingerprint for policy in policies.values()), repr(source.default_name)]
    return PolicyStamp(
        name="directory",
        version=f"of {len(policies)} {'policy' if len(policies) == 1 else 'policies'}",
        fingerprint=sha256(" ".join(parts).encode()).hexdigest()[:16],
    )


def split_batches[T](events: Sequence[T], has_remote_calls: bool) -> Iterable[Sequence[T]]:
    """Each stage runs for a whole batch before the next, which keeps it in the CPU's caches.

    Remote calls overlap only within a batch, so those events are not split.
    """
    return [events] if has_remote_calls else batched(events, _MAX_BATCH_EVENTS, strict=False)


type _Jobs = Sequence[tuple[int, DecisionBuilder, Event]]  # each with its index in the batch


def _decide_in_stages(
    jobs: _Jobs, inputs: Sequence[EventInput], decisions: list[OfflineDecision]
) -> None:
    for _, builder, event in jobs:
        builder.preload_event(event)
    results = []
    for index, builder, event in jobs:
        try:
            results.append((index, builder, event, builder.score_event(event)))
        except ScoringError as error:
            decisions[index] = error
    for index, builder, event, result in results:
        raw, source = inputs[index]
        decisions[index] = builder.convert_result(raw, event, result, source)


async def _decide_concurrently(
    jobs: _Jobs, inputs: Sequence[EventInput], decisions: list[OfflineDecision]
) -> None:
    import asyncio

    async def decide_event(index: int, builder: DecisionBuilder, event: Event) -> None:
        raw, source = inputs[index]
        try:
            decisions[index] = await builder.abuild_decision(raw, event, source)
        except ScoringError as error:
            decisions[index] = error

    await asyncio.gather(*(decide_event(*job) for job in jobs))
