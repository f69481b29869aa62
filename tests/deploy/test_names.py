"""Every command, option, variable and metric named in deploy/ and operations.md exists."""

import re
import shlex
from importlib import import_module

import click
import pytest
from prometheus_client import REGISTRY, CollectorRegistry

from scoregate_processor.cli.root import COMMANDS, main
from scoregate_processor.client.client_metrics import ClientMetrics
from scoregate_processor.worker.histogram import LockFreeHistogram
from scoregate_scorer import Scorer
from tests.support import deployed
from tests.support.deployed import DEPLOY_DIRECTORY, OPERATIONS_PAGE, ROOT, load_yaml

FILES = [path for path in DEPLOY_DIRECTORY.rglob("*") if path.is_file() and not path.match("*.env")]
TEXT = "\n".join(path.read_text() for path in [*FILES, OPERATIONS_PAGE])
SUFFIXES = {"counter": ["_total"], "gauge": [""], "histogram": ["_bucket", "_sum", "_count"]}
ADDED_LABELS = {"namespace", "job", "instance", "worker", "le"}


def resolve_command(arguments):
    """Return the subcommand that `arguments` select, and the remaining arguments."""
    command, arguments = main, list(arguments)
    while isinstance(command, click.Group):
        command = command.get_command(None, name := arguments.pop(0))
        assert command, f"there is no command {name}"
    return command, arguments


def list_options(command):
    subcommands = command.commands.values() if isinstance(command, click.Group) else ()
    own_options = [option for option in command.params if isinstance(option, click.Option)]
    return own_options + [
        option for subcommand in subcommands for option in list_options(subcommand)
    ]


def list_containers():
    [settings] = load_yaml("kubernetes/kustomization.yaml")["configMapGenerator"]
    config_maps = {settings["name"]: dict(pair.split("=", 1) for pair in settings["literals"])}
    return {
        "compose": deployed.list_compose_containers(load_yaml("compose.yaml")),
        "kubernetes": deployed.list_pod_containers(deployed.read_manifests(), config_maps),
    }


def get_label_names(collector):
    is_lock_free = isinstance(collector, LockFreeHistogram)
    return list(collector._label_names if is_lock_free else collector._labelnames)


@pytest.fixture(scope="module")
def registered_metrics():
    """Each metric's type and labels."""
    # The gateway command registers the client's metrics in REGISTRY at startup.
    client_registry = CollectorRegistry()
    ClientMetrics(client_registry)
    collectors = {*client_registry._collector_to_names}
    source = ROOT / "processor"
    for path in source.rglob("*.py"):
        if re.search(r"^from prometheus_client|SinkMetrics\(", path.read_text(), re.M):
            import_module(".".join(path.relative_to(source).with_suffix("").parts))
    return {
        family.name: (family.type, get_label_names(collector))
        for collector in collectors | REGISTRY._collector_to_names.keys()
        for family in collector.collect()
        if family.name.startswith("scoregate_")
    }


@pytest.fixture(scope="module")
def labels_by_series(registered_metrics):
    """The labels of each name that a query may use."""
    kinds = registered_metrics.items()
    return {name + suffix: labels for name, (kind, labels) in kinds for suffix in SUFFIXES[kind]}


@pytest.mark.parametrize("platform", ["compose", "kubernetes"])
def test_each_containers_command_accepts_its_arguments_and_variables(platform):
    containers = list_containers()[platform]
    assert containers.keys() == {"worker", "gateway", "audit", "archive"}
    known_variables = set()
    for container in containers.values():
        command, arguments = resolve_command(container.arguments)
        _, extra_arguments, given_options = command.make_parser(click.Context(command)).parse_args(
            arguments
        )
        assert not extra_arguments
        for option in list_options(command):
            known_variables.add(option.envvar)
            assert (
                not option.required
                or option in given_options
                or option.envvar in container.variables
            )
        assert container.variables["SCOREGATE_HOST"] == "0.0.0.0"
    assert {
        name for container in containers.values() for name in container.variables
    } - known_variables == {"PATH", "XDG_STATE_HOME", "XDG_CACHE_HOME"}


def test_each_variable_and_option_that_is_mentioned_exists():
    options = [option for name in COMMANDS for option in list_options(main.get_command(None, name))]
    assert set(re.findall(r"SCOREGATE_[A-Z_]+", TEXT)) <= {option.envvar for option in options}
    assert set(re.findall(r"`(--[\w-]+)", TEXT)) <= {
        name for option in options for name in option.opts
    }


def test_each_command_line_that_is_mentioned_parses():
    lines = re.findall(r"(?:`|^| -- |exec audit )scoregate ([^`\n#]+)", TEXT, re.M)
    assert len(lines) > 5
    for line in lines:
        command, arguments = resolve_command(shlex.split(line))
        assert not command.make_parser(click.Context(command)).parse_args(arguments)[1]


def test_each_metric_that_is_mentioned_exists(registered_metrics, labels_by_series):
    assert deployed.find_metric_names(TEXT) <= labels_by_series.keys() | registered_metrics.keys()


def test_queries_use_only_series_and_labels_that_exist(labels_by_series):
    recorded = {rule["record"] for rule in deployed.load_rules() if "record" in rule}
    for query in [
        *deployed.list_panel_queries(),
        *(rule["expr"] for rule in deployed.load_rules()),
    ]:
        labels = {
            label for name in deployed.find_metric_names(query) for label in labels_by_series[name]
        }
        used_labels = set(re.findall(r'(\w+)(?:=|!=|=~)"', query))
        used_labels.update(
            *(names.split(", ") for names in re.findall(r"(?:by|on) \(([^)]+)\)", query))
        )
        assert used_labels <= labels | ADDED_LABELS, query
        assert set(re.findall(r"\w+:\w+:\w+", query)) <= recorded


def test_the_catalogue_lists_each_metric_with_its_type_and_labels(registered_metrics):
    rows = re.findall(
        r"^\| `(scoregate_\w+)(?:\{(.*?)\})?` \| (\w+) ", OPERATIONS_PAGE.read_text(), re.M
    )
    assert {name: (kind, labels) for name, labels, kind in rows} == {
        name + "_total" * (kind == "counter"): (kind, ",".join(labels))
        for name, (kind, labels) in registered_metrics.items()
    }


def test_the_alert_table_matches_each_rules_severity_and_runbook():
    rows = re.findall(
        r"^\| `(Scoregate\w+)` \| (\w+) \|.*\| (.+) \|$", OPERATIONS_PAGE.read_text(), re.M
    )
    assert rows == [
        (name, rule["labels"]["severity"], rule["annotations"]["runbook"])
        for name, rule in deployed.load_alerts().items()
    ]


def test_the_deployed_policy_compiles():
    assert (
        Scorer.from_file(DEPLOY_DIRECTORY / "live-policy/policy-config.yaml").policy.pack.name
        == "live"
    )
