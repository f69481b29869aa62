"""Splits texts for an embedding model, and reads the vectors that it returns. Pure."""

import math
from collections.abc import Iterator

from scoregate_schemas.codec import Body
from scoregate_schemas.providers.openai_chat.grading import read_embeddings
from scoregate_scorer.remote.errors import InvalidResponseError

type Vector = list[float]

# OpenAI's models accept 8,192 tokens for each input, and a token has at least one byte.
MAX_CHUNK_BYTES = 8000
# With 4,096 dimensions, a response for this many inputs stays below the client's size limit.
MAX_CHUNKS_PER_REQUEST = 12


def split_into_chunks(text: str) -> Iterator[str]:
    """Yield the non-blank pieces of `text`, cut at a space where there is one near the limit."""
    start = 0
    while start < len(text):
        encoded = text[start : start + MAX_CHUNK_BYTES].encode()
        chunk = encoded[:MAX_CHUNK_BYTES].decode(errors="ignore")  # drops a partial character
        if start + len(chunk) < len(text) and (space := chunk.rfind(" ")) > len(chunk) // 2:
            chunk = chunk[: space + 1]
        start += len(chunk)
        if not chunk.isspace():
            yield chunk


def read_vectors(response: Body, count: int) -> list[Vector]:
    """Return `count` unit vectors, in the order of the inputs."""
    try:
        vectors = [normalize_vector(vector) for vector in read_embeddings(response)]
    except TypeError, ValueError:
        vectors = []
    if len(vectors) != count:
        raise InvalidResponseError("sent no usable vectors")
    return vectors


def add_weighted_vector(total: Vector, vector: Vector, weight: float) -> Vector:
    """`total` may be empty. Raises `ValueError` if the sizes differ."""
    return [a + weight * b for a, b in zip(total or [0.0] * len(vector), vector, strict=True)]


def normalize_vector(vector: Vector) -> Vector:
    length = math.hypot(*vector)
    if not 0 < length < math.inf:
        raise ValueError(f"a vector's length must be positive and finite, got {length}")
    return [value / length for value in vector]
