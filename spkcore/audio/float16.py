"""Conversions to and from float16, in which features and statistics are cached.

The results equal NumPy's bit for bit. NumPy's `astype` is not vectorized for float16, and would add about 14% to
training an i-vector system, most of it in converting the cached statistics.
"""

import numpy as np

from spkcore.utils.compiled import compile_kernel

U32 = np.uint32  # numba widens integer arithmetic to 64 bits unless each result is cast back
EXPONENT_REBIAS = (127 - 15) << 23  # the difference of the two exponent biases, as float32 bits
MIN_NORMAL_BITS = (127 - 14) << 23  # the smallest normal float16, as float32 bits
FLOAT16_INFINITY_BITS = 0x7C00
FLOAT16_NAN_BITS = 0x7E00
FLOAT32_INFINITY_BITS = 0x7F800000


def convert_to_float32(values: np.ndarray) -> np.ndarray:
    """Return a float32 copy of `values`."""
    if values.dtype != np.float16:
        return values.astype(np.float32)
    out = np.empty(values.shape, np.float32)
    _decode_float16(np.ravel(values).view(np.uint16), out.reshape(-1))
    return out


def convert_to_float16(values: np.ndarray) -> np.ndarray:
    """Return a float16 copy of float32 `values`."""
    out = np.empty(values.shape, np.float16)
    _encode_float16(np.ravel(values).view(U32), out.reshape(-1).view(np.uint16))
    return out


@compile_kernel
def _decode_float16(bits: np.ndarray, out: np.ndarray) -> None:
    for index in range(len(out)):
        magnitude = U32(bits[index] & U32(0x7FFF))
        sign = U32(U32(bits[index] & U32(0x8000)) << U32(16))
        rebias = EXPONENT_REBIAS if magnitude < FLOAT16_INFINITY_BITS else 2 * EXPONENT_REBIAS
        normal = U32(U32(magnitude << U32(13)) + U32(rebias))
        subnormal = np.float32(np.float32(np.int32(magnitude)) * np.float32(2.0**-24)).view(np.uint32)
        out[index] = U32((normal if magnitude >= 0x400 else subnormal) | sign).view(np.float32)


@compile_kernel
def _encode_float16(bits: np.ndarray, out: np.ndarray) -> None:
    """Round to nearest, ties to even. Adding 0.5 leaves a subnormal's rounded mantissa in the lowest bits."""
    for index in range(len(out)):
        magnitude = U32(bits[index] & U32(0x7FFFFFFF))
        sign = U32(U32(bits[index] >> U32(16)) & U32(0x8000))
        is_odd = U32(magnitude >> U32(13) & U32(1))
        normal = U32(U32(magnitude - U32(EXPONENT_REBIAS) + U32(0xFFF) + is_odd) >> U32(13))
        subnormal = U32(np.float32(U32(magnitude).view(np.float32) + np.float32(0.5)).view(np.uint32) & U32(0x7FF))
        rounded = min(normal, U32(FLOAT16_INFINITY_BITS)) if magnitude >= MIN_NORMAL_BITS else subnormal
        out[index] = (rounded if magnitude <= FLOAT32_INFINITY_BITS else U32(FLOAT16_NAN_BITS)) | sign
