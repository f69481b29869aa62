"""Finds the route of a request in the adapters' route tables."""

import re
from collections.abc import Container, Iterator, Sequence
from functools import lru_cache
from typing import Literal, NamedTuple

from scoregate_schemas.providers.adapter import ProviderAdapter
from scoregate_schemas.providers.routes import build_path_pattern, remove_patterns

type Treatment = Literal["check", "pass", "refuse"]

_MAX_CACHED_PATH_COUNT = 256
_UNKNOWN_ROUTE_REASON = "it is unknown, so it could return an unchecked answer"


class Route(NamedTuple):
    treatment: Treatment
    adapter: ProviderAdapter  # it also formats the route's errors
    template: str  # such as /v1/models/{model}; empty for an unknown route
    upstream_path: str = ""  # the request's path below its version prefix
    refusal_reason: str = ""
    refused_field: str | None = None
    service_prefix: str = ""  # what precedes the version prefix, such as /upload


class Router:
    """Only a path that matches a template in full goes upstream, and it goes as it was matched.

    So dot segments, empty segments and encoded slashes cannot select another route there.
    """

    def __init__(self, adapters: Sequence[ProviderAdapter]) -> None:
        self._adapters = adapters
        entries = [entry for adapter in adapters for entry in _compile_routes(adapter)]
        self._entries_by_treatment = [
            [entry for entry in entries if entry[1].treatment == treatment]
            for treatment in ("check", "pass", "refuse")
        ]
        self._match_routes = lru_cache(_MAX_CACHED_PATH_COUNT)(self._search_tables)

    def find_route(self, method: str, path: str, header_names: Container[str]) -> Route:
        """`path` is decoded, except for `%2F` and `%25`."""
        routes = self._match_routes(method, path)
        if len(routes) > 1:
            for route in routes:
                if any(name in header_names for name in route.adapter.routes.client_headers):
                    return route
        return routes[0]

    def _search_tables(self, method: str, path: str) -> list[Route]:
        """Return the route of each adapter that has one. There is at least one."""
        request_line = f"{method} {path}"
        for entries in self._entries_by_treatment:
            if routes := [route for pattern, route in entries if pattern.fullmatch(request_line)]:
                upstream_path = path.removeprefix(routes[0].service_prefix).split("/", 2)[2]
                return [route._replace(upstream_path=upstream_path) for route in routes]
        prefix = path.removeprefix("/").partition("/")[0]
        adapters = [a for a in self._adapters if prefix in a.routes.version_prefixes]
        return [
            Route("refuse", adapter, "", refusal_reason=_UNKNOWN_ROUTE_REASON)
            for adapter in adapters or self._adapters
        ]


def _compile_routes(adapter: ProviderAdapter) -> Iterator[tuple[re.Pattern[str], Route]]:
    table = adapter.routes
    for prefix in table.version_prefixes:
        for path in table.checked:
            yield _compile_route("POST", Route("check", adapter, f"/{prefix}/{path}"))
        for method, paths in table.passed.items():
            for path in paths:
                field = table.refused_fields.get(path)
                route = Route("pass", adapter, f"/{prefix}/{path}", refused_field=field)
                yield _compile_route(method, route)
        for path in table.uploads:
            route = Route("pass", adapter, f"/upload/{prefix}/{path}", service_prefix="/upload")
            yield _compile_route("POST", route)
        for path, reason in table.refused.items():
            route = Route("refuse", adapter, f"/{prefix}/{path}", refusal_reason=reason)
            yield _compile_route(r"\w+", route, suffix_pattern="(?:[/:].*)?")


def _compile_route(
    method_pattern: str, route: Route, suffix_pattern: str = ""
) -> tuple[re.Pattern[str], Route]:
    pattern = f"{method_pattern} {build_path_pattern(route.template)}{suffix_pattern}"
    return re.compile(pattern, re.ASCII), route._replace(template=remove_patterns(route.template))
