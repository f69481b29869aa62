"""The remote operations that checks use, bound to one event's deadline."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import batched
from math import sumprod
from typing import TYPE_CHECKING

from scoregate_schemas.codec import Body
from scoregate_schemas.providers.openai_chat.grading import (
    build_embeddings_request,
    build_prompt_request,
)
from scoregate_scorer.errors import RemoteError
from scoregate_scorer.remote import embeddings
from scoregate_scorer.remote.embeddings import Vector
from scoregate_scorer.remote.errors import InvalidResponseError
from scoregate_scorer.remote.prompt import Prompt
from scoregate_scorer.remote.response_parsing import read_verdict
from scoregate_scorer.remote.settings import Endpoint, Grader, Judge
from scoregate_scorer.thresholds import cap_failed_score
from scoregate_scorer.work_limit import CumulativeWorkLimit

if TYPE_CHECKING:  # aiohttp is slow to import, and local policies never need it
    from scoregate_scorer.remote.http import HttpClient


@dataclass(frozen=True, slots=True)
class RemoteClient:
    """Every method raises `RemoteError` if its call fails or the response cannot be read."""

    http: HttpClient
    grader: Grader | None
    reference_vectors: dict[str, Vector]  # a cache, keyed by the policy's reference texts
    deadline: float | None  # a Unix time
    work_limit: CumulativeWorkLimit  # for building prompts and parsing responses
    threshold: float = 1.0  # of the assertion or judge that makes the call

    async def post_json[T](self, endpoint: Endpoint, body: Body, parse: Callable[[Body], T]) -> T:
        """`parse` may raise `InvalidResponseError`."""
        try:
            response = await self.http.post_json(endpoint, body, self.deadline)
            with self.work_limit.count_work():
                return parse(response)
        except InvalidResponseError as error:
            raise RemoteError(f"the {endpoint.role} {error}") from None

    async def grade_prompt(self, prompt: Prompt, model: Grader | Judge) -> tuple[float, Body]:
        """Return the score and its details. A stated failure never reaches `threshold`."""
        with self.work_limit.count_work():
            body = build_prompt_request(model.model, prompt.render_text())
        parse = partial(read_verdict, sections=prompt.sections.values())
        verdict = await self.post_json(model.chat_endpoint, body | model.parameters, parse)
        score = verdict.score
        if verdict.is_stated_failure:
            score = cap_failed_score(score, self.threshold)
        return score, {"rationale": verdict.reason if model.rationale_capture else None}

    async def compute_similarity(self, text: str, reference: str, grader: Grader) -> float:
        """Return the cosine of the two embeddings. `reference` is embedded only once."""
        try:
            if reference_vector := self.reference_vectors.get(reference):
                [text_vector] = await self._embed_texts([text], grader)
            else:
                text_vector, reference_vector = await self._embed_texts([text, reference], grader)
                self.reference_vectors[reference] = reference_vector
            return sumprod(text_vector, reference_vector)
        except ValueError:
            self.reference_vectors.pop(reference, None)  # the model behind the name has changed
            raise RemoteError("the embedding model sent vectors of different sizes") from None

    async def _embed_texts(self, texts: Sequence[str], grader: Grader) -> list[Vector]:
        """A long text's vector is the mean of its chunks' vectors, weighted by their lengths."""
        chunks = [
            (index, chunk)
            for index, text in enumerate(texts)
            for chunk in embeddings.split_into_chunks(text)
        ]
        totals: list[Vector] = [[] for _ in texts]
        for batch in batched(chunks, embeddings.MAX_CHUNKS_PER_REQUEST, strict=False):
            body = build_embeddings_request(grader.embedding_model, [chunk for _, chunk in batch])
            parse = partial(embeddings.read_vectors, count=len(batch))
            vectors = await self.post_json(grader.embeddings_endpoint, body, parse)
            for (index, chunk), vector in zip(batch, vectors, strict=True):
                totals[index] = embeddings.add_weighted_vector(totals[index], vector, len(chunk))
        return [embeddings.normalize_vector(total) for total in totals]
