"""A request and its response, in a form that is the same for every provider API."""

import json
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple, Protocol

from scoregate_schemas.codec import Body, replace_lone_surrogates
from scoregate_schemas.errors import ProviderError, UnreadableResponseError
from scoregate_schemas.extension import (
    Document,
    get_extension_field,
    has_documents,
    read_documents,
    read_industry,
)

__all__ = [
    "Choice",
    "Document",
    "EmbeddedContext",
    "Exchange",
    "ExchangeParser",
    "ExpectedContext",
    "Message",
    "ToolCall",
    "ToolName",
]

_STRAY_BACKSLASH = re.compile(r"\\(?![/bfnrt]|u[0-9a-fA-F]{4})")


class ToolName(NamedTuple):
    name: str
    namespace: str = ""


@dataclass(slots=True)
class ToolCall:
    name: str
    arguments: str
    kind: str = "function"  # or "custom", or a hosted tool such as "web_search"
    namespace: str = ""

    @property
    def qualified_name(self) -> ToolName:
        """The key of the called tool in `Exchange.tool_schemas`."""
        return ToolName(self.name, self.namespace)

    @property
    def unescaped_arguments(self) -> str:
        """`arguments` as the tool receives them. A custom tool's input is not JSON."""
        return self.arguments if self.kind == "custom" else unescape_json(self.arguments)


class Message(NamedTuple):
    """One message of the conversation. A tool result has the role `tool`."""

    role: str
    text: str
    tool_call: ToolCall | None = None  # the call that produced a tool result, if it is known


class EmbeddedContext(NamedTuple):
    """The context that a body holds in its API's own fields, as opposed to `verdictan`."""

    documents: Sequence[Document] = ()  # each has text, and counts whatever `context_roles` is
    has_unreadable_document: bool = False  # such as a PDF, or the results of a web search
    has_unreadable_tool_result: bool = False  # such as a screenshot
    verifiable_chars: int = 0  # of the response's answer, before its first unreadable context

    def merge(self, other: EmbeddedContext) -> EmbeddedContext:
        """`other` is the context of the response."""
        is_readable = not (self.has_unreadable_document or self.has_unreadable_tool_result)
        return EmbeddedContext(
            [*self.documents, *other.documents],
            self.has_unreadable_document or other.has_unreadable_document,
            self.has_unreadable_tool_result or other.has_unreadable_tool_result,
            other.verifiable_chars if is_readable else 0,
        )


NO_EMBEDDED_CONTEXT = EmbeddedContext()


class ExpectedContext(NamedTuple):
    """The readable context that a request's hosted tools can add to the response."""

    has_documents: bool = False
    has_tool_results: bool = False
    has_trailing_documents: bool = False  # a stream has them after the text that cites them


@dataclass(slots=True)
class Choice:
    """One alternative that the model generated."""

    text: str  # the answer
    tool_calls: Sequence[ToolCall]
    is_tool_turn: bool  # the choice ends in a tool call, so `text` is not a final answer
    finish_reason: str | None  # with the values of Chat Completions, for every API
    is_refusal: bool
    reasoning: str
    list_strings: Callable[[], list[str]]
    list_logprobs: Callable[[], list[float]]  # of the chosen tokens
    _other_text: str | None = field(default=None, init=False, repr=False, compare=False)

    @property
    def other_text(self) -> str:
        """Every other string that the caller receives, one on each line.

        Strings outside the choices belong to the first choice, so that they are searched once.
        """
        if self._other_text is None:
            self._other_text = self._join_other_strings()
        return self._other_text

    def _join_other_strings(self) -> str:
        listed_strings = self.list_strings()
        if listed_strings == [self.text]:  # the usual case, which need not hash the answer
            return ""
        strings = dict.fromkeys(listed_strings)
        strings.pop(self.text, None)
        for known in (self.reasoning, *[call.arguments for call in self.tool_calls]):
            strings.pop(known, None)
        text = replace_lone_surrogates("\n".join(strings))
        # A string may hold JSON, whose escapes would hide a word from a search.
        return f"{text}\n{unescape_json(text)}" if "\\" in text else text


class ExchangeParser(Protocol):
    """Reads the bodies of one provider API. Methods accept any JSON object and do no I/O."""

    def read_messages(self, request: Body) -> list[Message]:
        """Return the conversation, oldest message first."""

    def read_prefill(self, request: Body) -> str:
        """Return the beginning of the answer, if `request` has it for the model to continue."""

    def read_tool_calls_by_turn(self, request: Body) -> list[list[ToolCall]]:
        """Return the conversation's tool calls. Each user message starts another list."""

    def read_tool_schemas(self, request: Body) -> dict[ToolName, Any]:
        """Return each offered tool's parameter schema, or None for a tool without one."""

    def read_request_metadata(self, request: Body) -> Body:
        """Return the fields with which the caller identifies its end user or tags the request."""

    def read_request_context(self, request: Body) -> EmbeddedContext:
        """Return the documents in `request`. Its redacted copy must give the same result."""

    def read_response_context(self, response: Body) -> EmbeddedContext:
        """The same for the documents that the provider retrieved and returned in `response`."""

    def read_expected_context(self, request: Body) -> ExpectedContext:
        """Return what the tools that `request` declares can add to the response."""

    def read_model(self, body: Body) -> str | None:
        """Return the model name in a request or a response."""

    def read_response_id(self, response: Body) -> str | None:
        """Return the provider's id for `response`."""

    def read_choices(self, response: Body) -> list[Choice]:
        """Raise `UnreadableResponseError` if an answer has an unexpected type."""

    def read_hosted_tool_results(self, response: Body) -> list[Message]:
        """Return the texts that the provider's own tools returned within `response`."""

    def read_error(self, response: Body) -> ProviderError | None:
        """Return the failure that a response with HTTP status 200 reports, if any."""


class Exchange:
    """Parses each part of `request` and `response` on first use. `read_exchange` creates it."""

    is_unfinished = False  # the answer is the beginning of a stream
    is_prefix = False  # a final decision follows, so no remote call is made
    retry_number = 0  # counts the earlier provider calls for the request

    def __init__(
        self,
        request: Body,
        response: Body,
        request_parser: ExchangeParser,
        response_parsers: Sequence[ExchangeParser],
    ) -> None:
        self.request = request
        self.response = response
        self._request_parser = request_parser
        self._response_parsers = response_parsers
        self._choices: list[Choice] | None = None
        self._embedded_context: EmbeddedContext | None = None

    @property
    def choices(self) -> list[Choice]:
        """Every choice that the caller receives. The list is empty if any is unreadable."""
        if self._choices is None:  # every event needs this, and `cached_property` is slower
            choices: list[Choice] = []
            try:
                for parser in self._response_parsers:
                    choices += parser.read_choices(self.response)
            except UnreadableResponseError:
                choices = []
            if prefill := self.prefill:
                for choice in choices:
                    if choice.text and not choice.is_refusal:
                        choice.text = prefill + choice.text
            self._choices = choices
        return self._choices

    @property
    def prefill(self) -> str:
        """The beginning of each choice's `text` that the request supplied."""
        return self._request_parser.read_prefill(self.request)

    @property
    def has_output(self) -> bool:
        """Whether the model generated any answer, reasoning or tool call."""
        return any(choice.text or choice.reasoning or choice.tool_calls for choice in self.choices)

    @property
    def provider_error(self) -> ProviderError | None:
        for parser in self._response_parsers:
            if error := parser.read_error(self.response):
                return error
        return None

    @cached_property
    def messages(self) -> list[Message]:
        return self._request_parser.read_messages(self.request)

    @cached_property
    def hosted_tool_results(self) -> list[Message]:
        """What the provider's own tools, such as file search, returned within the response."""
        return [
            message
            for parser in self._response_parsers
            for message in parser.read_hosted_tool_results(self.response)
        ]

    @cached_property
    def question(self) -> str:
        """The text of the last user message."""
        return next((m.text for m in reversed(self.messages) if m.role == "user"), "")

    @property
    def embedded_context(self) -> EmbeddedContext:
        if self._embedded_context is None:  # every event needs this, as with `choices`
            context = self._request_parser.read_request_context(self.request)
            for parser in self._response_parsers:
                other = parser.read_response_context(self.response)
                if other is not NO_EMBEDDED_CONTEXT:
                    context = context.merge(other)
            self._embedded_context = context
        return self._embedded_context

    @property
    def expected_context(self) -> ExpectedContext:
        return self._request_parser.read_expected_context(self.request)

    @property
    def has_response_documents(self) -> bool:
        return any(p.read_response_context(self.response).documents for p in self._response_parsers)

    @cached_property
    def documents(self) -> list[Document]:
        """The documents of `verdictan`, then those of the request and of the response."""
        return [*read_documents(self.request), *self.embedded_context.documents]

    @property
    def has_documents(self) -> bool:
        return has_documents(self.request) or bool(self.embedded_context.documents)

    @cached_property
    def tool_calls_by_turn(self) -> list[list[ToolCall]]:
        """The request's tool calls. The last list, which always exists, is the current turn's."""
        return self._request_parser.read_tool_calls_by_turn(self.request)

    @cached_property
    def tool_schemas(self) -> Mapping[ToolName, Any]:
        """The offered tools. A name without its namespace is a key too, if it is unambiguous."""
        schemas = self._request_parser.read_tool_schemas(self.request)
        schemas_by_name: dict[str, list[Any]] = {}
        for tool, schema in schemas.items():
            schemas_by_name.setdefault(tool.name, []).append(schema)
        unique = {ToolName(name): s[0] for name, s in schemas_by_name.items() if len(s) == 1}
        # A tool that was found by a search is called with its own name as the namespace.
        found = {
            ToolName(t.name, t.name): schema for t, schema in schemas.items() if not t.namespace
        }
        return unique | found | schemas

    @property
    def request_metadata(self) -> Body:
        return self._request_parser.read_request_metadata(self.request)

    @property
    def model(self) -> str | None:
        """The requested model, or else the model that the response names."""
        return self._request_parser.read_model(self.request) or self.response_model

    @property
    def response_model(self) -> str | None:
        return self._response_parsers[0].read_model(self.response)

    @property
    def response_id(self) -> str | None:
        return self._response_parsers[0].read_response_id(self.response)

    @property
    def industry(self) -> str | None:
        return read_industry(self.request)

    def get_extension_field(self, name: str) -> Any:
        """Return a field of the request's `verdictan` object, or None."""
        return get_extension_field(self.request, name)


def unescape_json(text: str) -> str:
    """Decode the JSON escapes in `text`, which may be truncated or not JSON at all."""
    if "\\" not in text:
        return text
    # Rewrite `text` as one valid string literal, so that the JSON parser does the work.
    literal = text.replace("\\\\", "\\u005c").replace('\\"', '"').replace('"', "\\u0022")
    literal = _STRAY_BACKSLASH.sub(r"\\u005c", literal)
    return replace_lone_surrogates(json.loads(f'"{literal}"', strict=False))
