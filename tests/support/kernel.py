"""Loads the kernel's modules from source, for tests that compare them with their extensions."""

import importlib.util
from functools import cache

import pytest

from scoregate_scorer.kernel import IS_COMPILED
from scoregate_scorer.kernel._extensions import KERNEL_DIRECTORY

requires_compiled_kernel = pytest.mark.skipif(not IS_COMPILED, reason="run `make kernel` first")


@cache
def load_uncompiled(module):
    """Return a second copy of a kernel module that runs in the interpreter."""
    source_path = KERNEL_DIRECTORY / f"{module.__name__.rpartition('.')[2]}.py"
    spec = importlib.util.spec_from_file_location(module.__name__, source_path)
    uncompiled_module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(uncompiled_module)
    return uncompiled_module
