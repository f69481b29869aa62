"""The routes of OpenAI's API, as its official Python client calls them."""

from scoregate_schemas.providers.routes import RouteTable

_METHODS_BY_PASSED_PATH = {
    "embeddings": "POST",
    "moderations": "POST",
    "content_provenance_checks": "POST",
    "responses/input_tokens": "POST",
    "models": "GET",
    "models/{model}": "GET DELETE",
    # Routers name a model with its vendor. Gemini lists a model's operations at the same depth.
    r"models/{vendor}{name:(?:/|%2F)(?!operations)\w[\w.@=-]*}": "GET",
    r"models/ft:{name:[\w.:-]+}": "GET DELETE",  # a fine-tuned model's id has colons
    # Deleting returns only an id. Every other method on these paths returns stored output.
    "chat/completions/{id}": "DELETE",
    "responses/{id}": "DELETE",
    "conversations/{id}/items/{item_id}": "DELETE",
    "conversations": "POST",
    "conversations/{id}": "GET POST DELETE",
    "images/variations": "POST",  # it has no prompt to revise
    "audio/speech": "POST",  # it speaks the caller's own text
    "audio/voices": "POST",
    "audio/voices/{id}": "DELETE",
    "audio/voice_consents": "GET POST",
    "audio/voice_consents/{id}": "GET POST DELETE",
    "files": "GET POST",
    "files/{id}": "GET DELETE",
    "uploads": "POST",
    "uploads/{id}/{action:parts|complete|cancel}": "POST",
    "vector_stores": "GET POST",
    "vector_stores/{id}": "GET POST DELETE",
    "vector_stores/{id}/search": "POST",
    "vector_stores/{id}/files": "GET POST",
    "vector_stores/{id}/files/{file_id}": "GET POST DELETE",
    "vector_stores/{id}/files/{file_id}/content": "GET",  # a document that the caller added
    "vector_stores/{id}/file_batches": "POST",
    "vector_stores/{id}/file_batches/{batch_id}": "GET",
    "vector_stores/{id}/file_batches/{batch_id}/files": "GET",
    "vector_stores/{id}/file_batches/{batch_id}/cancel": "POST",
    "containers": "GET POST",
    "containers/{id}": "GET DELETE",
    "containers/{id}/files": "POST",
    "containers/{id}/files/{file_id}": "DELETE",
    "fine_tuning/jobs": "GET POST",
    "fine_tuning/jobs/{id}": "GET",
    "fine_tuning/jobs/{id}/{list:checkpoints|events}": "GET",
    "fine_tuning/jobs/{id}/{action:cancel|pause|resume}": "POST",
    r"fine_tuning/checkpoints/{checkpoint:\w[\w.:-]*}/permissions": "GET POST",
    r"fine_tuning/checkpoints/{checkpoint:\w[\w.:-]*}/permissions/{id}": "DELETE",
    "fine_tuning/alpha/graders/validate": "POST",
    "evals": "GET POST",
    "evals/{id}": "GET POST DELETE",
    "evals/{id}/runs": "GET POST",
    "evals/{id}/runs/{run_id}": "GET DELETE",
    "evals/{id}/runs/{run_id}/cancel": "POST",
    "assistants": "GET POST",
    "assistants/{id}": "GET POST DELETE",
    "skills": "GET POST",
    "skills/{id}": "GET POST DELETE",
    "skills/{id}/content": "GET",
    "skills/{id}/versions": "GET POST",
    "skills/{id}/versions/{version}": "GET DELETE",
    "skills/{id}/versions/{version}/content": "GET",
    # Administration
    r"{area:organization|vaults|webhook_endpoints}{path:(?:/\w[\w-]*)*}": "GET POST DELETE",
    "webhook_event_types": "GET",
    "projects/{id}/roles": "GET POST",
    "projects/{id}/roles/{role_id}": "GET POST DELETE",
    "projects/{id}/{kind:groups|users}/{member_id}/roles": "GET POST",
    "projects/{id}/{kind:groups|users}/{member_id}/roles/{role_id}": "GET DELETE",
    "safety/cases/{id}": "GET",
}

_STORED_OUTPUT = "it returns stored model output, which may be unchecked or blocked"
_UNREAD_OUTPUT = "it returns model output in a format that the gateway does not check"
_OWN_CHANNEL = "it opens a session whose answers do not pass through the gateway"

OPENAI_ROUTES = RouteTable(
    checked=("chat/completions",),
    passed={
        method: tuple(path for path, names in _METHODS_BY_PASSED_PATH.items() if method in names)
        for method in ("GET", "POST", "DELETE")
    },
    refused_fields={"vector_stores/{id}/search": "rewrite_query"},
    refused={
        "completions": f"{_UNREAD_OUTPUT}; use /v1/chat/completions",
        "batches": "a batch's answers would leave unchecked",
        "files/{id}/content": "a file can hold a batch's answers or other unchecked model output",
        "containers/{id}/files": "a model writes a container's files and their names, unchecked",
        "images/{action:generations|edits}": "its revised_prompt is unchecked model output",
        "audio/{task:transcriptions|translations}": _UNREAD_OUTPUT,
        **dict.fromkeys(("responses/compact", "decisions", "videos", "agents"), _UNREAD_OUTPUT),
        **dict.fromkeys(("threads", "fine_tuning/alpha/graders/run"), _UNREAD_OUTPUT),
        **dict.fromkeys(("chat/completions", "responses", "safety/alerts"), _STORED_OUTPUT),
        "conversations/{id}/items": _STORED_OUTPUT,
        "evals/{id}/runs/{run_id}/output_items": _STORED_OUTPUT,
        **dict.fromkeys(("realtime", "live", "chatkit"), _OWN_CHANNEL),
    },
)
