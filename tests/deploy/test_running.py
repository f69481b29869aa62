"""The image's files, run as each platform would run them, under a real Prometheus.

Only addresses, ports, paths and the flush interval differ from deploy/. All stay on loopback.
"""

import json
import shutil
import subprocess
import tempfile
import urllib.error
import urllib.request
from contextlib import ExitStack
from pathlib import Path
from urllib.parse import urlencode

import pytest
import yaml

from scoregate_processor.local.ports import iterate_free_ports
from tests.support import deployed, image
from tests.support.deployed import DEPLOY_DIRECTORY, load_yaml, select_by_kind
from tests.support.events import VALID_ANSWER, write_policy
from tests.support.postgres import new_database, postgres  # noqa: F401
from tests.support.provider import Provider
from tests.support.stack import send_get_request, wait_until

pytestmark = [pytest.mark.long, pytest.mark.timeout(900)]


@pytest.fixture(scope="module")
def root():
    # Not tmp_path, which another user cannot enter.
    with tempfile.TemporaryDirectory(prefix="scoregate-image-") as directory:
        Path(directory).chmod(0o755)
        image.build_image(Path(directory))
        yield Path(directory)


def load_compose_containers():
    config = deployed.resolve_compose_config(
        SCOREGATE_UPSTREAM="http://provider.invalid/v1", COMPOSE_PROFILES="archive"
    )
    return deployed.list_compose_containers(config)


def load_kubernetes_containers():
    manifests = deployed.build_manifests_with_archive()
    config_maps = {
        item["metadata"]["name"]: item["data"]
        for item in select_by_kind("ConfigMap", manifests).values()
    }
    return deployed.list_pod_containers(manifests, config_maps)


class Installation:
    def __init__(self, root, stack, exit_stack):
        self.root, self.stack, self.exit_stack = root, stack, exit_stack
        self.ports, self.processes, self._free_ports = {}, {}, iterate_free_ports()
        self.ports["api"] = next(self._free_ports)
        self.mount = root / stack.cluster.topic_prefix
        self.mount.mkdir()
        (self.mount / "policy-config.yaml").symlink_to("..data/policy-config.yaml")
        self.mount_policy(DEPLOY_DIRECTORY / "live-policy/policy-config.yaml")

    def mount_policy(self, file):
        """Update the policy as the kubelet does: write a new directory, then replace a symlink."""
        directory = Path(tempfile.mkdtemp(dir=self.mount))
        directory.chmod(0o755)
        shutil.copy(file, directory / "policy-config.yaml")
        (self.mount / "..next").symlink_to(directory.name)
        (self.mount / "..next").replace(self.mount / "..data")

    def start_service(self, name, container, **overrides):
        self.ports[name] = next(self._free_ports)
        overrides |= {"SCOREGATE_HOST": "127.0.0.1", "SCOREGATE_METRICS_PORT": self.ports[name]}
        variables = {
            key: str(overrides.get(key, value)) for key, value in container.variables.items()
        }
        variables["SCOREGATE_PORT"] = str(self.ports["api"])
        variables["SCOREGATE_FLUSH_INTERVAL"] = "1"
        variables["SCOREGATE_TOPIC_PREFIX"] = self.stack.cluster.topic_prefix
        arguments = [
            argument.replace("/etc/scoregate", str(self.mount)) for argument in container.arguments
        ]
        self._register_process(
            name, image.start_container(self.root, arguments, variables, self._get_log_path(name))
        )

    def start_prometheus(self, command):
        config = load_yaml("prometheus/prometheus.yml")
        config["global"] = {"scrape_interval": "1s", "evaluation_interval": "1s"}
        config["rule_files"] = [
            str(DEPLOY_DIRECTORY / "prometheus" / name) for name in config["rule_files"]
        ]
        [job] = config["scrape_configs"]
        names = job.pop("dns_sd_configs")[0]["names"]
        job["static_configs"] = [{"targets": [f"127.0.0.1:{self.ports[name]}" for name in names]}]
        (self.stack.directory / "prometheus.yml").write_text(yaml.safe_dump(config))
        port = self.ports["prometheus"] = next(self._free_ports)
        command = [*command, "--config.file=prometheus.yml", "--storage.tsdb.path=data"]
        command.append(f"--web.listen-address=127.0.0.1:{port}")
        with self._get_log_path("prometheus").open("wb") as log:
            self._register_process(
                "prometheus", subprocess.Popen(command, cwd=self.stack.directory, stderr=log)
            )

    def is_ready(self, name, path="/readyz"):
        assert self.processes[name].poll() is None, self._get_log_path(name).read_text()
        return send_get_request(f"http://127.0.0.1:{self.ports[name]}{path}")[0] == 200

    def stop_service(self, name):
        self.processes[name].terminate()
        return self.processes[name].wait(30)

    def send_request(self, text):
        """Return the HTTP status of a request whose answer is `text`."""
        body = json.dumps({"model": "m", "messages": [{"role": "user", "content": text}]}).encode()
        url = f"http://127.0.0.1:{self.ports['api']}/v1/chat/completions"
        request = urllib.request.Request(url, body, {"content-type": "application/json"})
        try:
            with urllib.request.urlopen(request, timeout=40) as response:
                return response.status
        except urllib.error.HTTPError as error:
            return error.code

    def fetch_prometheus_data(self, path):
        status, text = send_get_request(
            f"http://127.0.0.1:{self.ports['prometheus']}/api/v1/{path}"
        )
        assert status == 200, text
        return json.loads(text)["data"]

    def query_values(self, text):
        """Return the query's values, excluding NaN."""
        text = text.replace("$namespace", "compose").replace("$__rate_interval", "5m")
        results = self.fetch_prometheus_data(f"query?{urlencode({'query': text})}")["result"]
        return [float(item["value"][1]) for item in results if item["value"][1] != "NaN"]

    def list_active_alerts(self):
        """The alerts that are pending or firing."""
        [group] = self.fetch_prometheus_data("rules")["groups"]
        assert not [rule for rule in group["rules"] if rule.get("lastError")]
        return {
            rule["name"].removeprefix("Scoregate") for rule in group["rules"] if rule.get("alerts")
        }

    def _register_process(self, name, process):
        self.processes[name] = process
        self.exit_stack.callback(process.wait)
        self.exit_stack.callback(process.kill)

    def _get_log_path(self, name):
        return self.stack.directory / f"{name}.log"


@pytest.fixture(params=[load_compose_containers, load_kubernetes_containers])
def installation(request, stack, postgres):  # noqa: F811
    containers, prometheus = request.param(), deployed.require_tool("prometheus")
    with Provider() as provider, new_database(postgres) as db, ExitStack() as exit_stack:
        installation = Installation(request.getfixturevalue("root"), stack, exit_stack)
        overrides = {"SCOREGATE_UPSTREAM": provider.url, "SCOREGATE_DB": db}
        (volume := Path(tempfile.mkdtemp(dir=installation.root))).chmod(0o777)
        overrides["SCOREGATE_ARCHIVE"] = volume / "archive"
        for name, container in containers.items():
            installation.start_service(
                name, container, SCOREGATE_BROKERS=stack.cluster.brokers, **overrides
            )
        wait_until(lambda: all(map(installation.is_ready, containers)), 120)
        installation.start_prometheus(prometheus)
        wait_until(lambda: installation.is_ready("prometheus", "/-/ready"))
        yield installation


def write_failing_policy(path, url):
    """The policy's webhook fails, and its threshold requires documents that no request has."""
    webhook = {"type": "webhook", "config": {"url": url}}
    return write_policy(
        path, version="2", assertions=[webhook], thresholds={"min_faithfulness": 0.5}
    )


def test_installation_checks_answers_reloads_alerts_fills_the_dashboard_and_stops(
    installation, stack, tmp_path
):
    wait_until(lambda: installation.query_values("sum(up)") == [4])
    assert [
        installation.send_request(VALID_ANSWER),
        installation.send_request("Lorem ipsum dolor"),
    ] == [
        200,
        400,
    ]
    wait_until(
        lambda: (
            installation.query_values('scoregate_audit_stored_total{table="audit_decisions"}')
            == [2]
        )
    )
    assert installation.query_values("namespace:scoregate_audit_lag:sum")
    archived = 'scoregate_archive_stored_total{table="decisions"}'
    wait_until(lambda: installation.query_values(archived) == [2])
    wait_until(lambda: installation.query_values("namespace:scoregate_archive_backlog:sum") == [0])
    # The rules tell the three consumer groups apart by these metrics.
    for metric in "policy_info", "audit_database_up", "archive_store_up":
        assert installation.query_values(f"count(scoregate_{metric})") == [1]
    wait_until(lambda: stack.fetch_lag("workers") == 0)  # as KEDA reads it
    wait_until(lambda: installation.list_active_alerts() == set())

    missing_url = f"http://127.0.0.1:{installation.ports['audit']}/no-such-path"
    installation.mount_policy(write_failing_policy(tmp_path / "failing.yaml", missing_url))
    wait_until(lambda: installation.query_values('scoregate_policy_info{version="2"}'))
    assert installation.send_request(VALID_ANSWER) == 503
    stack.produce_records("responses", [b"no event"])
    installation.mount_policy(write_policy(tmp_path / "bad.yaml", no_such_rule=1))
    expected = {"RemoteCallsFailing", "CheckErrors", "UnscoredThresholds", "Timeouts"}
    expected |= {"DeadLetters", "PolicyRejected"}
    wait_until(lambda: installation.list_active_alerts() >= expected, description=expected)
    wait_until(lambda: all(map(installation.query_values, deployed.list_panel_queries())))

    assert [*map(installation.stop_service, ("worker", "audit", "archive"))] == [0, 0, 0]
    expected = {"NoWorkers", "AuditStopped", "ArchiveStopped"}
    wait_until(lambda: installation.list_active_alerts() >= expected, description=expected)
    assert installation.stop_service("gateway") == 0
