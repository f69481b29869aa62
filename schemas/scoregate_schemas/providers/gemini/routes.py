"""The routes of the Gemini API."""

from scoregate_schemas.providers.routes import RouteTable

MAIN_PATH = "models/{model}:generateContent"

_BATCH_REASON = "a batch's answers would leave unchecked"
# These return only metadata. A download is not among them, as it can hold a batch's answers.
_COLLECTIONS = ("cachedContents", "files", "fileSearchStores", "fileSearchStores/{store}/documents")
_RESOURCES = tuple(f"{collection}/{{id}}" for collection in _COLLECTIONS)

ROUTES = RouteTable(
    checked=tuple(
        f"{collection}/{{model}}:{method}"
        for collection in ("models", "tunedModels")
        for method in ("generateContent", "streamGenerateContent")
    ),
    passed={
        "GET": (
            "models",
            "models/{model}",
            *_COLLECTIONS,
            *_RESOURCES,
            "fileSearchStores/{store}/operations/{id}",
            "fileSearchStores/{store}/upload/operations/{id}",
        ),
        "POST": (
            "models/{model}:countTokens",
            "models/{model}:embedContent",
            "models/{model}:batchEmbedContents",
            "cachedContents",
            "fileSearchStores",
            "fileSearchStores/{store}:importFile",
            "files:register",
        ),
        "PATCH": ("cachedContents/{id}",),
        "DELETE": _RESOURCES,
    },
    uploads=("files", "fileSearchStores/{store}:uploadToFileSearchStore"),
    refused={
        "models/{model}:batchGenerateContent": _BATCH_REASON,
        "batches": _BATCH_REASON,
        "interactions": "the answers of the Interactions API would leave unchecked",
    },
    version_prefixes=("v1", "v1beta"),
    client_headers=("x-goog-api-key", "x-goog-api-client"),
)
