"""Runs the local stack until it is interrupted."""

import json
import shlex
import sys
import time
from contextlib import nullcontext
from pathlib import Path
from typing import NoReturn

from scoregate_processor.gateway.upstream import UpstreamClient
from scoregate_processor.local import samples
from scoregate_processor.local.kafka import LocalKafka
from scoregate_processor.local.ports import (
    HOST,
    is_port_free,
    iterate_free_ports,
    require_free_port,
)
from scoregate_processor.local.stack import run_stack
from scoregate_processor.worker.policy_watcher import PolicyWatcher
from scoregate_scorer.policy_source import PolicySource, format_names

_DEFAULT_KAFKA_PORT = 9092
_DEFAULT_POLICY_HEADER = "x-scoregate-policy"
_DEFAULT_POLICY_PATH = Path("policy-config.yaml")


def run_dev_stack(
    policy: Path | None,
    default_policy: str | None,
    policy_header: str | None,
    upstream: str | None,
    port: int,
    stream_mode: str,
    database_url: str,
    data_dir: Path | None,
) -> NoReturn:
    policy = policy or (
        _DEFAULT_POLICY_PATH if _DEFAULT_POLICY_PATH.exists() else samples.SAMPLE_POLICY_PATH
    )
    port = port or next(iterate_free_ports())
    # Validate the options before Kafka is downloaded and started.
    watcher = PolicyWatcher(PolicySource.from_path(policy, default_policy))
    watcher.load_stable_files()
    names = sorted(watcher.policies)
    policy_name, header_option = names[0], ""
    if watcher.source.is_directory:
        policy_header = policy_header or _DEFAULT_POLICY_HEADER
        policy_name = format_names(names)
        header_option = f" -H {shlex.quote(f'{policy_header}: {default_policy or names[0]}')}"
    if upstream:
        UpstreamClient(upstream)
    require_free_port(port)
    uses_default_port = port != _DEFAULT_KAFKA_PORT and is_port_free(_DEFAULT_KAFKA_PORT)
    kafka = LocalKafka(_DEFAULT_KAFKA_PORT if uses_default_port else 0, data_dir=data_dir)
    print("Starting Kafka, a gateway, a worker and the audit sink…", file=sys.stderr)
    with (
        nullcontext(upstream) if upstream else samples.serve_sample_provider() as provider,
        run_stack(
            kafka, policy, provider, port, database_url, stream_mode, default_policy, policy_header
        ) as stack,
    ):
        policy_source = (
            "built in; `scoregate init` writes your own"
            if policy == samples.SAMPLE_POLICY_PATH
            else policy
        )
        brokers_option = "" if uses_default_port else f" --brokers {kafka.brokers}"
        print(
            f"\nGateway   http://{HOST}:{port}/v1",
            f"Policy    {policy_name} ({policy_source})",
            f"Kafka     {kafka.brokers}",
            f"\nTry:\n{_build_curl_command(port, bool(upstream), header_option)}",
            f"  scoregate tail --from-start{brokers_option}",
            "  scoregate audit list",
            "\nEdits to the policy apply at once. Ctrl-C stops everything.",
            sep="\n",
            flush=True,
        )
        while True:
            stack.raise_if_exited()
            time.sleep(0.2)


def _build_curl_command(port: int, has_upstream: bool, header_option: str) -> str:
    sample = samples.SAMPLES[0]._replace(context=None)
    body = json.dumps(sample.build_request("YOUR-MODEL" if has_upstream else samples.SAMPLE_MODEL))
    authorization_option = ' -H "Authorization: Bearer $OPENAI_API_KEY"' if has_upstream else ""
    options = f"{authorization_option}{header_option} -d {shlex.quote(body)}"
    return f"  curl -i http://{HOST}:{port}{sample.path}{options}"
