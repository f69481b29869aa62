"""The gateway's HTTP application: the providers' routes, the check routes and the probes."""

from collections.abc import Callable
from functools import cache, partial

from aiohttp import web

from scoregate_processor.gateway import metrics
from scoregate_processor.gateway.base_handler import GatewayContext, RequestHandler
from scoregate_processor.gateway.check_handler import CheckHandler
from scoregate_processor.gateway.headers import JSON_TYPE
from scoregate_processor.gateway.pass_through import PassThroughHandler
from scoregate_processor.gateway.portkey_handler import PortkeyHandler
from scoregate_processor.gateway.request_handler import ProxyRequestHandler
from scoregate_processor.gateway.router import Route, Router
from scoregate_processor.runtime.http import Probe, add_probes
from scoregate_schemas.check import CHECK_PATH, PORTKEY_PATH
from scoregate_schemas.codec import encode_json
from scoregate_schemas.openapi import build_openapi_document
from scoregate_schemas.providers.registry import ADAPTERS


def create_application(
    context: GatewayContext, get_readiness_error: Probe, on_request: Callable[[], None]
) -> web.Application:
    router = Router(ADAPTERS)

    async def run_handler(
        handler_type: type[RequestHandler], route: Route, request: web.Request
    ) -> web.StreamResponse:
        on_request()
        return await handler_type(context, route, request).handle_request()

    async def dispatch_request(request: web.Request) -> web.StreamResponse:
        route = router.find_route(request.method, request.rel_url.path_safe, request.headers)
        if not context.config.upstream_url:
            return _refuse_route(route, f"the gateway has no --upstream, so use {CHECK_PATH}")
        if route.treatment == "refuse":
            return _refuse_route(route, route.refusal_reason)
        handler_type = ProxyRequestHandler if route.treatment == "check" else PassThroughHandler
        return await run_handler(handler_type, route, request)

    application = web.Application()
    for path, check_type in ((CHECK_PATH, CheckHandler), (PORTKEY_PATH, PortkeyHandler)):
        route = Route("check", ADAPTERS[0], path)
        application.router.add_route("*", path, partial(run_handler, check_type, route))
    application.router.add_get("/openapi.json", _send_openapi_document)
    add_probes(application, get_readiness_error)
    application.router.add_route("*", "/{path:.*}", dispatch_request)
    return application


def _refuse_route(route: Route, reason: str) -> web.Response:
    metrics.count_request("refused_route")
    body = route.adapter.build_error_body(404, "not_found", f"This route is refused: {reason}.")
    return web.json_response(body, status=404)


async def _send_openapi_document(_: web.Request) -> web.Response:
    return web.Response(body=_encode_openapi_document(), content_type=JSON_TYPE)


@cache
def _encode_openapi_document() -> bytes:
    return encode_json(build_openapi_document())
