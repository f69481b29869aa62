"""The loops that read every character of a text.

Each module is typed Python in Cython's pure-Python mode. The build compiles it if a C compiler is
available. Otherwise the same source runs in the interpreter, with equal results.
"""

from scoregate_scorer.kernel._extensions import get_extension_path, list_source_paths

_extension_paths = [get_extension_path(path) for path in list_source_paths()]
IS_COMPILED = all(path.exists() for path in _extension_paths)
if IS_COMPILED:
    __path__[:0] = [str(path.parent) for path in _extension_paths]
