"""The example of a replay on a Dask cluster in Kubernetes."""

from importlib import import_module

import click
import pytest

from scoregate_processor.cli import main
from scoregate_scorer.lint.load import lint_policy
from tests.support.deployed import DEPLOY_DIRECTORY, build_manifests, select_by_kind


@pytest.fixture(scope="module")
def manifests():
    return build_manifests(DEPLOY_DIRECTORY / "kubernetes/cluster")


@pytest.fixture(scope="module")
def templates(manifests):
    """The pod template of each Deployment and of the Job, by name."""
    workloads = select_by_kind("Deployment", manifests) | select_by_kind("Job", manifests)
    assert workloads.keys() == {"dask-scheduler", "dask-worker", "replay"}
    return {name: workload["spec"]["template"] for name, workload in workloads.items()}


@pytest.fixture(scope="module")
def containers(templates):
    return {name: template["spec"]["containers"][0] for name, template in templates.items()}


def parse_arguments(command, arguments):
    values, _, _ = command.make_parser(click.Context(command)).parse_args(list(arguments))
    return values


def select_pods(templates, labels):
    return {n for n, t in templates.items() if labels.items() <= t["metadata"]["labels"].items()}


def test_manifests_conform_to_the_kubernetes_schemas(manifests):
    schemas = pytest.importorskip("kubernetes_validate", reason="`make test-deploy` installs it")
    for manifest in manifests:
        schemas.validate(manifest, "1.34", strict=True)


def test_commands_accept_their_arguments_and_agree_on_addresses(manifests, templates, containers):
    scheduler, worker = (
        parse_arguments(
            import_module(f"distributed.cli.dask_{name}").main, containers[f"dask-{name}"]["args"]
        )
        for name in ("scheduler", "worker")
    )
    command_name, *arguments = containers["replay"]["args"]
    replay = parse_arguments(main.get_command(None, command_name), arguments)
    [(service_name, service)] = select_by_kind("Service", manifests).items()
    address = f"tcp://{service_name}:{service['spec']['ports'][0]['port']}"
    assert replay["scheduler_address"] == worker["scheduler"] == address
    assert select_pods(templates, service["spec"]["selector"]) == {"dask-scheduler"}
    for name, port in [
        ("dask-scheduler", scheduler["port"]),
        ("dask-worker", worker["worker_port"]),
    ]:
        assert containers[name]["ports"] == [{"name": "dask", "containerPort": int(port)}]


def test_pods_share_one_image_and_are_unprivileged(templates, containers):
    assert len({container["image"] for container in containers.values()}) == 1
    for name, template in templates.items():
        assert template["spec"]["securityContext"]["runAsNonRoot"]
        assert template["spec"]["automountServiceAccountToken"] is False
        assert containers[name]["securityContext"]["readOnlyRootFilesystem"]
        assert {"name": "tmp", "mountPath": "/tmp"} in containers[name]["volumeMounts"]


def test_workers_have_the_variables_of_the_client_and_the_scheduler_has_none(containers):
    assert containers["dask-worker"]["envFrom"] == containers["replay"]["envFrom"]
    assert "envFrom" not in containers["dask-scheduler"]


def test_only_the_clusters_own_pods_can_connect(manifests, templates):
    policy = select_by_kind("NetworkPolicy", manifests)["dask"]["spec"]
    [rule] = policy["ingress"]
    [peer] = rule["from"]
    assert peer.keys() == {"podSelector"}  # so it selects no pod of another namespace
    for selector in (policy["podSelector"], peer["podSelector"]):
        assert select_pods(templates, selector["matchLabels"]) == templates.keys()


def test_candidate_policy_has_no_lint_findings():
    path = DEPLOY_DIRECTORY / "kubernetes/cluster/policy-config.yaml"
    assert lint_policy(path.read_bytes(), path.name).findings == []
