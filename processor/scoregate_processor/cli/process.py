"""`scoregate process`: runs one worker, or a supervisor of several."""

import re
from pathlib import Path

import click

from scoregate_processor.cli.options import (
    ServiceOptions,
    add_kafka_options,
    add_policy_options,
    add_service_options,
    add_tenant_option,
)
from scoregate_processor.kafka.config import Cluster


@click.command("process")
@add_policy_options
@click.option(
    "--shadow",
    "shadow_name",
    metavar="NAME",
    help="Decide no request: write to the replays topic, with this replay id.",
)
@add_tenant_option
@click.option("--group", "group_id", help="The consumer group.", show_default="PREFIX.workers")
@click.option(
    "--replace-group",
    "replaced_group_id",
    metavar="GROUP",
    help="A stopped group to take over from, at its committed offsets.",
)
@click.option(
    "--workers",
    "worker_count",
    type=click.IntRange(1, 256),
    default=1,
    help="Worker processes; use one per core.",
)
@click.option(
    "--max-in-flight",
    type=click.IntRange(1),
    default=1024,
    help="Unfinished events per process and policy.",
)
@click.option(
    "--max-in-flight-mib", type=click.IntRange(1), default=32, help="Their total size per process."
)
@add_service_options
@add_kafka_options
def command(
    policy: Path,
    default_policy: str | None,
    shadow_name: str | None,
    tenant: str | None,
    group_id: str | None,
    replaced_group_id: str | None,
    worker_count: int,
    max_in_flight: int,
    max_in_flight_mib: int,
    service: ServiceOptions,
    cluster: Cluster,
) -> None:
    """Score the responses topic and publish decisions.

    Each policy reloads when its file changes, or on SIGHUP. SIGTERM drains and exits 0.

    \b
    Example:
      scoregate process --policy policy-config.yaml --workers 4 --metrics-port 9100
      scoregate process --policy policies --default-policy support
      scoregate process --policy candidate.yaml --shadow trial
    """
    from scoregate_processor.kafka.assignment import InFlightLimits
    from scoregate_processor.runtime.file_limit import raise_open_file_limit
    from scoregate_processor.runtime.loop import run_service
    from scoregate_processor.worker.group_ownership import get_default_group_id
    from scoregate_processor.worker.policy_watcher import PolicyWatcher
    from scoregate_processor.worker.service import WorkerConfig, WorkerService
    from scoregate_processor.worker.shadow import format_shadow_group_id
    from scoregate_processor.worker.supervisor import WorkerSupervisor
    from scoregate_scorer.policy_source import PolicySource

    if shadow_name is None:
        if tenant is not None:
            raise click.UsageError("--tenant needs --shadow: a live worker decides every event.")
        group_id = group_id or get_default_group_id(cluster)
    elif not re.fullmatch(r"[A-Za-z0-9._-]{1,128}", shadow_name):
        raise click.UsageError("--shadow must be 1 to 128 letters, digits and ._- characters.")
    elif replaced_group_id:
        raise click.UsageError("--replace-group cannot be used with --shadow.")
    else:
        group_id = format_shadow_group_id(cluster, group_id, shadow_name)
    raise_open_file_limit()  # before the policy is compiled, which sizes its connection pools
    limits = InFlightLimits(max_in_flight, max_in_flight_mib * 2**20)
    config = WorkerConfig(cluster, group_id, limits, replaced_group_id, shadow_name)
    source = PolicySource.from_path(policy, default_policy, tenant, is_candidate=bool(shadow_name))
    policy_watcher = PolicyWatcher(source)
    policy_watcher.load_stable_files()
    metrics_socket = service.bind_metrics_socket()
    runner = (
        WorkerService(config, policy_watcher)
        if worker_count == 1
        else WorkerSupervisor(config, policy_watcher, worker_count, service.configure_logging)
    )
    run_service(lambda stop_event: runner.run_until_stopped(stop_event, metrics_socket))
