"""Webhooks"""

from functools import partial

from scoregate_schemas.codec import Body
from scoregate_scorer.answer import Answer
from scoregate_scorer.assertions.base import (
    AssertionSettings,
    Example,
    RemoteCheck,
    Score,
    combine_pass_and_score,
)
from scoregate_scorer.config_model import Url
from scoregate_scorer.remote.client import RemoteClient
from scoregate_scorer.remote.errors import InvalidResponseError
from scoregate_scorer.remote.response_parsing import (
    extract_reason,
    parse_fraction,
)
from scoregate_scorer.remote.settings import CallOptions, Endpoint


class Webhook(RemoteCheck, CallOptions):
    """Posts `{"output", "context": {"prompt", "vars"}}` to `url`, which responds with `{"pass"}`.

    The response may also contain `score` and `reason`. `"pass": false` always fails. With
    `"pass": true` and a `threshold` below 1, `score` must also reach the threshold.
    """

    type_names = ("webhook",)
    flat_option = "url"
    example = Example({"url": "http://localhost:8000/check"}, "It is in Leeds.", "We lost it.")

    url: Url

    @property
    def endpoint(self) -> Endpoint:
        return self.build_endpoint("webhook", self.url)

    async def fetch_score(
        self, answer: Answer, remote: RemoteClient, settings: AssertionSettings
    ) -> Score:
        parse_response = partial(self._parse_response, settings.threshold)
        return await remote.post_json(self.endpoint, _build_body(answer), parse_response)

    def _parse_response(self, threshold: float, response: Body) -> Score:
        is_passed, reported_score = response.get("pass"), response.get("score")
        if not isinstance(is_passed, bool):
            raise InvalidResponseError('sent no "pass" that is true or false')
        score = None if reported_score is None else parse_fraction(reported_score)
        rationale = extract_reason(response) if self.rationale_capture else None
        details = {"pass": is_passed, "reported_score": reported_score, "rationale": rationale}
        return combine_pass_and_score(is_passed, score, threshold), details


def _build_body(answer: Answer) -> Body:
    """The request itself is never sent, because its tools may contain credentials."""
    variables = {
        "query": answer.question,
        "context": [document.text for document in answer.documents],
        "industry": answer.exchange.industry,
        "metadata": answer.exchange.get_extension_field("metadata"),
    }
    return {"output": answer.raw, "context": {"prompt": answer.question, "vars": variables}}


CHECKS = (Webhook,)
