"""The routes of Anthropic's API, as its official Python client calls them."""

from scoregate_schemas.providers.routes import RouteTable

_ADMINISTRATION_PATH = r"{area:organizations|user_profiles|vaults|tunnels}{path:(?:/\w[\w-]*)*}"
_SKILL_PATHS = ("skills", "skills/{id}", "skills/{id}/versions")
_AGENT_PATHS = ("agents", "sessions", "deployments", "deployment_runs", "dreams", "environments")

ROUTES = RouteTable(
    checked=("messages",),
    passed={
        "GET": (
            *("models", "models/{model}", "files", "files/{id}", *_SKILL_PATHS),
            *("skills/{id}/versions/{version}", "skills/{id}/versions/{version}/content"),
            _ADMINISTRATION_PATH,
        ),
        "POST": ("messages/count_tokens", "files", *_SKILL_PATHS, _ADMINISTRATION_PATH),
        "DELETE": (
            *("files/{id}", "skills/{id}", "skills/{id}/versions/{version}"),
            _ADMINISTRATION_PATH,
        ),
    },
    refused={
        "messages/batches": "a batch's answers would leave unchecked",
        "files/{id}/content": "a model writes the files that can be downloaded, unchecked",
        "memory_stores": "a model writes the memories, unchecked",
        **dict.fromkeys(_AGENT_PATHS, "a managed agent's answers would leave unchecked"),
    },
    client_headers=("anthropic-version",),
)
