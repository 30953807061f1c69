"""The one way in which kernels are compiled."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])

_compile = partial(numba.njit, nogil=True, error_model="numpy")


def kernel(function: Function) -> Function:
    """Returns the function as a Numba kernel that is compiled on first use and cached on disk.

    Kernels are serial and release the GIL, since Numba's own threads are not safe in workers. Each NumPy function that
    a kernel calls is compiled with it, so what can be prepared outside is passed in.
    """
    try:
        return cast("Function", _compile(function, cache=True))
    except RuntimeError:  # neither the install nor the user's cache can be written, so each process compiles
        return cast("Function", _compile(function))
