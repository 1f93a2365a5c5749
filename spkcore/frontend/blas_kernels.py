"""The compiled inner loops of the total-variability model.

They factor small matrices in blocks, with BLAS's matrix product alone. At rank 200, that takes half of LAPACK's time
with OpenBLAS's AVX-512 kernels, which multiply small blocks without packing them, and a third more with its AVX2 ones.
BLAS is called from the kernels because SciPy's wrappers hold the GIL, and copy any block of a larger matrix.
"""

from typing import Any

import llvmlite.binding
import numpy as np
from numba import types
from numba.extending import get_cython_function_address

from spkcore.utils.compiled import compile_kernel

BLOCK_SIZE = 24

llvmlite.binding.add_symbol("spkcore_sgemm", get_cython_function_address("scipy.linalg.cython_blas", "sgemm"))
_sgemm: Any = types.ExternalFunction("spkcore_sgemm", types.void(*[types.uintp] * 13))  # every argument is an address


@compile_kernel
def multiply_matrices(alpha: float, A: np.ndarray, B: np.ndarray, beta: float, C: np.ndarray) -> int:
    """Set C to alpha A B + beta C. Each is a block of a C-ordered float32 array, and A and B may be transposed."""
    # BLAS takes scalars by address. It sees every array transposed, and so computes C' = B' A'.
    scalars = np.empty(10, np.int32)
    scalars[0], scalars[1] = _describe_operand(B)
    scalars[2], scalars[3] = _describe_operand(A)
    scalars[4], scalars[5] = _describe_operand(C)[1], A.shape[1]
    scalars[6], scalars[7] = C.shape
    scalars[8], scalars[9] = np.float32(alpha).view(np.int32), np.float32(beta).view(np.int32)
    addresses = scalars.ctypes.data + np.arange(0, 40, 4, dtype=np.uintp)
    transpose_b, ldb, transpose_a, lda, ldc, k, m, n, alpha_address, beta_address = addresses
    a, b, c = A.ctypes.data, B.ctypes.data, C.ctypes.data
    _sgemm(transpose_b, transpose_a, n, m, k, alpha_address, b, ldb, a, lda, beta_address, c, ldc)
    return scalars[0]  # this read keeps `scalars` alive while BLAS has its address


@compile_kernel
def _describe_operand(matrix: np.ndarray) -> tuple[int, int]:
    """Return BLAS's transposition flag and leading dimension. An axis of length 1 may have any stride."""
    row_stride, column_stride = matrix.strides[0] // 4, matrix.strides[1] // 4
    if column_stride == 1 and row_stride >= matrix.shape[1]:
        return ord("N"), row_stride
    return ord("T"), max(column_stride, len(matrix))


@compile_kernel
def solve_packed_systems(packed: np.ndarray, right_sides: np.ndarray, ridge: float, write_moments: bool) -> float:
    """Replace each right_sides[m], of shape (count, rank), by right_sides[m] inv(A), where A = packed[m] + ridge I.

    A is positive definite, and is packed as the rows of its upper triangle. With `write_moments`, packed[m] becomes
    inv(A) + x x', where x is the first solution. Returns the sum of ln det A. All arrays are contiguous float32.

    With A = L L', elimination turns the columns [A | right sides | I] into [L' | inv(L) right sides | inv(L)].
    """
    right_side_count, rank = right_sides.shape[1:]
    identity_start = rank + right_side_count
    width = (identity_start + rank + BLOCK_SIZE - 1) // BLOCK_SIZE * BLOCK_SIZE
    rows = np.zeros((rank, width), np.float32)
    solutions = rows[:, rank:identity_start]
    inverse_factor = rows[:, identity_start:]
    panel = np.empty((BLOCK_SIZE, width), np.float32)  # one block of rows
    pivot_blocks = np.empty((rank, 2 * BLOCK_SIZE), np.float32)
    log_determinant_sum = 0.0
    for m in range(len(packed)):
        for start in range(0, rank, BLOCK_SIZE):
            stop = min(start + BLOCK_SIZE, rank)
            size = stop - start
            end = identity_start + stop * write_moments  # inv(L) is zero from there on
            panel[:] = 0
            for i in range(start, stop):
                row = panel[i - start, i:rank]
                packed_row = packed[m, i * rank - i * (i - 1) // 2 :]
                for j in range(len(row)):
                    row[j] = packed_row[j]
                row[0] += ridge
                for j in range(right_side_count):
                    panel[i - start, rank + j] = right_sides[m, j, i]
                panel[i - start, identity_start + i] = 1
            multiply_matrices(-1.0, rows[:start, start:stop].T, rows[:start, start:end], 1.0, panel[:size, start:end])
            log_determinant_sum += _invert_cholesky_factor(panel[:size, start:stop], pivot_blocks[start:stop])
            multiply_matrices(
                1.0, pivot_blocks[start:stop, :size], panel[:size, stop:end], 0.0, rows[start:stop, stop:end]
            )

        for start in range((rank - 1) // BLOCK_SIZE * BLOCK_SIZE, -1, -BLOCK_SIZE):  # back substitution
            stop = min(start + BLOCK_SIZE, rank)
            size = stop - start
            solved = right_sides[m, :, start:stop]
            multiply_matrices(-1.0, rows[start:stop, stop:rank], right_sides[m, :, stop:].T, 1.0, solutions[start:stop])
            multiply_matrices(1.0, solutions[start:stop].T, pivot_blocks[start:stop, :size], 0.0, solved)
            if write_moments:
                factor = inverse_factor[start:, start:rank]
                multiply_matrices(1.0, factor[:, :size].T, factor, 0.0, panel[:size, start:rank])
                for i in range(start, stop):
                    row = panel[i - start, i:rank]
                    packed_row = packed[m, i * rank - i * (i - 1) // 2 :]
                    x = right_sides[m, 0, i:]
                    for j in range(len(row)):
                        packed_row[j] = row[j] + x[0] * x[j]
    return log_determinant_sum


@compile_kernel
def _invert_cholesky_factor(A: np.ndarray, out: np.ndarray) -> float:
    """Turn the upper triangle of A = L L' into out = [inv(L) | L'], with halves of BLOCK_SIZE. Return ln det A."""
    out[:] = 0
    for i in range(len(A)):
        out[i, i] = 1
        for j in range(i, len(A)):
            out[i, BLOCK_SIZE + j] = A[i, j]
    pivot_row = np.empty(2 * BLOCK_SIZE, np.float32)
    log_determinant = 0.0
    for i in range(len(A)):
        pivot = out[i, BLOCK_SIZE + i]
        log_determinant += np.log(pivot)
        for j in range(2 * BLOCK_SIZE):
            out[i, j] = pivot_row[j] = out[i, j] / np.sqrt(pivot)
        for k in range(i + 1, len(A)):
            factor = pivot_row[BLOCK_SIZE + k]
            for j in range(2 * BLOCK_SIZE):
                out[k, j] -= factor * pivot_row[j]
    return log_determinant
