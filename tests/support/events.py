"""Events and policy files for tests."""

import json
import os

import yaml

VALID_ANSWER = "Your parcel is at the depot in Leeds. It arrives on Monday."


def build_chat_response(answer):
    message = {"role": "assistant", "content": answer}
    return {"choices": [{"index": 0, "finish_reason": "stop", "message": message}]}


def build_event(event_id, answer=VALID_ANSWER, query="Where is my parcel?", context=None, **fields):
    """Return an encoded event. `fields` are added to it, or replace its defaults."""
    request = {"model": "m", "messages": [{"role": "user", "content": query}]}
    if context:
        request["verdictan"] = {"context_documents": context}
    event = {"event_id": event_id, "request": request, "response": build_chat_response(answer)}
    return json.dumps(event | fields).encode()


def write_policy(path, name="test", version="1", **rules):
    """The file is backdated, as a starting worker waits for a new one to stop changing."""
    pack = {"name": name, "version": version}
    path.write_text(yaml.safe_dump({"pack": pack, "policy": {"quality-scorer": rules}}))
    modified_at = path.stat().st_mtime - 60
    os.utime(path, (modified_at, modified_at))
    return path
