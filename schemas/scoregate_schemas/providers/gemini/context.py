"""Finds the documents in a Gemini exchange, and the context that has no readable text."""

import base64
from collections.abc import Iterator
from typing import Any

from scoregate_schemas.codec import Body, filter_objects, format_json_text
from scoregate_schemas.exchange import (
    NO_EMBEDDED_CONTEXT,
    Document,
    EmbeddedContext,
    ExpectedContext,
    Message,
)
from scoregate_schemas.providers.content import read_text
from scoregate_schemas.providers.gemini.fields import (
    get_field,
    list_contents,
    list_objects,
    list_parts,
    list_spellings,
)

MEDIA_KEYS = list_spellings("inlineData", "fileData")

_TEXT_MEDIA_TYPES = ("text/", "application/json", "application/xml")
_RESULT_KEYS = list_spellings("functionResponse")
_RETRIEVAL_KEYS = list_spellings("groundingMetadata", "urlContextMetadata")
_DOCUMENT_TOOL_KEYS = list_spellings("fileSearch", "googleMaps", "retrieval")
_CODE_TOOL_KEYS = list_spellings("codeExecution")


def read_request_context(request: Body) -> EmbeddedContext:
    documents = []
    has_unreadable_document = bool(get_field(request, "cachedContent"))
    has_unreadable_result = False
    for part in _iterate_input_parts(request):
        if _has_media(part):
            if (text := read_inline_text(part)) is None:
                has_unreadable_document = True
            elif text.strip():
                name = get_field(get_field(part, "inlineData"), "displayName")
                documents.append(Document(text, _select_labels(name)))
        elif not _RESULT_KEYS.isdisjoint(part):
            has_unreadable_result |= any(
                _has_media(result_part) and read_inline_text(result_part) is None
                for result_part in list_parts(get_field(part, "functionResponse"))
            )
    if documents or has_unreadable_document or has_unreadable_result:
        return EmbeddedContext(documents, has_unreadable_document, has_unreadable_result)
    return NO_EMBEDDED_CONTEXT


def read_response_context(response: Body) -> EmbeddedContext:
    """File search and Maps return their text. Web search and URL context return only links."""
    documents: dict[Document, None] = {}  # an ordered set, as candidates repeat their chunks
    has_unreadable_document = False
    for candidate in filter_objects(response.get("candidates")):
        if _RETRIEVAL_KEYS.isdisjoint(candidate):
            continue
        grounding = get_field(candidate, "groundingMetadata")
        for document in map(_read_chunk, list_objects(get_field(grounding, "groundingChunks"))):
            if document.text.strip():
                documents[document] = None
            else:
                has_unreadable_document = True
        has_unreadable_document |= bool(
            get_field(grounding, "webSearchQueries")
            or get_field(get_field(candidate, "urlContextMetadata"), "urlMetadata")
        )
    if documents or has_unreadable_document:
        return EmbeddedContext(list(documents), has_unreadable_document)
    return NO_EMBEDDED_CONTEXT


def read_expected_context(request: Body) -> ExpectedContext:
    """A stream has its grounding chunks in the last frame."""
    tools = list_objects(request.get("tools"))
    keys = {key for tool in tools for key, options in tool.items() if options is not None}
    return ExpectedContext(
        has_tool_results=not _CODE_TOOL_KEYS.isdisjoint(keys),
        has_trailing_documents=not _DOCUMENT_TOOL_KEYS.isdisjoint(keys),
    )


def read_hosted_tool_results(response: Body) -> list[Message]:
    return [
        result
        for candidate in filter_objects(response.get("candidates"))
        for result in read_code_results(list_parts(candidate.get("content")))
    ]


def read_code_results(parts: list[Body]) -> list[Message]:
    """Return the output of the code that the provider ran."""
    return [
        Message("tool", format_json_text(output))
        for part in parts
        if (output := get_field(get_field(part, "codeExecutionResult"), "output"))
    ]


def read_inline_text(part: Body) -> str | None:
    """Return the text of a file in `part`, or None if it has no inline UTF-8 text file."""
    blob = get_field(part, "inlineData")
    if not is_text_blob(blob) or not isinstance(data := blob.get("data"), str):
        return None
    try:
        # Gemini takes both alphabets of base64, with or without padding.
        return base64.b64decode(data + "==", altchars=b"-_").decode("utf-8-sig")
    except ValueError:
        return None


def is_text_blob(blob: Any) -> bool:
    return read_text(get_field(blob, "mimeType")).lower().startswith(_TEXT_MEDIA_TYPES)


def _iterate_input_parts(request: Body) -> Iterator[Body]:
    yield from list_parts(get_field(request, "systemInstruction"))
    for content in list_contents(request):
        if content.get("role") != "model":
            yield from list_parts(content)


def _has_media(part: Body) -> bool:
    return any(isinstance(part[key], dict) for key in MEDIA_KEYS.intersection(part))


def _read_chunk(chunk: Body) -> Document:
    source = get_field(chunk, "retrievedContext") or chunk.get("maps")
    text = get_field(source, "text") or get_field(get_field(source, "ragChunk"), "text")
    labels = _select_labels(get_field(source, "title"), get_field(source, "uri"))
    return Document(read_text(text), labels)


def _select_labels(*names: Any) -> tuple[str, ...]:
    return tuple(filter(None, map(read_text, names)))
