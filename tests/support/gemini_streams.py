"""Gemini responses and streams in the layout that the API sends, and its official client."""

import json
from itertools import chain, zip_longest

from google import genai

from tests.schemas.providers.samples import build_gemini_response

API_KEY = "gemini-test-key"


def create_gemini_client(gateway, **http_options):
    options = {"base_url": gateway.url, "timeout": 20_000, **http_options}
    return genai.Client(vertexai=False, api_key=API_KEY, http_options=options)


def build_gemini_chunk(*parts, token_count=7, **candidate_fields):
    usage = {
        "promptTokenCount": 9,
        "candidatesTokenCount": token_count,
        "totalTokenCount": 9 + token_count,
        "promptTokensDetails": [{"modality": "TEXT", "tokenCount": 9}],
    }
    envelope = {"usageMetadata": usage, "modelVersion": "m-2027", "responseId": "r1"}
    return build_gemini_response(*parts, **candidate_fields) | envelope


def build_gemini_events(*part_lists, **last_fields):
    """Each list is one candidate, with one chunk for each part. Their chunks alternate."""
    last_fields = {"finishReason": "STOP"} | last_fields
    candidates = [
        [
            build_gemini_chunk(
                part, token_count=count, index=index, **(last_fields if count == len(parts) else {})
            )
            for count, part in enumerate(parts, 1)
        ]
        for index, parts in enumerate(part_lists)
    ]
    return list(filter(None, chain.from_iterable(zip_longest(*candidates))))


def encode_gemini_frames(events, frame_end=b"\r\n\r\n"):
    return [b"data: " + json.dumps(e, separators=(",", ": ")).encode() + frame_end for e in events]


def encode_gemini_array(events):
    """Return the chunks of a stream that is requested without `alt=sse`."""
    elements = [json.dumps(event, indent=2).encode() + b"\n" for event in events]
    return [b"[" + elements[0], *(b",\r\n" + element for element in elements[1:]), b"]"]


def join_gemini_text(events):
    """Return the first candidate's answer, without using the product's parser."""
    return "".join(
        part.get("text", "")
        for event in events
        for candidate in event.get("candidates", ())[:1]
        for part in candidate.get("content", {}).get("parts", ())
        if not part.get("thought")
    )
