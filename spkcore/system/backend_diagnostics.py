"""The effect of a back end's settings on the training data, as arrays for the dashboard's plots."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from spkcore.config import BackendConfig
from spkcore.projection.fishervoice import find_impostor_neighbors, fit_fishervoice
from spkcore.projection.lda import LdaVariant, build_speaker_groups, compute_speaker_pairs
from spkcore.projection.method import Method, format_dimensions
from spkcore.projection.pca import reduce_with_pca
from spkcore.projection.training import Training
from spkcore.scoring.plda import HeavyTailedPlda, Plda
from spkcore.system.backend import Backend
from spkcore.system.backend_fit import BackendFitter
from spkcore.system.backend_labels import get_methods
from spkcore.utils.linalg import compute_squared_norms, sum_by_group
from spkcore.utils.notices import Notice

SAMPLE_SIZE = 2000
TOP_PAIR_COUNT = 10
QUANTILE_COUNT = 200
RESIDUAL_ROW_COUNT = 5000


class PairWeights(NamedTuple):
    """The speaker-pair weights of a weighted method. A pair's share is its fraction of the sum of `w_ij n_i n_j`."""

    distances: np.ndarray  # ascending and not squared, of a sample of the pairs and of the top pairs
    weights: np.ndarray  # their w_ij, relative to the largest
    top_pairs: pd.DataFrame  # the pairs of largest share: first, second, channel, distance, share
    effective_pair_count: float  # 1 / sum(share ** 2)
    pair_count: int


class ResidualQuantiles(NamedTuple):
    """Quantiles of the residuals' mean square in the PLDA's basis, and those that each model predicts."""

    observed: np.ndarray
    gaussian: np.ndarray
    student: np.ndarray | None  # this and the degrees of freedom are None for Gaussian PLDA
    n1: float | None
    nu: float | None


class BackendDiagnostics(NamedTuple):
    """The diagnostics that apply to one back end. The others are None."""

    spectrum: np.ndarray  # the projection's eigenvalues, largest first; empty if it has none
    output_dimension: int
    no_effect_notice: Notice | None  # set if n or alpha cannot change any score
    pair_weights: PairWeights | None  # for the weighted methods
    boundary_weights: np.ndarray | None  # a sample of Fishervoice's weights g
    residual_quantiles: ResidualQuantiles | None  # for the PLDA scorers


def _compute_pair_weights(data: Training, variant: LdaVariant, config: BackendConfig) -> PairWeights:
    groups = build_speaker_groups(data, variant.median, variant.by_channel)
    group_pairs = compute_speaker_pairs(data, variant.median, variant.by_channel, config.distance, config.shrinkage)
    pair_count = sum(len(pairs.counts) * (len(pairs.counts) - 1) // 2 for pairs in group_pairs)
    min_log_distance = min(pairs.min_log_distance for pairs in group_pairs)
    rng = np.random.default_rng(0)
    share_sum = 0.0
    squared_share_sum = 0.0
    block_tables = []
    for group, pairs in zip(groups, group_pairs, strict=True):
        names = data.speaker_names[group.speakers]
        for (rows, log_distances, _), weights in pairs.iterate_weights(config.n, min_log_distance):
            shares = weights * np.outer(pairs.counts[rows] / pairs.counts.sum(), pairs.counts[rows.start :])
            flat_shares = shares.ravel()
            share_sum += flat_shares.sum()
            squared_share_sum += flat_shares @ flat_shares
            largest = np.argpartition(-flat_shares, min(TOP_PAIR_COUNT, shares.size - 1))[:TOP_PAIR_COUNT]
            sampled = rng.choice(shares.size, min(shares.size, shares.size * SAMPLE_SIZE // pair_count), replace=False)
            selected = np.union1d(largest, sampled)
            selected = selected[flat_shares[selected] > 0]
            first, second = np.unravel_index(selected, shares.shape)
            columns = {
                "first": names[rows.start + first],
                "second": names[rows.start + second],
                "channel": group.channel,
                "distance": np.exp(log_distances[first, second] / 2),
                "share": shares[first, second],
                "weight": weights[first, second],
                "is_sampled": np.isin(selected, sampled),
            }
            block_tables.append(pd.DataFrame(columns))
    table = pd.concat(block_tables, ignore_index=True).sort_values("distance")
    top_pairs = table.nlargest(TOP_PAIR_COUNT, "share")
    table = table[table["is_sampled"] | table.index.isin(top_pairs.index)]
    top_pairs = top_pairs.drop(columns=["weight", "is_sampled"]).reset_index(drop=True)
    top_pairs["share"] /= share_sum
    effective_pair_count = share_sum**2 / squared_share_sum if squared_share_sum else 0.0
    return PairWeights(
        table["distance"].to_numpy(), table["weight"].to_numpy(), top_pairs, effective_pair_count, pair_count
    )


def _sample_boundary_weights(data: Training, config: BackendConfig) -> np.ndarray:
    """Sample Fishervoice's weights g. The tiles hold shuffled rows, so the first few are an unbiased sample."""
    tiles = find_impostor_neighbors(data, config.whitening, config.shrinkage, config.neighbors)[:4]
    weights = np.concatenate([tile.compute_weights(config.alpha)[tile.has_term] for tile in tiles])
    return np.random.default_rng(0).choice(weights, min(len(weights), 10 * SAMPLE_SIZE), replace=False)


def _compute_residual_quantiles(data: Training, backend: Backend, model: Plda | HeavyTailedPlda) -> ResidualQuantiles:
    """Take residuals about each speaker's mean, for random speakers with about RESIDUAL_ROW_COUNT rows in all."""
    candidates = np.random.default_rng(0).permutation(np.flatnonzero(data.counts > 1))
    selected = candidates[: np.searchsorted(np.cumsum(data.counts[candidates]), RESIDUAL_ROW_COUNT) + 1]
    rows = np.flatnonzero(np.isin(data.speakers, selected))
    _, speakers, counts = np.unique(data.speakers[rows], return_inverse=True, return_counts=True)
    residuals = backend.project_vectors(data.X[rows]) @ model.transform.T
    residuals -= (sum_by_group(residuals, speakers, len(counts)) / counts[:, None])[speakers]
    row_count, dimension = residuals.shape
    # The factor n / (n - 1) corrects for the speaker's mean being estimated from the same n rows.
    mean_squares = compute_squared_norms(residuals) / dimension * counts[speakers] / (counts[speakers] - 1)
    quantile_count = min(QUANTILE_COUNT, row_count)
    levels = (np.arange(quantile_count) + 0.5) / quantile_count
    observed = np.quantile(mean_squares, levels)
    gaussian = special.chdtri(dimension, 1 - levels) / dimension
    if isinstance(model, Plda):
        return ResidualQuantiles(observed, gaussian, student=None, n1=None, nu=None)
    return ResidualQuantiles(observed, gaussian, special.fdtri(dimension, model.nu, levels), model.n1, model.nu)


def _check_exponent_effect(method: Method, output_dimension: int, scatter_rank: int) -> Notice | None:
    """Report that n or alpha has no effect, which is so if the projection keeps the whole range of its scatter."""
    exponents = [name for name in ("n", "alpha") if name in method.fields]
    if not exponents or output_dimension < scatter_rank:
        return None
    text = (
        f"The projection keeps all that its scatter spans ({format_dimensions(output_dimension)}), so {exponents[0]} "
        "only rotates the space and no score changes. Lower the dimension to see its effect."
    )
    return Notice("exponent_without_effect", text)


def compute_diagnostics(fitter: BackendFitter, config: BackendConfig) -> BackendDiagnostics:
    """Describe the back end that `fitter.fit(config)` returns, from the stages that it has cached."""
    backend = fitter.fit(config)
    method, _ = get_methods(config)
    spectrum = fitter.fit_projection(config).spectrum
    data = fitter.training_data
    pair_weights = None
    if isinstance(method.fit, LdaVariant) and "n" in method.fields:
        reduced, _ = reduce_with_pca(data, config.pca)
        pair_weights = _compute_pair_weights(reduced, method.fit, config)
    boundary_weights = None
    if method.fit is fit_fishervoice:
        reduced, _ = reduce_with_pca(data, config.pca)
        boundary_weights = _sample_boundary_weights(reduced, config)
    residual_quantiles = None
    if isinstance(backend.scorer, Plda | HeavyTailedPlda):
        residual_quantiles = _compute_residual_quantiles(data, backend, backend.scorer)
    no_effect_notice = _check_exponent_effect(method, backend.output_dimension, len(spectrum))
    return BackendDiagnostics(
        spectrum, backend.output_dimension, no_effect_notice, pair_weights, boundary_weights, residual_quantiles
    )
