"""Calls a gateway as applications do."""

import json
import socket
from urllib.parse import urlsplit

import httpx2 as httpx
import openai

from tests.support.events import VALID_ANSWER
from tests.support.stack import wait_until


def encode_frame(event):
    return b"data: %s\n\n" % json.dumps(event).encode()


def encode_chat_chunk(content, **choice_fields):
    """One frame of a Chat Completions stream."""
    return encode_frame({"choices": [{"index": 0, "delta": {"content": content}} | choice_fields]})


def create_openai_client(gateway, **options):
    defaults = {"base_url": f"{gateway.url}/v1", "api_key": "k", "max_retries": 0}
    return openai.OpenAI(**defaults | options)


def request_answer(gateway, question, api="chat", stream=False, **client_options):
    """Return the answer that the official client reads."""
    with create_openai_client(gateway, **client_options) as client:
        chat_request = {"model": "m", "messages": [{"role": "user", "content": question}]}
        if api == "chat" and stream:
            with client.chat.completions.stream(**chat_request) as events:
                return events.get_final_completion().choices[0].message.content
        if api == "chat":
            return client.chat.completions.create(**chat_request).choices[0].message.content
        if stream:
            with client.responses.stream(model="m", input=question) as events:
                return events.get_final_response().output_text
        return client.responses.create(model="m", input=question).output_text


def post(gateway, text=VALID_ANSWER, headers=None, path="chat/completions", timeout=30, **fields):
    body = {"model": "m", "messages": [{"role": "user", "content": text}], **fields}
    return httpx.post(f"{gateway.url}/v1/{path}", json=body, headers=headers, timeout=timeout)


def open_connection(gateway):
    return socket.create_connection(("127.0.0.1", urlsplit(gateway.url).port), timeout=30)


def wait_for_event(stack, response):
    event_id = response.headers["x-request-id"]
    events = wait_until(
        lambda: [e for e in stack.read_values("responses") if e["event_id"] == event_id]
    )
    return events[0]
