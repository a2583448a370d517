"""Matrix products for compiled code, on NumPy's BLAS.

Numba's own `np.dot` takes SciPy's, which is a third slower on the learner's small matrices.
"""

import ctypes
import importlib

import numpy as np
from llvmlite.binding import add_symbol
from numba import njit, types
from numba.extending import get_cython_function_address

_WHEELS_SGEMM = "scipy_sgemm_64_"  # The name in the OpenBLAS that NumPy's wheels carry.


def _sgemm_address() -> int | None:
    numpy = ctypes.CDLL(importlib.import_module("numpy._core._multiarray_umath").__file__)
    if hasattr(numpy, _WHEELS_SGEMM):
        return ctypes.cast(numpy[_WHEELS_SGEMM], ctypes.c_void_p).value
    return int(get_cython_function_address("scipy.linalg.cython_blas", "sgemm"))


# By name, since Numba cannot cache code that holds an address.
add_symbol("fleetveil_sgemm", _sgemm_address())
_sgemm = types.ExternalFunction("fleetveil_sgemm", types.void(*[types.voidptr] * 13))
AS_IS, TRANSPOSED = np.int64(0), np.int64(1)  # Numba would compile anew for each plain constant.
_FORMS = np.frombuffer(b"NT", dtype=np.uint8)
_ONE_AND_ZERO = np.array([1, 0], dtype=np.float32)


@njit(cache=True)
def multiply(a: np.ndarray, form_a: np.int64, b: np.ndarray, form_b: np.int64, out: np.ndarray) -> None:
    """`out = a @ b`, each factor in its form. All are contiguous float32."""
    rows, inner, columns = a.shape[form_a], a.shape[1 - form_a], b.shape[1 - form_b]
    assert b.shape[form_b] == inner and out.shape == (rows, columns)
    assert a.flags.c_contiguous and b.flags.c_contiguous and out.flags.c_contiguous
    # Fortran's order swaps the factors. A BLAS with 32-bit sizes reads the low half of each.
    sizes = np.array([columns, rows, inner, b.shape[1], a.shape[1]], dtype=np.int64)
    _sgemm(
        _FORMS[form_b:].ctypes,
        _FORMS[form_a:].ctypes,
        sizes.ctypes,
        sizes[1:].ctypes,
        sizes[2:].ctypes,
        _ONE_AND_ZERO.ctypes,
        b.ctypes,
        sizes[3:].ctypes,
        a.ctypes,
        sizes[4:].ctypes,
        _ONE_AND_ZERO[1:].ctypes,
        out.ctypes,
        sizes.ctypes,
    )


@njit(cache=True)
def product(a: np.ndarray, b: np.ndarray, form_b: np.int64) -> np.ndarray:
    out = np.empty((len(a), b.shape[1 - form_b]), dtype=np.float32)
    multiply(a, AS_IS, b, form_b, out)
    return out
