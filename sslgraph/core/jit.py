"""How kernels are compiled.

A kernel takes arrays and scalars, releases the GIL and never allocates: its caller owns every buffer. That spares it
numba's reference counting, whose atomic updates make threads contend, and shortens compilation.
"""

import inspect
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba

# Sums may be reordered and fused, so that they vectorize. Infinities keep their meaning.
_OPTIONS = {
    "nogil": True,
    "fastmath": {"reassoc", "contract", "nsz"},
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
    "_nrt": False,
}


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile `function` on first use, and keep the machine code on disk."""
    # numba notices edits to a kernel's own file only, so the files that it calls into go into its cache name.
    function.__qualname__ += f"_{_callee_digest(function):08x}"
    compiled = numba.njit(**_OPTIONS)(function)
    with suppress(RuntimeError):  # no folder is writable
        compiled.enable_caching()
    return compiled


def inline(function: Callable[..., Any]) -> Callable[..., Any]:
    """A piece of a kernel, merged into each caller. Python cannot call it."""
    return numba.njit(forceinline=True, no_cpython_wrapper=True, **_OPTIONS)(function)


def _callee_digest(function: Callable[..., Any]) -> int:
    homes = {str(getattr(value, "__module__", "")) for value in function.__globals__.values() if callable(value)}
    return sum(_digest(home) for home in homes if home.startswith("sslgraph.")) % 2**32


@cache
def _digest(module: str) -> int:
    return zlib.crc32(Path(inspect.getfile(__import__(module, fromlist=["_"]))).read_bytes())
