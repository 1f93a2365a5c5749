import numpy as np
from numpy.testing import assert_array_equal

from spkcore.audio.float16 import convert_to_float16, convert_to_float32

ALL_FLOAT16_VALUES = np.arange(1 << 16, dtype=np.uint16).view(np.float16)


def test_convert_to_float32_matches_numpy_exactly():
    assert_array_equal(convert_to_float32(ALL_FLOAT16_VALUES), ALL_FLOAT16_VALUES.astype(np.float32))
    stacked = ALL_FLOAT16_VALUES.reshape(2, -1, 64)
    assert_array_equal(convert_to_float32(stacked[..., 1:]), stacked[..., 1:])


def test_convert_to_float16_matches_numpy_exactly(rng):
    finite = np.sort(ALL_FLOAT16_VALUES[np.isfinite(ALL_FLOAT16_VALUES)]).astype(np.float32)
    ties = finite[:-1] / 2 + finite[1:] / 2
    random_bit_patterns = rng.integers(1 << 32, size=10**5, dtype=np.uint32).view(np.float32)
    values = np.concatenate([finite, ties, np.nextafter(ties, 0), np.nextafter(ties, 2 * ties), random_bit_patterns])
    with np.errstate(all="ignore"):
        assert_array_equal(convert_to_float16(values), values.astype(np.float16))
