"""The HTTP endpoints under load: the stub provider, Scoregate's gateways and the peers."""

import socket
import sys
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import orjson
import uvloop

from scoregate_processor.local.ports import iterate_free_ports
from tests.benchmarks import environments, load
from tests.benchmarks.harness import (
    RULES_POLICY,
    BenchmarkHarness,
    list_process_tree,
    read_cpu_seconds,
)
from tests.support.stack import wait_until


@dataclass
class Endpoint:
    harness: BenchmarkHarness
    ports: list[int]
    processes: dict[str, list]  # by role; the CPU time of all of them is measured
    checks_verdicts: bool = True
    topic_prefix: str | None = None
    header_lines: bytes = b""

    def create_client(self, *, stream=False):
        exchanges = self.harness.get_exchanges()[: load.STREAMED_EXCHANGE_COUNT if stream else None]
        requests = load.encode_requests(exchanges, self.header_lines, stream=stream)
        return load.LoadClient(self.ports, requests)

    def measure(self, run_load, seconds, *, stream=False, **load_options):
        """Return the latency in ms, and the CPU µs per request for each role and in total."""

        async def generate_load():
            async with client:
                return await run_load(client, seconds, **load_options)

        client = self.create_client(stream=stream)
        start_cpu_seconds = {
            role: read_cpu_seconds(*processes) for role, processes in self.processes.items()
        }
        start_bytes = self._measure_stored_bytes()
        start_time, latencies = time.monotonic(), uvloop.run(generate_load())
        results = {
            "per second": len(latencies) / (time.monotonic() - start_time),
            **load.compute_percentiles(latencies),
        }
        for role, processes in self.processes.items():
            results[role] = (
                (read_cpu_seconds(*processes) - start_cpu_seconds[role]) / len(latencies) * 1e6
            )
        if self.checks_verdicts:
            self.harness.assert_agreement(list(self.processes), client.outcomes)
        results["bytes"] = (self._measure_stored_bytes() - start_bytes) / len(latencies)
        return results | {"µs": sum(results[role] for role in self.processes)}

    def _measure_stored_bytes(self):
        """Return the size of the broker's segment files for this endpoint's topics."""
        files = self.harness.broker.open_files() if self.topic_prefix else []
        paths = {Path(file.path) for file in files if self.topic_prefix in file.path}
        return sum(path.stat().st_size for path in paths if path.suffix == ".log")

    def warm_up(self, seconds, client_count=4):
        seconds = self.harness.scale_amount(seconds)
        self.measure(load.run_closed_loop, seconds, client_count=client_count)
        return self


def _wait_until_listening(process, port):
    def is_listening():
        assert process.poll() is None, f"the server exited with status {process.returncode}"
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    wait_until(is_listening, 180, f"port {port}")


def _get_base_url(upstream):
    return f"http://127.0.0.1:{upstream.ports[0]}/v1"


@contextmanager
def run_provider(harness):
    port = next(iterate_free_ports())
    data_arguments = [harness.data_directory] if harness.data_directory else []
    with harness.run_process(
        sys.executable, "-m", "tests.benchmarks.provider", port, *data_arguments
    ) as process:
        _wait_until_listening(process, port)
        yield Endpoint(harness, [port], {"provider": [process]}, checks_verdicts=False)


@contextmanager
def run_scoregate(harness, upstream, gateway_count=1, gateway_env=None):
    with harness.create_stack() as stack:
        worker = stack.start_worker(RULES_POLICY)
        gateways = [
            stack.start_gateway(_get_base_url(upstream), env=gateway_env)
            for _ in range(gateway_count)
        ]
        ports = [int(gateway.url.rpartition(":")[2]) for gateway in gateways]
        roles = {"gateway": gateways, "worker": [worker], "broker": [harness.broker]}
        yield Endpoint(harness, ports, roles, topic_prefix=stack.cluster.topic_prefix)


@contextmanager
def run_litellm(harness, upstream):
    port, peers = next(iterate_free_ports()), environments.PEER_DIRECTORY
    program = environments.install_python_peer("litellm").with_name("litellm")
    options = ["--config", peers / "litellm.yaml", "--host", "127.0.0.1", "--port", port]
    options += ["--keepalive_timeout", 600]
    env = {
        "UPSTREAM": _get_base_url(upstream),
        "MASTER_KEY": load.API_KEY,
        "PYTHONPATH": str(peers),
    }
    with harness.run_process(
        program, *options, env=environments.build_offline_environment() | env
    ) as process:
        _wait_until_listening(process, port)
        yield Endpoint(harness, [port], {"proxy": list_process_tree(process)})


@contextmanager
def run_portkey(harness, upstream):
    """Portkey's gateway takes its provider and its guardrails from a header of each request."""
    port, peers = next(iterate_free_ports()), environments.PEER_DIRECTORY
    server = environments.install_node_peer("portkey") / "@portkey-ai/gateway/build/start-server.js"
    config = orjson.loads((peers / "portkey.json").read_bytes())
    config |= {"api_key": load.API_KEY, "custom_host": _get_base_url(upstream)}
    # A larger young generation lowers the CPU time of garbage collection.
    node = ["node", "--max-semi-space-size=64", "--require", peers / "portkey_listen.cjs"]
    with harness.run_process(
        *node, server, f"--port={port}", "--headless", env=environments.build_offline_environment()
    ) as process:
        _wait_until_listening(process, port)
        header_lines = b"x-portkey-config: %b\r\n" % orjson.dumps(config)
        yield Endpoint(harness, [port], {"proxy": [process]}, header_lines=header_lines)


@cache
def start_endpoints(harness):
    """Start and warm up the provider, Scoregate and the peers (by name) once."""
    provider, peers = harness.enter_context(run_provider(harness)), {}
    if harness.includes_peers:
        peers["Portkey"] = harness.enter_context(run_portkey(harness, provider)).warm_up(10)
        peers["LiteLLM"] = harness.enter_context(run_litellm(harness, provider)).warm_up(3)
    scoregate = harness.enter_context(run_scoregate(harness, provider))
    _warm_up_broker(harness, scoregate)
    return provider, scoregate, peers


def _warm_up_broker(harness, scoregate):
    """Send small batches until the broker's JIT compiler is nearly idle, for at most 50 s."""

    def read_compiler_seconds():
        seconds = 0
        for thread in harness.broker.threads():
            with suppress(OSError):  # the JVM stops idle threads
                if "Compiler" in Path(f"/proc/{thread.id}/comm").read_text():
                    seconds += thread.user_time + thread.system_time
        return seconds

    for _ in range(10):
        start_seconds = read_compiler_seconds()
        scoregate.warm_up(4, client_count=1).warm_up(1, client_count=32)
        if read_compiler_seconds() - start_seconds < harness.scale_amount(0.1):
            break
