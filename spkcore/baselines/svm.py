"""The supervector SVM with nuisance attribute projection (Campbell, Sturim, Reynolds and Solomonoff, 2006).

Each enrolment gets a linear hard-margin SVM against one background set of impostors. With a single positive example x,
that SVM bisects the segment from x to the nearest point of the background's convex hull, so thousands of SVMs are
solved in one batch.
"""

from typing import NamedTuple, Self

import numpy as np

from spkcore.projection.nap import remove_nuisance_directions
from spkcore.utils.linalg import compute_squared_norms

MAX_ITERATIONS = 2000
CONVERGENCE_CHECK_INTERVAL = 10
TOLERANCE = 1e-3  # of the duality gap, relative to the squared distance to the hull


def _project_to_simplex(points: np.ndarray) -> np.ndarray:
    """Find, for each row, the nearest non-negative row that sums to 1."""
    excess = np.cumsum(np.sort(points, axis=1)[:, ::-1], axis=1) - 1
    support_sizes = np.arange(1, points.shape[1] + 1, dtype=points.dtype)
    shift = (excess / support_sizes).max(axis=1, keepdims=True)
    return np.maximum(points - shift, 0)


class SvmBackground(NamedTuple):
    """The NAP directions and the impostor supervectors that every enrolment's SVM shares."""

    nuisance_directions: np.ndarray  # (directions, D)
    mean: np.ndarray  # of the impostors, after NAP
    impostors: np.ndarray  # (B, D), after NAP and centered on `mean`
    gram: np.ndarray
    step_size: float  # the reciprocal of the largest eigenvalue of `gram`

    @classmethod
    def fit(cls, impostors: np.ndarray, nuisance_directions: np.ndarray) -> Self:
        """Project and center the impostors, and precompute their Gram matrix."""
        impostors = remove_nuisance_directions(impostors, nuisance_directions)
        mean = impostors.mean(axis=0)
        impostors -= mean
        gram = impostors @ impostors.T
        largest_eigenvalue = float(np.linalg.eigvalsh(gram)[-1])
        return cls(nuisance_directions, mean, impostors, gram, 1 / max(largest_eigenvalue, 1e-12))

    def project_vectors(self, vectors: np.ndarray) -> np.ndarray:
        """Map supervectors into the space of `impostors`."""
        return remove_nuisance_directions(vectors, self.nuisance_directions) - self.mean

    def _solve_hull_weights(self, x: np.ndarray) -> np.ndarray:
        """Find the weights a on the simplex that minimise |x - a impostors|, by accelerated projected gradient."""
        products = x @ self.impostors.T
        squared_norms = compute_squared_norms(x)
        weights = np.full_like(products, 1 / len(self.gram))
        extrapolated = weights
        for iteration in range(MAX_ITERATIONS):
            previous_weights = weights
            weights = _project_to_simplex(extrapolated - self.step_size * (extrapolated @ self.gram - products))
            extrapolated = weights + iteration / (iteration + 5) * (weights - previous_weights)
            if (iteration + 1) % CONVERGENCE_CHECK_INTERVAL == 0:
                gradient = weights @ self.gram - products
                mean_gradient = (weights * gradient).sum(axis=1)
                duality_gap = mean_gradient - gradient.min(axis=1)
                squared_distance = squared_norms + mean_gradient - (weights * products).sum(axis=1)
                if np.all(duality_gap <= TOLERANCE * np.maximum(squared_distance, TOLERANCE * squared_norms)):
                    break
        return weights

    def train_models(self, vectors: np.ndarray) -> np.ndarray:
        """Train each enrolment's [w, b], (N, D + 1), which scores 1 for itself and at most -1 for the impostors."""
        x = self.project_vectors(vectors)
        w = x - self._solve_hull_weights(x) @ self.impostors
        w *= 2 / np.maximum(compute_squared_norms(w), 1e-12)[:, None]
        return np.column_stack([w, 1 - (w * x).sum(axis=1)])

    def prepare_tests(self, vectors: np.ndarray) -> np.ndarray:
        """Build each test's [x, 1], whose dot product with a model is the SVM's score."""
        return np.column_stack([self.project_vectors(vectors), np.ones(len(vectors), vectors.dtype)])
