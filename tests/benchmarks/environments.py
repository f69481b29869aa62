"""Each peer's pinned environment, installed on first use in the user's cache directory."""

import os
import shutil
import subprocess
import sys
from functools import cache

from platformdirs import user_cache_path

from tests.benchmarks.harness import BENCHMARK_DIRECTORY, print_progress

PEER_DIRECTORY = BENCHMARK_DIRECTORY / "peers"
INSTALL_DIRECTORY = user_cache_path("scoregate") / "peers"
_NODE_PACKAGES = {
    "promptfoo": "promptfoo@0.126.0",
    # With @hono/node-server 1.19, Portkey fails each request on immutable response headers.
    "portkey": "@portkey-ai/gateway@1.15.2 @hono/node-server@1.14.1 @hono/node-ws@1.2.0",
}

_OFFLINE = {
    "OTEL_SDK_DISABLED": "true",
    "GUARDRAILS_RUN_SYNC": "true",
    "LITELLM_MODE": "PRODUCTION",
    "LITELLM_LOG": "ERROR",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",
    "LITELLM_LOCAL_AUTOROUTER_PRESETS": "True",
    "LITELLM_LOCAL_BLOG_POSTS": "True",
    "LITELLM_LOCAL_POLICY_TEMPLATES": "True",
    "PROMPTFOO_DISABLE_TELEMETRY": "1",
    "PROMPTFOO_DISABLE_UPDATE": "1",
    "PROMPTFOO_DISABLE_REMOTE_GENERATION": "1",
    "NODE_ENV": "production",
}


@cache
def build_offline_environment():
    """Return variables with no user credentials, a separate HOME, and telemetry disabled."""
    home = INSTALL_DIRECTORY / "home"
    home.mkdir(parents=True, exist_ok=True)
    (home / ".guardrailsrc").write_text("enable_metrics=false\nuse_remote_inferencing=false\n")
    return {"PATH": os.environ["PATH"], "HOME": str(home), **_OFFLINE}


def install_python_peer(name):
    """Install the packages in peers/NAME.txt if necessary, and return their interpreter."""
    directory, requirements_path = INSTALL_DIRECTORY / name, PEER_DIRECTORY / f"{name}.txt"
    interpreter = directory / "bin/python"
    install_command = [
        interpreter,
        "-m",
        "pip",
        "install",
        "--quiet",
        "--no-deps",
        "--requirement",
        requirements_path,
    ]
    # Guardrails AI declares support only up to Python 3.13. The benchmark checks its verdicts.
    install_command.append("--ignore-requires-python")
    _install_if_outdated(
        directory,
        requirements_path.read_text(),
        [sys.executable, "-m", "venv", directory],
        install_command,
    )
    return interpreter


def install_node_peer(name):
    """Install the peer's packages if necessary, and return its node_modules directory."""
    directory, pins = INSTALL_DIRECTORY / name, _NODE_PACKAGES[name]
    if not shutil.which("npm"):
        sys.exit(f"{name} needs Node.js and npm; install them, or pass --no-peers")
    options = ["--ignore-scripts", "--omit=optional", "--no-audit", "--no-fund"]
    _install_if_outdated(
        directory, pins, ["npm", "install", "--prefix", directory, *options, *pins.split()]
    )
    return directory / "node_modules"


def _install_if_outdated(directory, pins, *commands):
    marker_path = directory / "benchmark-pins.txt"
    if not marker_path.exists() or marker_path.read_text() != pins:
        print_progress(f"  installing {directory}")
        for command in commands:
            subprocess.run(command, check=True, stdout=sys.stderr)
        marker_path.write_text(pins)
