"""Reads the files in deploy/, directly or through the tools that users run on them."""

import json
import os
import re
import shutil
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

import pytest
import yaml

ROOT = Path(__file__).parents[2]
DEPLOY_DIRECTORY = ROOT / "deploy"
OPERATIONS_PAGE = ROOT / "docs/operations.md"


@dataclass
class Container:
    arguments: list[str]
    variables: dict[str, str]


def load_yaml(name):
    return yaml.safe_load((DEPLOY_DIRECTORY / name).read_text())


def require_tool(*commands):
    """Return the first of `commands` that is installed, or skip the test."""
    for command in map(str.split, commands):
        if shutil.which(command[0]) and (command[0] != "docker" or _has_plugin(command)):
            return command
    pytest.skip(f"needs {' or '.join(commands)}")


def _has_plugin(command):
    return subprocess.run([*command, "version"], capture_output=True).returncode == 0


def run_command(*command, **options):
    process = subprocess.run(command, capture_output=True, text=True, **options)
    assert process.returncode == 0, process.stdout + process.stderr
    return process.stdout


def read_dockerfile_instructions():
    """Return the Dockerfile as pairs of an instruction and its arguments."""
    lines = (DEPLOY_DIRECTORY / "Dockerfile").read_text().replace("\\\n", "").splitlines()
    return [tuple(line.split(maxsplit=1)) for line in lines if line and line[0] != "#"]


def read_image_variables():
    pairs = [
        pair
        for instruction, arguments in read_dockerfile_instructions()
        if instruction == "ENV"
        for pair in arguments.split()
    ]
    return dict(pair.split("=", 1) for pair in pairs)


def resolve_compose_config(**variables):
    command = require_tool("docker compose", "docker-compose")
    env = {name: os.environ[name] for name in ("PATH", "HOME")} | variables
    files = "--env-file", os.devnull, "--file", DEPLOY_DIRECTORY / "compose.yaml"
    return json.loads(run_command(*command, *files, "config", "--format=json", env=env))


def list_compose_containers(config):
    return {
        name: Container(service["command"], read_image_variables() | service["environment"])
        for name, service in config["services"].items()
        if "build" in service
    }


def build_manifests(directory=DEPLOY_DIRECTORY / "kubernetes"):
    manifests = run_command(*require_tool("kustomize"), "build", directory)
    return list(yaml.safe_load_all(manifests))


def build_edited_manifests(name, replacements):
    """Build a copy of deploy/ with `replacements` applied to one file."""
    with tempfile.TemporaryDirectory() as directory:
        copy = shutil.copytree(DEPLOY_DIRECTORY, Path(directory, "deploy"))
        text = (copy / name).read_text()
        for old, new in replacements.items():
            assert old in text
            text = text.replace(old, new)
        (copy / name).write_text(text)
        return build_manifests(copy / "kubernetes")


def build_manifests_with_archive():
    return build_edited_manifests("kubernetes/kustomization.yaml", {"# - archive": "- archive"})


def read_manifests():
    """Return the manifests of the services as written, without running kustomize."""
    directory = DEPLOY_DIRECTORY / "kubernetes"
    paths = sorted([*directory.glob("*.yaml"), *directory.glob("archive/*.yaml")])
    return [manifest for path in paths for manifest in yaml.safe_load_all(path.read_text())]


def select_by_kind(kind, manifests):
    matches = (manifest for manifest in manifests if manifest["kind"] == kind)
    return {
        manifest["metadata"]["name"].removeprefix("scoregate-"): manifest for manifest in matches
    }


def get_pod_specs(manifests):
    deployments = select_by_kind("Deployment", manifests)
    return {
        name: deployments[name]["spec"]["template"]["spec"] for name in deployments.keys() - {"any"}
    }


def list_pod_containers(manifests, config_maps):
    """`config_maps` has each ConfigMap's data. A Secret's variable gets the Secret's name."""
    containers = {}
    for name, pod in get_pod_specs(manifests).items():
        [container], variables = pod["containers"], read_image_variables()
        for source in container["envFrom"]:
            variables |= (
                config_maps[source["configMapRef"]["name"]] if "configMapRef" in source else {}
            )
        for variable in container.get("env", ()):
            variables[variable["name"]] = variable["valueFrom"]["secretKeyRef"]["name"]
        containers[name] = Container(container["args"], variables)
    return containers


def load_rules():
    return [
        rule for group in load_yaml("prometheus/alerts.yml")["groups"] for rule in group["rules"]
    ]


def load_alerts():
    return {rule["alert"]: rule for rule in load_rules() if "alert" in rule}


def load_dashboard():
    return json.loads((DEPLOY_DIRECTORY / "grafana/dashboards/scoregate.json").read_text())


def list_panel_queries():
    return [target["expr"] for panel in load_dashboard()["panels"] for target in panel["targets"]]


def find_metric_names(text):
    return set(re.findall(r"(?<![\w:])scoregate_\w+", text))
