"""Finds the documents in content blocks, and the context that no check can read."""

from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from scoregate_schemas.codec import Body, filter_objects
from scoregate_schemas.errors import UnreadableResponseError
from scoregate_schemas.exchange import (
    NO_EMBEDDED_CONTEXT,
    Document,
    EmbeddedContext,
    ExpectedContext,
)
from scoregate_schemas.providers.anthropic_messages.blocks import (
    is_text,
    is_tool_result,
    join_answer,
    list_blocks,
)
from scoregate_schemas.providers.content import read_text
from scoregate_schemas.providers.redaction import is_viewed_media

_BLOCK_TYPES_WITHOUT_CONTEXT = ("text", "thinking", "tool_use")
_ATTACHMENT_TYPES = ("image", "container_upload")
# These are prefixes, because a tool's `type` can end with a version.
_TOOL_TYPES_WITH_READABLE_RESULTS = ("code_execution", "advisor", "mcp_toolset")
_UNREADABLE_RESULT_TYPES = ("image", "encrypted_code_execution_result", "advisor_redacted_result")


def read_request_context(request: Body) -> EmbeddedContext:
    roles_and_blocks = [
        (message.get("role"), block)
        for message in filter_objects(request.get("messages"))
        for block in filter_objects(message.get("content"))
        if block.get("type") not in _BLOCK_TYPES_WITHOUT_CONTEXT
    ]
    # The provider keeps the earlier turns of a thread.
    thread = request.get("thread")
    is_continued = isinstance(thread, dict) and thread.get("type") == "continue"
    if not (roles_and_blocks or is_continued):
        return NO_EMBEDDED_CONTEXT
    collector = _ContextCollector()
    collector.has_unreadable_document = is_continued or any(
        role != "assistant" and block.get("type") in _ATTACHMENT_TYPES
        for role, block in roles_and_blocks
    )
    for _, block in roles_and_blocks:
        collector.add_block(block)
    return collector.build_context()


def read_expected_context(request: Body) -> ExpectedContext:
    tool_types = [read_text(tool.get("type")) for tool in filter_objects(request.get("tools"))]
    return ExpectedContext(
        has_documents=any(kind.startswith("web_fetch") for kind in tool_types),
        has_tool_results=bool(request.get("mcp_servers"))
        or any(kind.startswith(_TOOL_TYPES_WITH_READABLE_RESULTS) for kind in tool_types),
    )


def read_response_context(response: Body) -> EmbeddedContext:
    """Only what precedes some text counts, as no text can rest on a later result."""
    blocks = filter_objects(response.get("content"))
    while blocks and not (is_text(blocks[-1]) and blocks[-1].get("text")):
        blocks.pop()
    if all(block.get("type") in _BLOCK_TYPES_WITHOUT_CONTEXT for block in blocks):
        return NO_EMBEDDED_CONTEXT
    collector, readable_block_count = _ContextCollector(), 0
    for block in blocks:
        collector.add_block(block)
        readable_block_count += not (
            collector.has_unreadable_document or collector.has_unreadable_tool_result
        )
    context = collector.build_context()
    with suppress(UnreadableResponseError):
        return context._replace(verifiable_chars=len(join_answer(blocks[:readable_block_count])))
    return context


class _ContextCollector:
    def __init__(self) -> None:
        self.has_unreadable_document = self.has_unreadable_tool_result = False
        self._documents: list[Document] = []

    def add_block(self, block: Body) -> None:
        if not is_tool_result(block):
            self._add_source(block)
            return
        for part in list_blocks(block.get("content")):
            if part.get("type") in _UNREADABLE_RESULT_TYPES or is_viewed_media(part):
                self.has_unreadable_tool_result = True
            self._add_source(part)

    def build_context(self) -> EmbeddedContext:
        return EmbeddedContext(
            self._documents, self.has_unreadable_document, self.has_unreadable_tool_result
        )

    def _add_source(self, block: Body) -> None:
        match block:
            case {"type": "document"}:
                self._add_document(block)
            case {"type": "web_fetch_result", "content": dict(document)}:
                self._add_document(document, block.get("url"))
            case {"type": "search_result"}:
                text = read_text(block.get("content"), "\n")
                self._add_text(text, (block.get("source"), block.get("title")))
            case {"type": "web_search_result"}:  # the page's text is encrypted
                self.has_unreadable_document = True

    def _add_document(self, block: Body, url: Any = None) -> None:
        match block.get("source"):
            case {"type": "text", "data": content}:
                pass
            case {"type": "content", "content": content}:
                self.has_unreadable_document |= not all(map(is_text, list_blocks(content)))
            case _:  # a PDF, a URL or a file id
                self.has_unreadable_document = True
                return
        texts = read_text(content, "\n"), read_text(block.get("context"))
        self._add_text("\n\n".join(filter(None, texts)), (block.get("title"), url))

    def _add_text(self, text: str, labels: Iterable[Any]) -> None:
        if text and not text.isspace():
            self._documents.append(Document(text, tuple(filter(None, map(read_text, labels)))))
