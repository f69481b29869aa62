import pytest

from scoregate_processor.gateway import listener
from scoregate_processor.kafka import group_consumer
from tests.support.deployed import (
    build_edited_manifests,
    build_manifests,
    build_manifests_with_archive,
    get_pod_specs,
    load_yaml,
    read_image_variables,
    select_by_kind,
)

WORKER_DRAIN_SECONDS = group_consumer.DRAIN_AND_COMMIT_TIMEOUT_SECONDS
GATEWAY_DRAIN_SECONDS = listener.CLOSE_NOTICE_TIMEOUT_SECONDS + listener.DRAIN_TIMEOUT_SECONDS
MARGIN_SECONDS = 15  # to flush, and to close the Kafka clients


@pytest.fixture(scope="module")
def manifests():
    return build_manifests_with_archive()


def test_the_archive_is_optional_and_takes_its_settings_from_a_secret(manifests):
    default_manifests = build_manifests()
    [deployment] = [manifest for manifest in manifests if manifest not in default_manifests]
    assert deployment["metadata"]["name"] == "scoregate-archive"
    pods = get_pod_specs(manifests)
    [archive], [audit] = pods["archive"]["containers"], pods["audit"]["containers"]
    assert archive["image"] == audit["image"]
    assert archive["envFrom"] == [audit["envFrom"][0], {"secretRef": {"name": "scoregate-archive"}}]


def test_manifests_conform_to_the_kubernetes_schemas(manifests):
    schemas = pytest.importorskip("kubernetes_validate", reason="`make test-deploy` installs it")
    for manifest in manifests:
        if manifest["kind"] not in ("ScaledObject", "PodMonitor"):
            schemas.validate(manifest, "1.34", strict=True)


def test_scaled_object_conforms_to_the_keda_schema(manifests):
    keda = pytest.importorskip(
        "cloudcoil.models.keda.v1alpha1", reason="`make test-deploy` installs it"
    )
    spec = select_by_kind("ScaledObject", manifests)["worker"]["spec"]
    parsed = keda.ScaledObjectSpec.model_validate(spec, strict=True)
    assert parsed.model_dump(by_alias=True, exclude_unset=True) == spec  # no field was dropped


def test_pods_are_unprivileged_and_have_probes_and_no_service_links(manifests):
    assert get_pod_specs(manifests).keys() == {"worker", "gateway", "audit", "archive"}
    for pod in get_pod_specs(manifests).values():
        [container] = pod["containers"]
        ports = {port["name"]: str(port["containerPort"]) for port in container["ports"]}
        assert pod["enableServiceLinks"] is False
        assert pod["securityContext"]["runAsNonRoot"]
        assert container["securityContext"]["readOnlyRootFilesystem"]
        for probe in ("startupProbe", "livenessProbe", "readinessProbe"):
            port = ports[container[probe]["httpGet"]["port"]]
            assert port == read_image_variables()["SCOREGATE_METRICS_PORT"]


def test_each_selector_matches_its_deployments_pods(manifests):
    deployments = select_by_kind("Deployment", manifests)
    labels = {
        name: deployments[name]["spec"]["template"]["metadata"]["labels"] for name in deployments
    }

    def select_pods(kind, name):
        selector = select_by_kind(kind, manifests)[name]["spec"]["selector"]
        required_labels = selector.get("matchLabels", selector).items()
        return {name for name in labels if required_labels <= labels[name].items()}

    assert (
        select_pods("Service", "gateway")
        == select_pods("PodDisruptionBudget", "gateway")
        == {"gateway"}
    )
    assert select_pods("PodDisruptionBudget", "worker") == {"worker"}
    assert select_pods("PodMonitor", "scoregate") == labels.keys()


def test_grace_periods_exceed_the_drain_timeouts(manifests):
    services = load_yaml("compose.yaml")["services"]
    pre_stop_seconds = get_pod_specs(manifests)["gateway"]["containers"][0]["lifecycle"]["preStop"][
        "sleep"
    ]["seconds"]
    for name, pod in get_pod_specs(manifests).items():
        drain_seconds, delay_seconds = (
            (GATEWAY_DRAIN_SECONDS, pre_stop_seconds)
            if name == "gateway"
            else (WORKER_DRAIN_SECONDS, 0)
        )
        assert (
            pod["terminationGracePeriodSeconds"] >= delay_seconds + drain_seconds + MARGIN_SECONDS
        )
        assert (
            int(services[name]["stop_grace_period"].removesuffix("s"))
            >= drain_seconds + MARGIN_SECONDS
        )


def test_a_new_policy_changes_its_config_map_and_no_pod():
    manifests = build_manifests()
    edited_manifests = build_edited_manifests("live-policy/policy-config.yaml", {"0.1.0": "0.2.0"})
    assert [
        manifest["metadata"]["name"] for manifest in edited_manifests if manifest not in manifests
    ] == ["scoregate-policy"]
    mounts = get_pod_specs(manifests)["worker"]["containers"][0]["volumeMounts"]
    assert [mount.get("subPath") for mount in mounts if mount["name"] == "policy"] == [None]


def test_each_pod_has_a_writable_temporary_directory(manifests):
    for pod in get_pod_specs(manifests).values():
        assert {"name": "tmp", "mountPath": "/tmp"} in pod["containers"][0]["volumeMounts"]
        assert {"name": "tmp", "emptyDir": {}} in pod["volumes"]


def test_keda_follows_the_settings_and_never_scales_to_zero():
    settings = {"kafka.kafka.svc": "b.invalid", "PREFIX=scoregate": "PREFIX=a.b", "=12": "=48"}
    edited_manifests = build_edited_manifests("kubernetes/kustomization.yaml", settings)
    spec = select_by_kind("ScaledObject", edited_manifests)["worker"]["spec"]
    lag = spec["triggers"][0]["metadata"]
    assert (spec["minReplicaCount"], spec["maxReplicaCount"]) == (2, 48)
    assert lag["bootstrapServers"] == "b.invalid:9092"
    assert (lag["topic"], lag["consumerGroup"]) == ("a.b.responses", "a.b.workers")
    assert "replicas" not in select_by_kind("Deployment", edited_manifests)["worker"]["spec"]


def test_without_the_components_no_operator_is_needed():
    edited_manifests = build_edited_manifests(
        "kubernetes/kustomization.yaml", {"  - keda\n  - pod-monitor\n": ""}
    )
    assert {manifest["apiVersion"] for manifest in edited_manifests} == {
        "v1",
        "apps/v1",
        "policy/v1",
    }
    assert select_by_kind("Deployment", edited_manifests)["worker"]["spec"]["replicas"] == 2
