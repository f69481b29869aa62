"""The policy's `grader` and `judge` blocks."""

import os
from typing import Annotated, NamedTuple, Self
from urllib.parse import urlsplit

from pydantic import Field, field_validator, model_validator

from scoregate_schemas.providers.openai_chat.grading import RESERVED_REQUEST_KEYS
from scoregate_scorer.config_model import ConfigModel, Fraction, Json, Url
from scoregate_scorer.remote.prompt import Template

TimeoutMs = Annotated[int, Field(gt=0, le=3_600_000)]

_CHAT_PATH = "/chat/completions"


class Endpoint(NamedTuple):
    """Each has its own concurrency limit, so a hung judge cannot starve a grader at its URL."""

    role: str  # its name in error messages, which never show the URL
    url: str
    secret_variable: str | None  # the environment variable that holds the bearer token
    timeout_ms: int

    @property
    def api_key(self) -> str:
        """Empty if unset. A secret that was read from a file often ends in a line break."""
        return os.environ.get(self.secret_variable, "").strip() if self.secret_variable else ""


class SecretRef(ConfigModel):
    env: str = Field(description="The name of the environment variable that holds the key.")

    @field_validator("env")
    @classmethod
    def _validate_variable_name(cls, name: str) -> str:
        if not name.isidentifier():
            raise ValueError("must be the name of an environment variable, not the key itself")
        return name


class CallOptions(ConfigModel):
    """The options of every section that names a URL."""

    secret_key_ref: SecretRef | None = Field(None, description="Sent as a bearer token.")
    timeout_ms: TimeoutMs = Field(5000, description="For the call with all its retries.")
    rationale_capture: bool = Field(
        False, description="Keep the response's reason in the decision. It may quote the answer."
    )

    @model_validator(mode="after")
    def _validate_single_credential(self) -> Self:
        urls = (vars(self).get(name) for name in ("url", "endpoint", "embedding_endpoint"))
        if self.secret_key_ref and any(url and "@" in urlsplit(url).netloc for url in urls):
            raise ValueError("give secret_key_ref or a login in the URL, not both")
        return self

    def build_endpoint(self, role: str, url: str) -> Endpoint:
        variable = self.secret_key_ref.env if self.secret_key_ref else None
        return Endpoint(role, url, variable, self.timeout_ms)


class ChatModel(CallOptions):
    endpoint: Url = Field(description="A full OpenAI-style chat completions URL.")
    model: str = Field(min_length=1)
    parameters: dict[str, Json] = Field(
        {}, description="More fields for each request, such as `temperature`."
    )

    @model_validator(mode="after")
    def _validate_parameters(self) -> Self:
        if reserved_keys := self.parameters.keys() & RESERVED_REQUEST_KEYS:
            raise ValueError(f"parameters cannot set {min(reserved_keys)}")
        return self


class Grader(ChatModel):
    """The model that scores the graded assertion types."""

    embedding_model: str | None = Field(None, min_length=1, description="For `similar`.")
    embedding_endpoint: Url | None = Field(
        None, description="By default `endpoint`, with /embeddings for /chat/completions."
    )

    @model_validator(mode="after")
    def _validate_embedding_endpoint(self) -> Self:
        if (
            self.embedding_model
            and not self.embedding_endpoint
            and not self._derive_embeddings_url()
        ):
            raise ValueError(f"endpoint does not end in {_CHAT_PATH}, so give embedding_endpoint")
        return self

    @property
    def chat_endpoint(self) -> Endpoint:
        return self.build_endpoint("grader", self.endpoint)

    @property
    def embeddings_endpoint(self) -> Endpoint:
        return self.build_endpoint(
            "embedding model", self.embedding_endpoint or self._derive_embeddings_url()
        )

    def _derive_embeddings_url(self) -> str:
        parts = urlsplit(self.endpoint)
        base, separator, suffix = parts.path.rstrip("/").rpartition(_CHAT_PATH)
        return (
            parts._replace(path=f"{base}/embeddings").geturl() if separator and not suffix else ""
        )


class Judge(ChatModel):
    """A model whose opinion goes into the details and never changes the outcome."""

    enabled: bool = True
    threshold: Fraction = Field(0.7, description="From this score the verdict is `pass`.")
    warn_threshold: Fraction = Field(0.5, description="From this score it is `warn`, not `fail`.")
    sampling_rate: Fraction = Field(1.0, description="The share of events that it sees.")
    rubric: str = Field(
        "The answer is correct, relevant to the question, clear, and supported by the context "
        "if there is any.",
        min_length=1,
    )
    prompt_template: Template | None = None
    scorer_name: str | None = None
    scorer_version: str | None = None

    @property
    def chat_endpoint(self) -> Endpoint:
        return self.build_endpoint("judge", self.endpoint)
