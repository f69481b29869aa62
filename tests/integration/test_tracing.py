import os
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from tests.support.caller import post
from tests.support.events import write_policy
from tests.support.provider import Provider

TRACE_ID, CALLER_SPAN_ID = "0af7651916cd43dd8448eb211c80319c", "b7ad6b7169203331"


@contextmanager
def run_collector(spans):
    class Receiver(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            for resource in ExportTraceServiceRequest.FromString(body).resource_spans:
                spans.update({s.name: s for scope in resource.scope_spans for s in scope.spans})
            self.send_response(200)
            self.end_headers()

    with ThreadingHTTPServer(("127.0.0.1", 0), Receiver) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def read_attributes(event):
    return {a.key: getattr(a.value, a.value.WhichOneof("value")) for a in event.attributes}


def test_one_trace_runs_from_the_request_to_the_scores(stack, tmp_path):
    assertions = [{"type": "contains", "name": "names-york", "value": "York"}]
    policy, spans = write_policy(tmp_path / "p.yaml", assertions=assertions), {}
    with run_collector(spans) as url, Provider() as provider:
        env = os.environ | {"OTEL_EXPORTER_OTLP_ENDPOINT": url}
        worker, gateway = (
            stack.start_worker(policy, env=env),
            stack.start_gateway(provider.url, env=env),
        )
        post(gateway, headers={"traceparent": f"00-{TRACE_ID}-{CALLER_SPAN_ID}-01"})
        assert (gateway.stop_process(), worker.stop_process()) == (0, 0)

    request, scoring = spans["POST /v1/chat/completions"], spans["scoregate.score"]
    assert (request.parent_span_id.hex(), scoring.parent_span_id) == (
        CALLER_SPAN_ID,
        request.span_id,
    )
    assert request.kind == request.SPAN_KIND_SERVER
    assert request.status.code == request.status.STATUS_CODE_UNSET
    assert {
        "http.request.method": "POST",
        "http.route": "/v1/chat/completions",
        "http.response.status_code": 400,
        "url.scheme": "http",
        "gen_ai.request.model": "m",
        "gen_ai.response.id": "r1",
        "scoregate.result": "block",
    }.items() <= read_attributes(request).items()
    assert scoring.trace_id.hex() == TRACE_ID
    assert TRACE_ID.encode() in dict(stack.read_records("decisions")[0].headers())["traceparent"]
    assert {event.name for event in scoring.events} == {"gen_ai.evaluation.result"}
    assert read_attributes(scoring.events[-1]) == {
        "gen_ai.evaluation.name": "names-york",
        "gen_ai.evaluation.score.value": 0.0,
        "gen_ai.evaluation.score.label": "fail",
    }
    assert "parcel" not in str(spans)


def test_server_error_sets_the_span_status(stack):
    spans = {}
    with run_collector(spans) as url, Provider() as provider:
        provider.set_response(b"not JSON")
        gateway = stack.start_gateway(
            provider.url, env=os.environ | {"OTEL_EXPORTER_OTLP_ENDPOINT": url}
        )
        post(gateway, path="responses?key=canary")
        post(gateway, path="vector_stores/v1/search")
        post(gateway, path="check")
        assert gateway.stop_process() == 0

    for name, expected_result in [
        ("POST /v1/vector_stores/{id}/search", "passed"),
        ("POST /v1/check", "invalid_request"),
    ]:
        assert read_attributes(spans[name])["scoregate.result"] == expected_result
    span = spans["POST /v1/responses"]
    assert span.status.code == span.status.STATUS_CODE_ERROR
    assert read_attributes(span)["error.type"] == "502"
    assert "canary" not in str(span)
