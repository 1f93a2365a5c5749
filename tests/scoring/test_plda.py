"""Both PLDA models against their textbook forms, and on data with known parameters."""

import numpy as np
import pytest
from msgspec.structs import replace
from scipy.special import digamma, gammaln
from scipy.stats import multivariate_normal
from sklearn.metrics import roc_auc_score

from spkcore import GaussianPLDA, HeavyTailedPLDA, InputError
from spkcore.config import BackendConfig
from spkcore.scoring import pair_kernels, plda_em
from spkcore.system.backend_fit import fit_backend
from tests.vector_data import build_vector_set, generate_vectors

DIMENSION = 12
RANK = 6
TRUE_MEAN = 5
TRUE_EIGENVOICES = np.random.default_rng(1).normal(size=(DIMENSION, RANK))


def sample_plda(speaker_count, repeats, n1=1e9, nu=1e9, seed=0):
    """Sample from the heavy-tailed model, which is Gaussian at the default degrees of freedom."""
    rng = np.random.default_rng(seed)
    y = np.repeat(np.arange(speaker_count), repeats)
    factors = rng.normal(size=(speaker_count, RANK)) / np.sqrt(rng.gamma(n1 / 2, 2 / n1, (speaker_count, 1)))
    residuals = rng.normal(size=(len(y), DIMENSION)) / np.sqrt(rng.gamma(nu / 2, 2 / nu, (len(y), 1)))
    return TRUE_MEAN + factors[y] @ TRUE_EIGENVOICES.T + residuals, y


def extract_parameters(model):
    """Return the mean m, the eigenvoices U and the residual precision P."""
    eigenvoices = np.linalg.inv(model.transform)[:, : len(model.psi)] * np.sqrt(model.psi)
    return model.mean, eigenvoices, model.transform.T @ model.transform


def compute_between_covariance_error(eigenvoices):
    expected = TRUE_EIGENVOICES @ TRUE_EIGENVOICES.T
    return np.linalg.norm(eigenvoices @ eigenvoices.T - expected) / np.linalg.norm(expected)


def compute_gaussian_evidence(model, X):
    mean, U, P = extract_parameters(model)
    covariance = np.kron(np.ones((len(X), len(X))), U @ U.T) + np.kron(np.eye(len(X)), np.linalg.inv(P))
    return multivariate_normal.logpdf((X - mean).ravel(), cov=covariance)


def compute_gamma_divergence(shape, rate, degrees_of_freedom):
    prior = degrees_of_freedom / 2
    log_terms = gammaln(prior) - gammaln(shape) + prior * np.log(rate / prior)
    return (shape - prior) * digamma(shape) + log_terms + shape * (prior - rate) / rate


def compute_reference_bound(model, X):
    """Run Kenny's VB with full matrices to convergence, and sum its bound term by term."""
    mean, U, P = extract_parameters(model)
    n1 = model.n1
    nu = model.nu
    D, K = U.shape
    Z = X - mean
    u = 1.0
    v = np.ones(len(X))
    for _ in range(5000):
        covariance = np.linalg.inv(u * np.eye(K) + v.sum() * U.T @ P @ U)
        y = covariance @ U.T @ P @ (v @ Z)
        factor_norm = y @ y + np.trace(covariance)
        residual_norms = np.array([(z - U @ y) @ P @ (z - U @ y) for z in Z]) + np.trace(U.T @ P @ U @ covariance)
        previous_scales = np.r_[u, v]
        u = (n1 + K) / (n1 + factor_norm)
        v = (nu + D) / (nu + residual_norms)
        if np.abs(np.r_[u, v] / previous_scales - 1).max() < 1e-7:
            break
    log_v = digamma((nu + D) / 2) - np.log((nu + residual_norms) / 2)
    log_u = digamma((n1 + K) / 2) - np.log((n1 + factor_norm) / 2)
    log_likelihoods = D / 2 * (log_v - np.log(2 * np.pi)) + np.linalg.slogdet(P).logabsdet / 2 - v * residual_norms / 2
    y_divergence = (u * factor_norm - K - K * log_u - np.linalg.slogdet(covariance).logabsdet) / 2
    v_divergences = compute_gamma_divergence((nu + D) / 2, (nu + residual_norms) / 2, nu)
    u_divergence = compute_gamma_divergence((n1 + K) / 2, (n1 + factor_norm) / 2, n1)
    return np.sum(log_likelihoods - v_divergences) - y_divergence - u_divergence


@pytest.fixture(scope="module")
def heavy_tailed_plda():
    return HeavyTailedPLDA(RANK).fit(*sample_plda(1500, 6, n1=5, nu=4))


@pytest.mark.parametrize("counts", [[1] * 6, [3, 3], [1, 2, 5, 3]])
def test_llr_equals_evidence_ratio(heavy_tailed_plda, counts):
    X, _ = sample_plda(8, 3, n1=5, nu=4, seed=2)
    enrollments = np.split(X, np.cumsum(counts))[:-1]
    tests = X[[1, 4, 11, 14, 20]] + 0.3
    for estimator, compute_evidence, tolerance in (
        (GaussianPLDA().fit(*sample_plda(50, 4)), compute_gaussian_evidence, 1e-8),
        (heavy_tailed_plda, compute_reference_bound, 0.005),
    ):
        model = estimator.model_
        joint = [[compute_evidence(model, np.vstack([rows, test])) for test in tests] for rows in enrollments]
        enrollment_evidence = [[compute_evidence(model, rows)] for rows in enrollments]
        test_evidence = [compute_evidence(model, test[None]) for test in tests]
        expected = np.array(joint) - enrollment_evidence - test_evidence
        np.testing.assert_allclose(estimator.llr(enrollments, tests), expected, atol=tolerance)


def test_vb_does_not_stop_at_saddle_point():
    """In few dimensions, either of two distant recordings can be the outlier, and a saddle lies between."""
    X, y = sample_plda(200, 6, n1=1e9, nu=6, seed=3)
    X = X[:, :3] + 3 * np.random.default_rng(0).normal(size=(200, 3))[y]
    estimator = HeavyTailedPLDA().fit(X, y)
    rows = X[:130:6]
    single_bounds = np.array([compute_reference_bound(estimator.model_, row[None]) for row in rows])
    i, j = np.triu_indices(len(rows), 1)
    joint_bounds = [compute_reference_bound(estimator.model_, rows[pair]) for pair in np.column_stack([i, j])]
    expected = joint_bounds - single_bounds[i] - single_bounds[j]
    np.testing.assert_allclose(estimator.llr(rows, rows)[i, j], expected, atol=0.01)


@pytest.mark.parametrize(("n1", "nu"), [(5, 4), (30, 20), (1000, 8), (pair_kernels.MAX_N1, 1000)])
@pytest.mark.parametrize("psi_scale", [0.1, 1, 30])
def test_interpolated_pair_bounds_match_plain_vb(heavy_tailed_plda, n1, nu, psi_scale):
    model = replace(heavy_tailed_plda.model_, n1=n1, nu=nu, psi=psi_scale * heavy_tailed_plda.model_.psi)
    X, _ = sample_plda(40, 2, n1=5, nu=4, seed=5)
    side = model.prepare_embeddings(X, np.ones(len(X), int))
    solve_pairs = pair_kernels.build_pair_solver(
        side, side, model._pad_eigenvoices(model.psi), (n1, nu, RANK, DIMENSION)
    )
    i, j = np.arange(len(X) - 1), np.arange(1, len(X))  # alternately target and non-target trials
    bounds = solve_pairs(i, j)
    solved = np.flatnonzero(~np.isnan(bounds))
    assert len(solved) >= 10
    expected = [compute_reference_bound(model, X[[i[trial], j[trial]]]) for trial in solved]
    assert np.ptp(bounds[solved] - expected) < 3e-4  # The kernels omit a constant.


def test_heavy_tailed_score_does_not_depend_on_other_trials(heavy_tailed_plda):
    X, _ = sample_plda(40, 2, n1=5, nu=4, seed=6)
    together = heavy_tailed_plda.llr([X[2:5], X[:1], X[1:2]], X)
    alone = [[heavy_tailed_plda.llr(row, test).item() for test in X[::7]] for row in X[:2]]
    np.testing.assert_allclose(together[1:, ::7], alone, atol=1e-9)


def test_merged_speakers_give_same_gaussian_model(monkeypatch):
    X, y = sample_plda(300, np.r_[[1] * 100, [3] * 190, 2:12])
    centers, counts, multiplicities = plda_em.merge_speakers(np.zeros((300, DIMENSION)), np.bincount(y))
    assert len(centers) == 2 * (DIMENSION + 1) + 9
    assert multiplicities @ counts == pytest.approx(len(X))
    merged = GaussianPLDA(RANK).fit(X, y)
    monkeypatch.setattr(plda_em, "MIN_SPEAKERS_PER_VERTEX", np.inf)
    expected = GaussianPLDA(RANK).fit(X, y)
    np.testing.assert_allclose(merged.objective_, expected.objective_, atol=1e-10)
    np.testing.assert_allclose(merged.llr(X[:20], X[-20:]), expected.llr(X[:20], X[-20:]), atol=1e-8)


def test_gaussian_plda_recovers_parameters():
    mean, eigenvoices, precision = extract_parameters(GaussianPLDA(RANK).fit(*sample_plda(4000, 4)).model_)
    np.testing.assert_allclose(mean, TRUE_MEAN, atol=0.1)
    np.testing.assert_allclose(np.linalg.inv(precision), np.eye(DIMENSION), atol=0.05)
    assert compute_between_covariance_error(eigenvoices) < 0.1


@pytest.mark.parametrize(("shrinkage", "plda_shrinkage", "balance"), [(0, 0, 0), (0.4, 0.2, 0), (0.4, 0.2, 0.5)])
def test_moment_plda_matches_formula(shrinkage, plda_shrinkage, balance):
    X, y = sample_plda(40, np.arange(40) % 5 + 1)
    config = BackendConfig("none", length_norm=False, scorer="moment-plda", balance=balance)
    backend = fit_backend(replace(config, shrinkage=shrinkage, plda_shrinkage=plda_shrinkage), build_vector_set(X, y))
    row_weights = np.bincount(y)[y] ** -float(balance)
    Z = X - np.average(X, axis=0, weights=row_weights)
    centers = np.array([Z[y == speaker].mean(axis=0) for speaker in y])
    within = (Z - centers).T @ (Z - centers) / (len(y) - 40)
    within = (1 - shrinkage) * within + shrinkage * np.trace(within) / DIMENSION * np.eye(DIMENSION)
    between = row_weights * centers.T @ centers / row_weights.sum()
    mean_psi = np.trace(np.linalg.solve(within, between)) / DIMENSION
    between = (1 - plda_shrinkage) * between + plda_shrinkage * mean_psi * within
    total = between + within
    same_speaker = multivariate_normal(cov=np.block([[total, between], [between, total]]))
    different_speakers = multivariate_normal(cov=np.kron(np.eye(2), total))
    trials = [[np.r_[enrollment, test] for test in Z[3:9]] for enrollment in Z[:3]]
    expected = same_speaker.logpdf(trials) - different_speakers.logpdf(trials)
    np.testing.assert_allclose(backend.matrix(X[:3], X[3:9]), expected, atol=1e-6)


def test_heavy_tailed_plda_recovers_parameters(heavy_tailed_plda):
    _, eigenvoices, precision = extract_parameters(heavy_tailed_plda.model_)
    assert heavy_tailed_plda.n1_ == pytest.approx(5, rel=0.3)  # VB's factorized posterior overestimates n1 slightly.
    assert heavy_tailed_plda.nu_ == pytest.approx(4, rel=0.1)
    np.testing.assert_allclose(np.linalg.inv(precision), np.eye(DIMENSION), atol=0.08)
    assert compute_between_covariance_error(eigenvoices) < 0.15


def test_heavy_tailed_plda_outperforms_gaussian_on_heavy_tails(heavy_tailed_plda):
    X, y = sample_plda(100, 5, n1=5, nu=4, seed=4)
    gaussian_plda = GaussianPLDA(RANK).fit(*sample_plda(1500, 6, n1=5, nu=4))
    i, j = np.triu_indices(len(X), 1)
    heavy_tailed_error, gaussian_error = (
        1 - roc_auc_score(y[i] == y[j], estimator.llr(X, X)[i, j]) for estimator in (heavy_tailed_plda, gaussian_plda)
    )
    assert heavy_tailed_error < 0.85 * gaussian_error


def test_large_degrees_of_freedom_give_gaussian_scores():
    X, y = sample_plda(200, 5)
    expected = GaussianPLDA(RANK).fit(X, y).llr(X[:20], X[20:60])
    actual = HeavyTailedPLDA(RANK, n1=1e7, nu=1e7).fit(X, y).llr(X[:20], X[20:60])
    np.testing.assert_allclose(actual, expected, atol=0.01)
    assert HeavyTailedPLDA(RANK).fit(X, y).nu_ > 100


@pytest.mark.parametrize(
    "estimator_class, compute_evidence, learned_degrees",
    [(GaussianPLDA, compute_gaussian_evidence, ()), (HeavyTailedPLDA, compute_reference_bound, ("n1", "nu"))],
)
def test_objective_is_monotonic_and_equals_evidence(estimator_class, compute_evidence, learned_degrees):
    X, y = sample_plda(60, np.arange(60) % 5 + 1, n1=6, nu=5)

    def sum_evidence(model):
        return sum(compute_evidence(model, X[y == speaker]) for speaker in range(60))

    high_rank, low_rank = (estimator_class(rank, tol=1e-12, max_iter=2000).fit(X, y) for rank in (4, 2))
    assert len(high_rank.objective_) > 5
    assert np.diff(high_rank.objective_).min() > -1e-10
    max_evidence = sum_evidence(high_rank.model_)
    objective_gain = len(X) * (high_rank.objective_[-1] - low_rank.objective_[-1])
    assert objective_gain == pytest.approx(max_evidence - sum_evidence(low_rank.model_), abs=1e-3)
    for name in learned_degrees:
        for factor in (0.9, 1.1):
            perturbed = replace(high_rank.model_, **{name: factor * getattr(high_rank.model_, name)})
            assert sum_evidence(perturbed) < max_evidence


def test_shrinkage_moves_psi_towards_mean():
    X, y = sample_plda(8, 6)
    psi, shrunk_psi = (GaussianPLDA(shrinkage=shrinkage).fit(X, y).model_.psi for shrinkage in (0, 0.4))
    assert psi[-1] == 0
    np.testing.assert_allclose(shrunk_psi, 0.6 * psi + 0.4 * psi.mean())


@pytest.mark.parametrize("estimator_class", [GaussianPLDA, HeavyTailedPLDA])
def test_eigenvoices_are_limited_by_speaker_count(estimator_class):
    X, y = generate_vectors([3] * 10, 400)
    with pytest.raises(InputError, match="allow 9 eigenvoices, but 100 were requested with n_eigenvoices"):
        estimator_class(100).fit(X, y)
    scores = estimator_class(9).fit(X, y).llr(X, X)
    assert scores[y[:, None] == y].min() > np.median(scores)


@pytest.mark.parametrize("scorer", ["plda", "moment-plda", "ht-plda"])
@pytest.mark.parametrize("speaker_scale", [0, 1000])
def test_float32_training_of_many_rows_matches_float64(scorer, speaker_scale):
    X, y = sample_plda(700, 6, n1=5, nu=4)
    X[:, 0] += speaker_scale * np.random.default_rng(0).normal(size=700)[y]
    X = X.astype(np.float32)
    config = BackendConfig(dimension=RANK, scorer=scorer, length_norm=False)
    actual, expected = (
        fit_backend(config, build_vector_set(X.astype(dtype), y)).matrix(X[:20], X[:20])
        for dtype in (np.float32, np.float64)
    )
    assert not np.array_equal(actual, expected)
    np.testing.assert_allclose(actual, expected, rtol=1e-3, atol=0.005)
