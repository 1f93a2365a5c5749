"""The errors of the HT-PLDA and Fishervoice approximations. docs/methods.md has the results."""

from unittest.mock import patch

import numpy as np
from synthetic_data import generate_vectors

from spkcore.bundle import load_vector_sets
from spkcore.config import BackendConfig
from spkcore.projection import fishervoice
from spkcore.projection.scatter import statistics
from spkcore.scoring.plda import HeavyTailedPlda, compute_gamma_constant
from spkcore.system.backend_fit import BackendFitter
from spkcore.types.vector_set import VectorSet

TRIAL_COUNT = 3000
MAX_ITERATIONS = 3000
TOLERANCE = 1e-6
DIRECTION_COUNT = 100


def compute_converged_bound(model: HeavyTailedPlda, groups: np.ndarray) -> np.ndarray:
    """Run plain variational Bayes to convergence, and return the lower bound of each group.

    `groups` has shape (groups, recordings, D), in the model's basis. `u` and `v` are the posterior means of the
    speaker and residual scales, named as in docs/methods.md.
    """
    psi, n1, nu = model.psi, model.n1, model.nu
    eigenvoice_count = len(psi)
    dimension = groups.shape[2]
    projections = groups[:, :, :eigenvoice_count] * np.sqrt(psi)
    squared_norms = (groups**2).sum(axis=2)
    u = np.ones(len(groups))
    v = np.ones(groups.shape[:2])
    for _ in range(MAX_ITERATIONS):
        variance = 1 / (u[:, None] + v.sum(axis=1)[:, None] * psi)
        weighted_sum = np.einsum("nr,nrk->nk", v, projections)
        mean = weighted_sum * variance
        second_moment = mean**2 + variance
        residual = squared_norms - 2 * np.einsum("nrk,nk->nr", projections, mean) + (second_moment @ psi)[:, None]
        next_u = (n1 + eigenvoice_count) / (n1 + second_moment.sum(axis=1))
        next_v = (nu + dimension) / (nu + residual)
        if max(np.abs(next_u / u - 1).max(), np.abs(next_v / v - 1).max()) < TOLERANCE:
            break
        u = next_u
        v = next_v
    residual_term = ((nu + dimension) * np.log(v) - nu * (v - 1) - v * squared_norms).sum(axis=1)
    scale_term = (n1 + eigenvoice_count) * np.log(u) - n1 * (u - 1)
    factor_term = (np.log(variance) + weighted_sum * mean).sum(axis=1)
    return (residual_term + scale_term + factor_term) / 2 + compute_gamma_constant(n1, eigenvoice_count)


def print_ht_plda_errors(training_set: VectorSet) -> None:
    """Compare HT-PLDA's scores of random trials with those of converged variational Bayes."""
    fitter = BackendFitter(training_set)
    vectors = training_set.vectors
    enroll_indices, test_indices = np.random.default_rng(0).integers(len(vectors), size=(2, TRIAL_COUNT))
    for dimension in (5, 20, 50, 100, 150):
        backend = fitter.fit(BackendConfig(dimension=dimension, scorer="ht-plda", length_norm=False))
        model = backend.scorer
        transformed = (backend.project_vectors(vectors) - model.mean) @ model.transform.T
        expected = (
            compute_converged_bound(model, transformed[np.column_stack([enroll_indices, test_indices])])
            - compute_converged_bound(model, transformed[enroll_indices, None])
            - compute_converged_bound(model, transformed[test_indices, None])
        )
        errors = np.abs(backend.pairs(vectors, vectors, enroll_indices, test_indices) - expected)
        print(f"HT-PLDA, {dimension} dimensions: at most {errors.max():.4f}, {(errors > 0.01).sum()} over 0.01")


def print_fishervoice_error(name: str, training_set: VectorSet) -> None:
    """Compare the exact scatter with that of the minimum impostor sample, which a million vectors would get."""
    fitter = BackendFitter(training_set)
    config = BackendConfig(projection="fishervoice")
    with patch.object(fishervoice, "count_impostor_speakers", return_value=len(fitter.training_data.counts)):
        exact = fitter.fit_projection(config)
    with patch.object(fishervoice, "count_impostor_speakers", return_value=fishervoice.MIN_IMPOSTOR_SPEAKERS):
        sampled = BackendFitter(training_set).fit_projection(config)
    rotation = exact.matrix.T @ statistics(fitter.training_data, False).within_scatter @ sampled.matrix
    sampled_scatter = rotation * sampled.spectrum @ rotation.T
    relative_error = np.linalg.norm(sampled_scatter - np.diag(exact.spectrum)) / np.linalg.norm(exact.spectrum)
    retained_scatter = (exact.spectrum @ rotation[:, :DIRECTION_COUNT] ** 2).sum()
    retained_fraction = retained_scatter / exact.spectrum[:DIRECTION_COUNT].sum()
    print(
        f"Fishervoice on {name}: {sampled.notes[-1]} Its scatter has a relative error of {relative_error:.1%}, "
        f"and {DIRECTION_COUNT} directions retain {retained_fraction:.2%}."
    )


def main() -> None:
    training_set = load_vector_sets()["ivector"].select_split("train")
    print_ht_plda_errors(training_set)
    print_fishervoice_error("the bundled i-vectors", training_set)
    print_fishervoice_error("20,000 synthetic vectors", generate_vectors(20_000, 800, 256))


if __name__ == "__main__":
    main()
