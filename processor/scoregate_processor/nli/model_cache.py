"""Finds a model by hub name or directory, and keeps its converted form in the user's cache."""

import hashlib
import logging
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory

from platformdirs import user_cache_path

from scoregate_processor.nli.labels import read_label_indices
from scoregate_schemas.errors import InputError, ScoregateError

log = logging.getLogger(__name__)

# Increment this when the output format of `convert_model` changes.
FORMAT_VERSION = 2


def get_converted_model(model: str) -> Path:
    """Return the directory for `CrossEncoder`. Once that is cached, no network is needed."""
    source = Path(model)
    if (source / "scoregate.onnx").is_file():
        return source
    target = user_cache_path("scoregate") / "nli" / _build_cache_name(model)
    if not target.is_dir():
        if not find_spec("transformers"):
            raise ScoregateError(f"converting {model} needs the nli extra: pip install '.[nli]'")
        read_label_indices(source / "config.json" if source.is_dir() else _fetch_config(model))
        log.info("fetching and converting the model, once", extra={"model": model})
        try:
            _convert_in_subprocess(model, target)
        except OSError as error:
            raise ScoregateError(f"cannot write to {target.parent}: {error.strerror}") from None
    return target


def _build_cache_name(model: str) -> str:
    """The name depends on a directory's files, so that a retrained model is converted again."""
    source = Path(model)
    files = sorted(source.resolve().glob("*")) if source.is_dir() else []
    file_versions = [(str(f), f.stat().st_size, f.stat().st_mtime_ns) for f in files if f.is_file()]
    digest = hashlib.sha256(repr((FORMAT_VERSION, file_versions or model)).encode()).hexdigest()
    return f"{source.resolve().name[:60]}-{digest[:12]}"


def _fetch_config(model: str) -> Path:
    from huggingface_hub import hf_hub_download

    try:
        return Path(hf_hub_download(model, "config.json"))
    except (OSError, ValueError) as error:
        cause = str(error).strip().partition("\n")[0]
        raise InputError(f"{model} is not a directory, and its download failed: {cause}") from None


def _convert_in_subprocess(model: str, target: Path) -> None:
    """Create `target` atomically, even if two services start concurrently."""
    target.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=target.parent) as temporary_directory:
        staging_directory = Path(temporary_directory, "model")
        process = subprocess.run(
            [sys.executable, "-P", "-m", f"{__package__}.convert", model, staging_directory],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )
        if process.returncode:
            log.debug(process.stderr)
            cause = process.stderr.strip().rpartition("\n")[2] or f"exit code {process.returncode}"
            raise InputError(f"cannot convert {model}: {cause}")
        try:
            staging_directory.rename(target)
        except OSError:
            if not target.is_dir():
                raise
