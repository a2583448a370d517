"""NumPy's BLAS, for compiled code. Numba's `np.dot` takes SciPy's, which is slower on small matrices."""

import ctypes
import importlib
from typing import Any

from llvmlite.binding import add_symbol
from numba import types
from numba.extending import get_cython_function_address


def _routine(name: str, arguments: int) -> Any:
    """In Fortran's convention: every argument by address, and matrices by column."""
    numpy = ctypes.CDLL(importlib.import_module("numpy._core._multiarray_umath").__file__)
    if hasattr(numpy, in_wheels := f"scipy_{name}_64_"):
        address = ctypes.cast(numpy[in_wheels], ctypes.c_void_p).value
    else:
        address = get_cython_function_address("scipy.linalg.cython_blas", name)
    add_symbol(f"fleetveil_{name}", address)  # By name, since Numba cannot cache code that holds an address.
    return types.ExternalFunction(f"fleetveil_{name}", types.void(*[types.voidptr] * arguments))


sgemm, sgemv = _routine("sgemm", 13), _routine("sgemv", 11)
