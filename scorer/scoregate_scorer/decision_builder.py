"""Turns events into decisions, for everything that reads events: workers, replay and `score`."""

from scoregate_schemas.codec import Body, get_utc_now
from scoregate_schemas.decision import MAX_ID_CHARS, Decision, compute_decision_id
from scoregate_schemas.event import Event, InvalidEventError
from scoregate_scorer.engine.pipeline import MAX_LABEL_CHARS
from scoregate_scorer.engine.result import Result
from scoregate_scorer.errors import WouldBlockError
from scoregate_scorer.scorer import Scorer

SCORER_VERSION = "0.2.0"
_REMEDY_FIELDS = ("action", "masks", "retry_number", "retry_of")  # rare, so omitted if null


class ScoringError(InvalidEventError):
    """The scorer raised `__cause__`. Log its frames only, as its message may quote the answer."""

    def __init__(self, event: Event, cause: Exception) -> None:
        super().__init__(f"could not be scored: {type(cause).__name__}", event)


class DecisionBuilder:
    """Builds the fields of a `Decision` as a dict, which is much cheaper than the model.

    In every method, `raw` is the event's bytes and `source` its position in Kafka. `deadline` is
    a Unix time. See `evaluate_exchange` for `lowest_metrics`.
    """

    def __init__(
        self, scorer: Scorer, replay_id: str | None = None, *, lowest_metrics: bool = False
    ) -> None:
        self.scorer = scorer
        self._replay_id = replay_id
        self._lowest_metrics = lowest_metrics
        record = scorer.policy.build_record()
        self._constant_fields = Decision.build_fields(
            policy=record.model_dump(include={"name", "version", "fingerprint"}),
            scorer_version=SCORER_VERSION,
            replay_id=replay_id,
        )
        for name in _REMEDY_FIELDS:
            del self._constant_fields[name]

    def build_decision(self, raw: bytes, event: Event, source: Body | None = None) -> Body:
        """Raises `ScoringError`."""
        return self.convert_result(raw, event, self.score_event(event), source)

    def preload_event(self, event: Event) -> None:
        """An optional stage before `score_event`, which raises any exception of it again."""
        try:
            self.scorer.preload_exchange(event.exchange)
        except Exception:
            return

    def score_event(
        self, event: Event, deadline: float | None = None, may_block: bool = True
    ) -> Result:
        """Raises `ScoringError`, or `WouldBlockError` if it must wait and `may_block` is false."""
        try:
            return self.scorer.score_exchange(
                event.exchange,
                deadline=deadline,
                key=event.event_id,
                may_block=may_block,
                lowest_metrics=self._lowest_metrics,
            )
        except WouldBlockError:
            raise
        except Exception as error:
            raise ScoringError(event, error) from error

    async def abuild_decision(
        self, raw: bytes, event: Event, source: Body | None = None, deadline: float | None = None
    ) -> Body:
        """Raises `ScoringError`."""
        try:
            result = await self.scorer.ascore_exchange(
                event.exchange,
                deadline=deadline,
                key=event.event_id,
                lowest_metrics=self._lowest_metrics,
            )
        except Exception as error:
            raise ScoringError(event, error) from error
        return self.convert_result(raw, event, result, source)

    def build_block_decision(
        self, raw: bytes, event: Event, reason_code: str, source: Body | None = None
    ) -> Body:
        """Block `event` without scoring it."""
        result = self.scorer.build_unscored_result("block", reason_code)
        return self.convert_result(raw, event, result, source)

    def convert_result(self, raw: bytes, event: Event, result: Result, source: Body | None) -> Body:
        exchange = event.exchange
        model, industry = exchange.model, exchange.industry
        response_id, response_model = exchange.response_id, exchange.response_model
        decision = self._constant_fields.copy()
        decision["decision_id"] = compute_decision_id(raw, self._replay_id)
        decision["event_id"] = event.event_id
        decision["outcome"] = result.outcome
        decision["verdict"] = result.verdict
        decision["reason_code"] = result.reason_code
        decision["fallback_message"] = result.fallback_message
        if result.action:
            decision["action"] = result.action
        if result.masks:
            decision["masks"] = [mask.model_dump() for mask in result.masks]
        if event.retry_number is not None:
            decision["retry_number"] = event.retry_number
        if event.retry_of is not None:
            decision["retry_of"] = event.retry_of
        decision["created_at"] = event.created_at
        decision["decided_at"] = get_utc_now()
        decision["observed"] = event.observed
        decision["released_chars"] = event.released_chars
        decision["degraded"] = result.degraded
        decision["model"] = model and model[:MAX_LABEL_CHARS]
        decision["response_id"] = response_id and response_id[:MAX_ID_CHARS]
        decision["response_model"] = response_model and response_model[:MAX_LABEL_CHARS]
        decision["industry"] = industry and industry[:MAX_LABEL_CHARS]
        decision["metadata"] = event.effective_metadata
        decision["source"] = source
        decision["details"] = result.details
        return decision
