import re
from pathlib import Path
from types import SimpleNamespace

import openai
import pytest

from scoregate_processor.gateway.router import Router
from scoregate_schemas.providers.registry import ADAPTERS
from scoregate_schemas.providers.routes import RouteTable

ROUTER = Router(ADAPTERS)
SDK_CALL = re.compile(
    r'self\._(get|post|delete|put|patch|get_api_list)\(\s*(?:path_template\(\s*)?"([^"?]+)'
    r'(?:(?!\n    (?:async )?def ).)*?(?:method="(\w+)"|\n\n)',
    re.DOTALL,
)


def find_route(request_line, router=ROUTER, header_names=()):
    return router.find_route(*request_line.split(" ", 1), header_names)


def test_every_route_of_the_openai_sdk_is_declared():
    request_lines = {
        f"{(method or call.removesuffix('_api_list')).upper()} /v1{re.sub(r'{\w+}', 'id-1', path)}"
        for source_path in (Path(openai.__file__).parent / "resources").rglob("*.py")
        for call, path, method in SDK_CALL.findall(source_path.read_text())
    }
    assert len(request_lines) > 300
    assert sorted(line for line in request_lines if not find_route(line).template) == []


@pytest.mark.parametrize(
    "request_line",
    [
        "POST /v1/embeddings",
        "POST /v1/responses/input_tokens",
        "GET /v1/models/gpt-4.1",
        "GET /v1/models/ft:gpt-4.1:acme::Ab3",
        "GET /v1/models/meta-llama%2FLlama-3",
        "GET /v1beta/fileSearchStores/s1/documents",
        "POST /v1beta/fileSearchStores/s1:importFile",
        "DELETE /v1/responses/resp_1",
        "GET /v1/organization/projects/proj_1/users",
    ],
)
def test_route_without_model_output_is_passed(request_line):
    route = find_route(request_line)
    assert (route.treatment, route.upstream_path) == ("pass", request_line.split("/", 2)[2])


@pytest.mark.parametrize(
    ("request_line", "expected_reason"),
    [
        ("POST /v1/batches", "batch"),
        ("GET /v1/batches/b1", "batch"),
        ("GET /v1/files/f1/content", "file can hold"),
        ("GET /v1/responses/r1", "stored"),
        ("POST /v1/responses/r1/cancel", "stored"),
        ("GET /v1/chat/completions", "stored"),
        ("POST /v1/chat/completions/c1", "stored"),
        ("GET /v1/conversations/c1/items", "stored"),
        ("POST /v1/images/generations", "revised_prompt"),
        ("POST /v1/audio/transcriptions", "does not check"),
        ("POST /v1/completions", "use /v1/chat/completions"),
        ("POST /v1/realtime/client_secrets", "session"),
        ("POST /v1/new_route", "unknown"),
        ("POST /embeddings", "unknown"),
    ],
)
def test_refusal_has_its_reason(request_line, expected_reason):
    route = find_route(request_line)
    assert route.treatment == "refuse"
    assert expected_reason in route.refusal_reason


@pytest.mark.parametrize(
    "path",
    [
        *("models/..", "models/.", "models/../responses/r1", "models/..%2Fresponses%2Fr1"),
        *("models/%252e%252e", "models/m\\..\\x", "/models", "models/", "models//m"),
        *("models/m:generateContent", "models/m;x", "models/m?x", "models/m#", "models/m\n"),
        *("models/m x", "models/é", "files/f1%2Fcontent", "files/f1:download"),
        *("organization/../responses/r1", "projects/p/locations/l/endpoints/e"),
    ],
)
def test_path_that_a_provider_could_read_as_another_route_is_refused(path):
    assert find_route(f"GET /v1/{path}").treatment == "refuse"


def test_client_header_or_version_prefix_selects_the_error_format():
    first = SimpleNamespace(routes=RouteTable(checked=("a",), passed={"GET": ("models",)}))
    second = SimpleNamespace(
        routes=RouteTable(
            checked=(r"models/{model:\w+}:run",),
            passed={"GET": ("models",)},
            version_prefixes=("v1", "v2"),
            client_headers=("x-second",),
        )
    )
    router = Router([first, second])
    for request_line in ("GET /v1/models", "GET /v1/unknown", "GET /"):
        assert find_route(request_line, router).adapter is first
        assert find_route(request_line, router, ["x-second"]).adapter is second
    assert find_route("GET /v2/unknown", router).adapter is second
    assert find_route("POST /v1/a", router, ["x-second"]).adapter is first
    route = find_route("POST /v2/models/m:run", router)
    assert route[:4] == ("check", second, "/v2/models/{model}:run", "models/m:run")
