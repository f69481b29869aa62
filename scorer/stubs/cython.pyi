# Cython annotates `Cython.Shadow`, but mypy does not follow the `cython` module to it.
# mypy: disable-error-code="no-redef, assignment, misc"
from collections.abc import Callable
from typing import Any, overload

# These come first, because mypy keeps the first definition of a name.
Py_UCS4 = str

# These types are also subscripted, to declare arrays.
sint: Any
uchar: Any
longlong: Any
ulonglong: Any
double: Any

@overload
def declare(c_type: Any, /, *, visibility: str) -> Any: ...
@overload
def declare[T](c_type: Any, value: T, /) -> T: ...
def boundscheck[T](is_enabled: bool, /) -> Callable[[T], T]: ...
def wraparound[T](is_enabled: bool, /) -> Callable[[T], T]: ...
def cdivision[T](is_enabled: bool, /) -> Callable[[T], T]: ...
def exceptval[T](value: object = ..., /, *, check: bool = ...) -> Callable[[T], T]: ...

from Cython.Shadow import *  # noqa: E402, F403
