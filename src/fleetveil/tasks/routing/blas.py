"""NumPy's BLAS, for compiled code. Numba's `np.dot` takes SciPy's, which is slower on small matrices."""

import ctypes
import importlib
from typing import Any

from llvmlite.binding import add_symbol
from numba import types
from numba.extending import get_cython_function_address


def _routine(name: str, arguments: int) -> Any:
    """Return a routine in Fortran's convention: every argument by address, and matrices by column."""
    numpy_library = ctypes.CDLL(importlib.import_module("numpy._core._multiarray_umath").__file__)
    name_in_wheels = f"scipy_{name}_64_"
    if hasattr(numpy_library, name_in_wheels):
        address = ctypes.cast(numpy_library[name_in_wheels], ctypes.c_void_p).value
    else:
        address = get_cython_function_address("scipy.linalg.cython_blas", name)
    # Compiled code calls it by name, since Numba cannot cache code that holds an address.
    add_symbol(f"fleetveil_{name}", address)
    return types.ExternalFunction(f"fleetveil_{name}", types.void(*[types.voidptr] * arguments))


sgemm = _routine("sgemm", arguments=13)
sgemv = _routine("sgemv", arguments=11)
