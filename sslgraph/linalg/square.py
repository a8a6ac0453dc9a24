"""The one check of a matrix that describes a graph."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from sslgraph.core.errors import InputError
from sslgraph.core.features import check_features, check_local


def check_square(A: Any, name: str) -> sp.csr_array:
    check_local(A, f"the graph {name}")
    A = check_features(A, name)
    if A.shape[0] != A.shape[1]:
        raise InputError(f"{name} must be square, with a row and a column for each node, but has shape {A.shape}.")
    return sp.csr_array(A)


def off_diagonal(A: sp.csr_array) -> sp.csr_array:
    """`A` without its diagonal and its stored zeros. `A` itself if it has neither."""
    if not A.diagonal().any() and A.data.all():
        return A
    A = A.copy()
    A.data[A.indices == np.repeat(np.arange(A.shape[0], dtype=A.indices.dtype), np.diff(A.indptr))] = 0
    A.eliminate_zeros()
    return A


def is_symmetric(A: sp.csr_array) -> bool:
    """Whether A v = Aᵀ v for a random v, in exact integer arithmetic on the values' bits. A transpose takes longer."""
    bits = A.data.astype(np.float64).view(np.uint64)
    bits ^= bits >> np.uint64(32)  # round numbers end in zeros, which would test few bits of v
    as_integers = sp.csr_array((bits, A.indices, A.indptr), shape=A.shape)
    v = np.random.default_rng(0).integers(2**64, size=A.shape[0], dtype=np.uint64)
    return np.array_equal(as_integers @ v, as_integers.T @ v)


def first_entry(A: sp.csr_array, marked: np.ndarray) -> str:
    """Words for the first of the stored entries that are `marked`."""
    entry = int(np.argmax(marked))
    return f"{A.data[entry]:g} at row {np.searchsorted(A.indptr, entry, side='right') - 1}, column {A.indices[entry]}"
