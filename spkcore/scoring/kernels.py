"""The compiled inner loop of HT-PLDA scoring: variational Bayes (VB) for each trial of a list."""

import numpy as np

from spkcore.utils.compiled import compile_kernel

MAX_ITERATIONS = 2000
TOLERANCE = 1e-3
"""VB stops when the estimated remaining gain in the bound is below this."""
SADDLE_TOLERANCE = 1e-13
"""Steps near a saddle point are tiny at first, so near a possible one VB continues until the gain is below this."""
MAX_CONTRACTION = 0.95
"""A pair's fixed point may be a saddle, or one of two maxima, if its contraction rate is above this."""
TRUST_RADIUS = 0.15
"""An accelerated step is accepted if it changes every scale by less than this fraction."""
SECANT_PERIOD = 5
"""A secant step follows this many iterations, in which the other scales settle after the previous one."""
SECANT_RADIUS = 0.6
"""The limit on a secant step, in the log odds of the first recording's share."""


@compile_kernel
def compute_lower_bounds(
    loadings: np.ndarray,
    squared_norms: np.ndarray,
    last_loadings: np.ndarray,
    last_squared_norms: np.ndarray,
    psi: np.ndarray,
    hyperparameters: tuple,
    first_rows: np.ndarray,
    row_counts: np.ndarray,
    last_rows: np.ndarray,
    bounds: np.ndarray,
) -> None:
    """Replace each NaN in `bounds` with the lower bound, without its constants, of a set of one speaker's recordings.

    Set t is `row_counts[t]` rows of `loadings` from `first_rows[t]` (possibly none), and the row `last_rows[t]` of
    `last_loadings`. For a centered vector z, a row is U'P z and its squared norm is z'P z. The rows and `psi` are
    padded with zeros to a multiple of 8 eigenvoices. `hyperparameters` is (n1, nu, K, D). u and v are the expected
    scales of the speaker factors y and of each residual, so q(y) has the diagonal precision u + psi sum(v).

    An accelerated step moves the trace term of each VB equation to its other side, as MacKay's evidence update does.
    It has the same fixed points and converges much faster. But the bound can have two maxima, and a long accelerated
    step may reach the one that plain VB would not, so a plain step replaces it. For a pair, the slowest variable is the
    first recording's share of sum(v), so a secant step extends its move, in the same direction.
    """
    n1, nu, eigenvoice_count, dimension = hyperparameters
    v, accelerated_v, rates = np.empty((3, row_counts.max() + 2))
    middle_sum = np.zeros(len(psi))  # sum(v U'P z) over the rows between the first and the last
    y = np.empty(len(psi))
    for trial in range(len(bounds)):
        if not np.isnan(bounds[trial]):
            continue
        first = first_rows[trial]
        count = row_counts[trial]
        last = last_rows[trial]
        u = 1.0
        previous_share = previous_step = 0.0
        for r in range(count + 1):
            v[r] = 1.0
        for iteration in range(MAX_ITERATIONS):
            # Nearly every set has one or two rows, so the first and the last are read in a single pass.
            v_first = v[0] if count else 0.0
            v_last = v[count]
            v_sum = v_first + v_last
            for r in range(1, count):
                v_sum += v[r]
                for k in range(len(psi)):
                    middle_sum[k] += v[r] * loadings[first + r, k]
            trace = y_squared_norm = y_energy = cross_first = cross_last = 0.0
            for k in range(len(psi)):
                variance = 1.0 / (u + v_sum * psi[k])
                mean = (v_first * loadings[first, k] + middle_sum[k] + v_last * last_loadings[last, k]) * variance
                y[k] = mean
                trace += psi[k] * variance
                y_squared_norm += mean * mean
                y_energy += psi[k] * mean * mean
                cross_first += loadings[first, k] * mean
                cross_last += last_loadings[last, k] * mean
            rates[0] = squared_norms[first] - 2 * cross_first
            rates[count] = last_squared_norms[last] - 2 * cross_last
            for r in range(1, count):
                rates[r] = squared_norms[first + r]
                for k in range(len(psi)):
                    rates[r] -= 2 * loadings[first + r, k] * y[k]
                    middle_sum[k] = 0.0

            accelerated_u = (n1 + v_sum * trace) / (n1 + y_squared_norm)
            max_squared_change = (accelerated_u / u - 1) ** 2
            gain = (n1 + v_sum * trace) * max_squared_change / 4
            for r in range(count + 1):
                rates[r] = nu + max(rates[r] + y_energy, 0.0)
                accelerated_v[r] = (nu + dimension - v[r] * trace) / rates[r]
                squared_change = (accelerated_v[r] / v[r] - 1) ** 2
                max_squared_change = max(max_squared_change, squared_change)
                gain += (nu + dimension - v[r] * trace) * squared_change / 4
            if gain < SADDLE_TOLERANCE or iteration == MAX_ITERATIONS - 1:
                break
            if gain < TOLERANCE and count == 1:
                # The contraction rate of the two scales' ratio. At 1 or more, this point is a saddle.
                sensitivity_first = sensitivity_last = 0.0
                for k in range(len(psi)):
                    variance = 1.0 / (u + v_sum * psi[k])
                    sensitivity_first += variance * (loadings[first, k] - psi[k] * y[k]) ** 2
                    sensitivity_last += variance * (last_loadings[last, k] - psi[k] * y[k]) ** 2
                contraction = 2 * (v_first**2 * sensitivity_first + v_last**2 * sensitivity_last) / (nu + dimension)
                if contraction < MAX_CONTRACTION and gain < TOLERANCE * (1 - contraction):
                    break

            if max_squared_change < TRUST_RADIUS**2:
                u = accelerated_u
                for r in range(count + 1):
                    v[r] = accelerated_v[r]
                if count == 1:
                    share = v_first / v_sum
                    next_sum = v[0] + v[1]
                    step = v[0] / next_sum - share
                    if (iteration + 1) % SECANT_PERIOD == 0 and step * previous_step > 0:
                        slope = (previous_step - step) / (share - previous_share)
                        slope = max(slope, abs(step) / (SECANT_RADIUS * share * (1 - share)))
                        if slope < 1:
                            v[0] = next_sum * (share + step / slope)
                            v[1] = next_sum - v[0]
                    previous_share, previous_step = share, step
            else:
                u = (n1 + eigenvoice_count) / (n1 + y_squared_norm + (eigenvoice_count - v_sum * trace) / u)
                for r in range(count + 1):
                    v[r] = (nu + dimension) / (rates[r] + trace)

        bound = u * y_squared_norm + v_sum * y_energy + n1 * (np.log(u) - u + 1)
        for r in range(count + 1):
            squared_norm = squared_norms[first + r] if r < count else last_squared_norms[last]
            bound += (nu + dimension) * np.log(v[r]) - nu * (v[r] - 1) - v[r] * squared_norm
        bounds[trial] = (bound - _compute_log_determinant(psi, v_sum / u)) / 2


@compile_kernel
def _compute_log_determinant(psi: np.ndarray, ratio: float) -> float:
    """Return `sum ln(1 + ratio psi)`, with one logarithm for as many factors as cannot overflow."""
    log_sum = 0.0
    product = 1.0
    for start in range(0, len(psi), 8):
        block_product = 1.0
        for k in range(8):
            block_product *= 1 + ratio * psi[np.uintp(start + k)]
        if product > 1e50:
            log_sum += np.log(product)
            product = 1.0
        product *= block_product
    return log_sum + np.log(product)
