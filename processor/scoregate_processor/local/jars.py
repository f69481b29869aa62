"""Apache Kafka's jars: downloaded once, and checked against their pinned hashes at every start.

jars.sha256 is the runtime closure of org.apache.kafka:kafka_2.13, in `sha256sum` format with Maven
repository paths, plus slf4j-simple for its logs.
"""

import hashlib
import os
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPException
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.request import urlopen

from platformdirs import user_cache_path

from scoregate_schemas.errors import ScoregateError

MIRROR_VARIABLE = "SCOREGATE_MAVEN_REPOSITORY"


def get_kafka_jars() -> list[Path]:
    lines = Path(__file__).with_name("jars.sha256").read_text().splitlines()
    pins = {path: digest for digest, path in map(str.split, lines)}
    return fetch_jars(pins, user_cache_path("scoregate") / "kafka")


def fetch_jars(pins: Mapping[str, str], cache_directory: Path) -> list[Path]:
    """Return the cached file for each repository path. Download missing or corrupted files."""
    files = {path: cache_directory / Path(path).name for path in pins}
    missing_paths = [path for path, file in files.items() if not _has_digest(file, pins[path])]
    if missing_paths:
        # Imported here, since only the first start needs them.
        from jgo.constants import MAVEN_CENTRAL_URL
        from rich.console import Console
        from rich.progress import track

        repository = (os.environ.get(MIRROR_VARIABLE) or MAVEN_CENTRAL_URL).rstrip("/")
        console = Console(stderr=True)
        with ThreadPoolExecutor(6) as pool:
            results = pool.map(
                lambda path: _save_jar(
                    _download_jar(f"{repository}/{path}", pins[path]), files[path]
                ),
                missing_paths,
            )
            title, is_hidden = "Downloading Apache Kafka, once", not console.is_terminal
            list(track(results, title, len(missing_paths), console=console, disable=is_hidden))
    return list(files.values())


def _has_digest(file: Path, digest: str) -> bool:
    return file.is_file() and hashlib.sha256(file.read_bytes()).hexdigest() == digest


def _download_jar(url: str, digest: str) -> bytes:
    try:
        with urlopen(url, timeout=20) as response:
            content: bytes = response.read()
    except (OSError, HTTPException, ValueError) as error:
        raise ScoregateError(
            f"cannot download {url}: {error}. The local Kafka needs the network for its first "
            f"start; to use a Maven mirror, set {MIRROR_VARIABLE}"
        ) from error
    if hashlib.sha256(content).hexdigest() != digest:
        raise ScoregateError(f"{url} does not match its pinned SHA-256, so it was discarded")
    return content


def _save_jar(content: bytes, file: Path) -> None:
    """Write atomically, so that an interrupted or concurrent start never reads a partial jar."""
    file.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=file.parent) as directory:
        staged_file = Path(directory, file.name)
        staged_file.write_bytes(content)
        staged_file.replace(file)
