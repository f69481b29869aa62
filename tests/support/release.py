"""The source of the first release, from the git history."""

import os
import subprocess
import sys
import tarfile
from io import BytesIO
from pathlib import Path

RELEASE_COMMIT = "00b66e6"
_SOURCE_DIRECTORIES = ("schemas", "scorer", "processor")


def extract_release(directory):
    """Return the variables under which `scoregate` runs the release, or None if git lacks it."""
    git = ["git", "-C", Path(__file__).parents[2]]
    try:
        subprocess.run([*git, "cat-file", "-e", RELEASE_COMMIT], check=True, capture_output=True)
    except FileNotFoundError, subprocess.CalledProcessError:
        return None
    archive = subprocess.check_output([*git, "archive", RELEASE_COMMIT, *_SOURCE_DIRECTORIES])
    with tarfile.open(fileobj=BytesIO(archive)) as source:
        source.extractall(directory)
    search_path = os.pathsep.join(str(directory / name) for name in _SOURCE_DIRECTORIES)
    environment = os.environ | {"PYTHONPATH": search_path}
    script = "import scoregate_processor; print(scoregate_processor.__file__)"
    module_path = subprocess.check_output([sys.executable, "-c", script], env=environment)
    assert module_path.startswith(bytes(directory))
    return environment
