"""Compiles the scorer's kernel in the source tree. Hatchling runs this file as a build hook."""

import runpy
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from Cython.Build import cythonize
from hatchling.builders.hooks.plugin.interface import BuildHookInterface
from setuptools import Distribution, Extension
from setuptools.errors import CCompilerError, PlatformError

ROOT = Path(__file__).parents[1]
# Importing the module would import the scorer, whose dependencies the build does not have.
_extensions = runpy.run_path(str(ROOT / "scorer/scoregate_scorer/kernel/_extensions.py"))


class KernelBuildHook(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        try:
            extension_paths = build_kernel()
        except (CCompilerError, PlatformError) as error:
            self.app.display_warning(f"The kernel will run uncompiled: {error}")
            return
        build_data["artifacts"] += [f"/{path.relative_to(ROOT)}" for path in extension_paths]
        build_data.update(pure_python=False, infer_tag=True)


def build_kernel() -> list[Path]:
    """Compile the modules that have changed, and return the paths of all extensions."""
    paths = {
        path: _extensions["get_extension_path"](path) for path in _extensions["list_source_paths"]()
    }
    current_directories = {path.parent for path in paths.values()}
    for directory in set(_extensions["EXTENSIONS_DIRECTORY"].glob("*")) - current_directories:
        shutil.rmtree(directory)
    missing = {source: target for source, target in paths.items() if not target.exists()}
    with TemporaryDirectory() as build_directory:
        compile_modules(missing, build_directory)
    return list(paths.values())


def compile_modules(paths: dict[Path, Path], build_directory: str) -> None:
    """`paths` maps each source to its extension. The C compiler runs on all cores."""
    if not paths:
        return
    # Fused multiply-add would round differently from the interpreter.
    options = ["-O2", "-g0", "-ffp-contract=off"]
    extensions = [
        Extension(f"scoregate_scorer.kernel.{path.stem}", [str(path)], extra_compile_args=options)
        for path in paths
    ]
    modules = cythonize(extensions, build_dir=build_directory, include_path=[str(ROOT / "scorer")])
    command = Distribution({"ext_modules": modules}).get_command_obj("build_ext")
    command.build_lib = command.build_temp = build_directory
    command.parallel = True
    command.ensure_finalized()
    command.run()
    for extension, extension_path in zip(extensions, paths.values(), strict=True):
        extension_path.parent.mkdir(parents=True, exist_ok=True)
        shutil.move(command.get_ext_fullpath(extension.name), extension_path)


if __name__ == "__main__":
    try:
        build_kernel()
    except (CCompilerError, PlatformError) as error:
        if shutil.which("cc"):
            raise
        print(f"The kernel will run uncompiled: {error}")
