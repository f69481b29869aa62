"""Locates the kernel's extension modules, for the build and for the import system.

An extension's directory is named after a checksum of its source, so an extension that was built
from another version of the source is never imported.
"""

from importlib.machinery import EXTENSION_SUFFIXES
from pathlib import Path
from zlib import crc32

KERNEL_DIRECTORY = Path(__file__).parent
EXTENSIONS_DIRECTORY = KERNEL_DIRECTORY / "compiled"


def list_source_paths() -> list[Path]:
    """Return the modules to compile, which are those whose name has no leading underscore."""
    return sorted(KERNEL_DIRECTORY.glob("[!_]*.py"))


def get_extension_path(source_path: Path) -> Path:
    input_paths = [source_path, *sorted(KERNEL_DIRECTORY.glob("*.pxd"))]
    checksum = crc32(b"".join(path.read_bytes() for path in input_paths))
    name = source_path.stem
    return EXTENSIONS_DIRECTORY / f"{name}-{checksum:08x}" / f"{name}{EXTENSION_SUFFIXES[0]}"
