"""HT-PLDA's lower bound L for two recordings, at a cost for each iteration that does not depend on K.

u is the scale of the speaker factors, and v1 and v2 those of the two residuals. With r = (v1 + v2) / u, the share
w = v1 / (v1 + v2), m = nu + D and N = n1 + 2 m, the best u has a closed form, which leaves

    2 L = max over r and w of  g(r) + m ln(w (1 - w)) - N ln h,    h = w e1(r) + (1 - w) e2(r) + w (1 - w) d(r)

    g(r) = N (ln N - 1) + n1 + 2 nu - n1 ln r - sum ln(1 + r psi)
    e(r) = n1 / r + nu + z'P z - sum a ** 2 / (1 / r + psi)       for a recording z with the loadings a = U'P z
    d(r) = sum (a1 - a2) ** 2 / (1 / r + psi)

Each function of r is replaced by its Chebyshev interpolant in a coordinate s from -1 to 1. The coefficients of d are
then one matrix product, and Newton's method runs on scalars, with a trial in each SIMD lane. A trial whose r is outside
the interpolated range, or whose bound may have two maxima, is left to `kernels.compute_lower_bounds`.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from spkcore.scoring.kernels import MAX_CONTRACTION, TOLERANCE
from spkcore.scoring.scorer import PreparedEmbeddings
from spkcore.utils.compiled import compile_kernel

COEFFICIENT_COUNT = 8
RATIO_RANGE = (1 / 3, 3.5)
"""The interpolated range of r, which is 2 in the Gaussian limit and near 1 for two different speakers."""
MAX_N1 = 1e4
"""The interpolation error of `n1 ln r` is negligible up to this n1."""
MIN_V_SUM = 0.5
"""Below this v1 + v2 the residuals are outliers, and a second maximum may take the speaker for the outlier instead."""
MAX_ITERATIONS = 8
LANE_COUNT = 64
LANES_DTYPE = np.dtype(
    [(name, float, (COEFFICIENT_COUNT, LANE_COUNT)) for name in ("e1", "e2", "d", "g")]
    + [(name, float, LANE_COUNT) for name in ("s", "w", "h", "final_g")]
)
"""The state of a block of trials. In a record, the compiler can prove that the arrays do not overlap, and vectorize."""


def build_pair_solver(
    first: PreparedEmbeddings, last: PreparedEmbeddings, psi: np.ndarray, hyperparameters: tuple[float, ...]
) -> Callable[[np.ndarray, np.ndarray], np.ndarray]:
    """Return a thread-safe function from rows of `first` and of `last` to each pair's L, or NaN where it fails."""
    n1, nu, _, dimension = hyperparameters
    degree = COEFFICIENT_COUNT - 1
    nodes = np.cos(np.pi * (np.arange(COEFFICIENT_COUNT) + 0.5) / COEFFICIENT_COUNT)
    to_coefficients = np.linalg.inv(np.vander(nodes, increasing=True)).T
    # s is nearly linear in -ln r. It makes 1 / r a polynomial, so that a large n1 / r has no interpolation error.
    inverse_ratios = np.interp(nodes, (-1, 1), np.power(RATIO_RANGE[::-1], -1 / degree)) ** degree
    weights = 1 / (inverse_ratios + psi[:, None]) @ to_coefficients
    total_degrees = n1 + 2 * (nu + dimension)
    log_determinants = np.log1p(psi[:, None] / inverse_ratios).sum(axis=0)
    g = total_degrees * (np.log(total_degrees) - 1) + n1 * (1 + np.log(inverse_ratios)) + 2 * nu - log_determinants

    def interpolate_e(side: PreparedEmbeddings) -> np.ndarray:
        coefficients = (n1 * inverse_ratios + nu) @ to_coefficients - side.vectors**2 @ weights
        coefficients[:, 0] += side.squared_norms
        return coefficients

    sides = (first.vectors, interpolate_e(first), last.vectors, interpolate_e(last))

    def solve_pairs(first_rows: np.ndarray, last_rows: np.ndarray) -> np.ndarray:
        lanes = np.zeros(1, LANES_DTYPE)[0]
        lanes["g"] = (g @ to_coefficients)[:, None]
        return _compute_pair_bounds(*sides, first_rows, last_rows, weights, nu + dimension, total_degrees, lanes)

    return solve_pairs


@compile_kernel
def _compute_pair_bounds(
    first_loadings: np.ndarray,
    first_e: np.ndarray,
    last_loadings: np.ndarray,
    last_e: np.ndarray,
    first_rows: np.ndarray,
    last_rows: np.ndarray,
    weights: np.ndarray,
    residual_degrees: float,
    total_degrees: float,
    lanes: Any,
) -> np.ndarray:
    """Return each pair's L, or NaN. `lanes` is a record of LANES_DTYPE whose `g` is set.

    The last axis of `first_e`, `last_e` and `weights`, which is 1 / (1 / r + psi), holds coefficients in s.
    """
    bounds = np.empty(len(first_rows))
    squared_differences = np.zeros((LANE_COUNT, len(weights)))
    d = np.empty((LANE_COUNT, COEFFICIENT_COUNT))
    for start in range(0, len(bounds), LANE_COUNT):
        trial_count = min(LANE_COUNT, len(bounds) - start)
        for lane in range(trial_count):
            first, last = np.uintp(first_rows[start + lane]), np.uintp(last_rows[start + lane])
            for k in range(len(weights)):
                squared_differences[lane, k] = (first_loadings[first, k] - last_loadings[last, k]) ** 2
            for degree in range(COEFFICIENT_COUNT):
                lanes.e1[degree, lane] = first_e[first, degree]
                lanes.e2[degree, lane] = last_e[last, degree]
        np.dot(squared_differences, weights, d)
        for lane in range(LANE_COUNT):
            for degree in range(COEFFICIENT_COUNT):
                lanes.d[degree, lane] = d[lane, degree]
            lanes.s[lane] = 0.0
            lanes.w[lane] = 0.5
        for _ in range(MAX_ITERATIONS):
            if not _take_newton_steps(lanes, trial_count, residual_degrees, total_degrees):
                break
        for lane in range(trial_count):
            w = lanes.w[lane]
            logarithms = residual_degrees * np.log(w * (1 - w)) - total_degrees * np.log(lanes.h[lane])
            bounds[start + lane] = (lanes.final_g[lane] + logarithms) / 2
    return bounds


@compile_kernel
def _take_newton_steps(lanes: Any, trial_count: int, residual_degrees: float, total_degrees: float) -> int:
    """Update s and w in the lanes that have not converged, and count those. No lane's result depends on another's.

    The step is in s and in x = ln(w / (1 - w)). A suffix names a derivative, and those of h are divided by h.
    `final_g` receives g plus the gain of the remaining step, or NaN if the lane has no valid result.
    """
    active_count = 0
    for lane in range(LANE_COUNT):
        s, w = lanes.s[lane], lanes.w[lane]
        e1, e1_s, e1_ss = _evaluate_polynomial(lanes.e1, lane, s)
        e2, e2_s, e2_ss = _evaluate_polynomial(lanes.e2, lane, s)
        d, d_s, d_ss = _evaluate_polynomial(lanes.d, lane, s)
        g, g_s, g_ss = _evaluate_polynomial(lanes.g, lane, s)
        w_x = w * (1 - w)
        skew = 1 - 2 * w
        h = e2 + w * (e1 - e2) + w_x * d
        h_s = (e2_s + w * (e1_s - e2_s) + w_x * d_s) / h
        h_ss = (e2_ss + w * (e1_ss - e2_ss) + w_x * d_ss) / h
        h_x = w_x * (e1 - e2 + skew * d) / h
        h_sx = w_x * (e1_s - e2_s + skew * d_s) / h
        h_xx = skew * h_x - 2 * w_x**2 * d / h

        gradient_s = g_s - total_degrees * h_s
        gradient_x = residual_degrees * skew - total_degrees * h_x
        curvature_ss = total_degrees * (h_ss - h_s**2) - g_ss
        curvature_sx = total_degrees * (h_sx - h_s * h_x)
        curvature_xx = total_degrees * (h_xx - h_x**2) + 2 * residual_degrees * w_x
        determinant = curvature_ss * curvature_xx - curvature_sx**2
        step_s = (curvature_xx * gradient_s - curvature_sx * gradient_x) / determinant
        step_x = (curvature_ss * gradient_x - curvature_sx * gradient_s) / determinant
        gain = (gradient_s * step_s + gradient_x * step_x) / 2
        is_concave = (determinant > 0) & (curvature_ss > 0)
        is_converged = is_concave & (gain < TOLERANCE)
        # At the present u and r, the first condition makes the bound concave at every w.
        v_sum = total_degrees / h
        has_one_maximum = (v_sum * d < 4 * MAX_CONTRACTION * residual_degrees) & (v_sum > MIN_V_SUM)
        lanes.h[lane] = h
        lanes.final_g[lane] = g + gain if is_converged & has_one_maximum else np.nan

        step_s = step_s if is_concave else gradient_s / residual_degrees
        step_x = step_x if is_concave else 4 * gradient_x / residual_degrees
        step_x = min(max(step_x, -1.0), 1.0)
        next_s = min(max(s + step_s, -1.0), 1.0)
        # The odds are multiplied by (2 + x) / (2 - x), since exp(x) does not vectorize.
        next_w = w * (2 + step_x) / (2 - skew * step_x)
        lanes.s[lane] = s if is_converged else next_s
        lanes.w[lane] = w if is_converged else next_w
        active_count += (lane < trial_count) & ~is_converged
    return active_count


@compile_kernel
def _evaluate_polynomial(coefficients: np.ndarray, lane: int, s: float) -> tuple[float, float, float]:
    """Return the value and the first two derivatives of a lane's polynomial, by Horner's rule."""
    value = slope = half_curvature = 0.0
    for step in range(1, COEFFICIENT_COUNT + 1):
        half_curvature = half_curvature * s + slope
        slope = slope * s + value
        value = value * s + coefficients[COEFFICIENT_COUNT - step, lane]
    return value, slope, 2 * half_curvature
