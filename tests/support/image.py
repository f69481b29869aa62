"""Runs the Dockerfile's steps and starts its command in a directory, with no container engine."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.deployed import (
    ROOT,
    read_dockerfile_instructions,
    read_image_variables,
    run_command,
)

_PREFIX = "/opt/scoregate"


def build_image(directory):
    """`directory` represents the image's root directory."""
    steps, source = dict(read_dockerfile_instructions()), directory / "src"
    source.mkdir()
    for line in (ROOT / ".dockerignore").read_text().splitlines():
        if line.startswith("!"):
            (source / line[1:]).parent.mkdir(exist_ok=True)
            copy = shutil.copytree if (ROOT / line[1:]).is_dir() else shutil.copy
            copy(ROOT / line[1:], source / line[1:])
    shell_functions = (
        f'python() {{ "{_find_python()}" "$@"; }}; pip() {{ "{sys.executable}" -m pip "$@"; }}'
    )
    [install_step] = [text for _, text in read_dockerfile_instructions() if " pip " in text]
    step = install_step.replace(_PREFIX, f"{directory}{_PREFIX}")
    run_command("sh", "-c", f"{shell_functions}; {steps['ARG']}; {step}", cwd=source)
    shutil.rmtree(source)


def start_container(directory, arguments, variables, log_path):
    """Start a non-root process with only `variables`, in a read-only working directory."""
    steps = dict(read_dockerfile_instructions())
    user, group = map(int, steps["USER"].split(":"))
    identity = {"user": user, "group": group, "extra_groups": []} if os.geteuid() == 0 else {}
    path = read_image_variables()["PATH"].replace("$PATH", os.defpath)
    variables = variables | {"PATH": path.replace(_PREFIX, f"{directory}{_PREFIX}"), "HOME": "/"}
    with log_path.open("wb") as file:
        return subprocess.Popen(
            ["scoregate", *arguments], env=variables, cwd="/", stdout=file, stderr=file, **identity
        )


def _find_python():
    """Return an interpreter that the image's user can run. Root's is often under /root."""
    if os.geteuid() != 0:
        return sys.executable
    system_python = shutil.which(
        name := "python{}.{}".format(*sys.version_info), path=f"/usr/local/bin:{os.defpath}"
    )
    return Path(system_python) if system_python else pytest.skip(f"needs a system-wide {name}")
