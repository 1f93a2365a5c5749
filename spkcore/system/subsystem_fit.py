"""Fitting the parts of a system that are trained on embeddings."""

from collections.abc import Mapping
from contextlib import suppress
from itertools import takewhile

import numpy as np
import pandas as pd
from msgspec.structs import replace

from spkcore.augmentation.config import PER_RECORDING_CHANNELS
from spkcore.config import BackendConfig, FusionConfig, split_frontend_names
from spkcore.system.backend import Backend
from spkcore.system.channel_features import ChannelSubspace, estimate_channel_subspace, fit_residual_basis
from spkcore.system.corpus_compensation import fit_compensated_backend, fit_compensation_basis, get_corpus_names
from spkcore.system.recipes import parse_backend_sex
from spkcore.system.subsystem import BANDWIDTHS, NARROWBAND, WIDEBAND, Bandwidth, Subsystem
from spkcore.types.vector_set import VectorSet
from spkcore.utils.errors import InputError
from spkcore.utils.notices import Notice

MIN_BANDWIDTH_FRACTION = 0.25  # of the training rows; with fewer, the loss of data outweighs the better match
MAX_SAMPLE_ROWS = 20_000
MAX_SUBSPACE_FRONTEND_DIMENSION = 512
MAPPING_RIDGE = 0.1  # relative to the mean variance


def relabel_speed_copies(labels: pd.DataFrame) -> pd.DataFrame:
    """Return labels in which each speed-perturbed copy of a speaker is a new speaker."""
    speakers = labels["speaker"]
    speeds = labels["speed"]
    return labels.assign(speaker=speakers.where(speeds == 1, speakers + " x" + speeds.astype(str)))


def _repeat_rows(labels: pd.DataFrame, row_mask: np.ndarray, corpus_weights: Mapping[str, int]) -> np.ndarray:
    """Return the indices of the masked rows, each as many times as its corpus's weight."""
    weights = get_corpus_names(labels).map(corpus_weights).fillna(1).to_numpy(int)
    return np.repeat(np.arange(len(labels)), weights * row_mask)


def fit_subsystems(
    embeddings_by_frontend: Mapping[str, np.ndarray],
    labels: pd.DataFrame,
    row_mask: np.ndarray,
    fusion: FusionConfig,
    sex_dependent: bool = False,
) -> tuple[Subsystem, ...]:
    """Fit a subsystem for each back end of `fusion`, on the rows of `row_mask`.

    If `labels` has a calibration split to fit the same-channel penalty on, the first subsystem that discards enough
    dimensions gets a `residual_basis`.
    """
    subsystems = []
    needs_residual = bool((labels["split"] == "calibration").any())
    for name, config in fusion.backends.items():
        frontend_names = tuple(split_frontend_names(name, embeddings_by_frontend))
        blocks = [embeddings_by_frontend[frontend_name] for frontend_name in frontend_names]
        sex = parse_backend_sex(name) if sex_dependent else ""
        training_mask = row_mask & (labels["sex"] == sex).to_numpy() if sex else row_mask
        vector_set = VectorSet(blocks[0] if len(blocks) == 1 else np.hstack(blocks), labels)
        training_set = vector_set.select_rows(_repeat_rows(labels, training_mask, fusion.corpus_weights))
        basis = fit_compensation_basis(training_set) if fusion.corpus_compensation else None
        bandwidth_backends = _fit_bandwidth_backends(config, training_set, basis) if fusion.bandwidth_dependent else {}
        subsystem = Subsystem(
            name=name,
            frontend_names=frontend_names,
            backend=fit_compensated_backend(config, training_set, basis),
            sex=sex,
            bandwidth_backends=bandwidth_backends,
        )
        if fusion.bandwidth_mapping and len(bandwidth_backends) == len(BANDWIDTHS):
            subsystem = replace(subsystem, bandwidth_mapping=_fit_bandwidth_mapping(training_set, bandwidth_backends))
        if needs_residual:
            subsystem = replace(subsystem, residual_basis=fit_residual_basis(subsystem.backend, training_set.vectors))
            needs_residual = subsystem.residual_basis is None
        subsystems.append(subsystem)
    return tuple(subsystems)


def _fit_bandwidth_backends(
    config: BackendConfig, training_set: VectorSet, basis: np.ndarray | None
) -> dict[Bandwidth, Backend]:
    """Fit a back end on each bandwidth. One fitted on both suppresses every direction that a telephone changes."""
    backends = {}
    for bandwidth in BANDWIDTHS:
        row_mask = (training_set.labels["narrow"] == (bandwidth == NARROWBAND)).to_numpy()
        if MIN_BANDWIDTH_FRACTION <= row_mask.mean() < 1:
            with suppress(InputError):  # for example, too few speakers have two recordings of this bandwidth
                backends[bandwidth] = fit_compensated_backend(config, training_set.select_rows(row_mask), basis)
    return backends


def _fit_bandwidth_mapping(training_set: VectorSet, backends: Mapping[Bandwidth, Backend]) -> np.ndarray | None:
    """Fit a ridge regression, shrunk towards the identity, from wide-band recordings to their narrow-band copies.

    Returns None if there are fewer pairs than dimensions, where the mapping would raise the error rate.
    """
    dimension = training_set.vectors.shape[1]
    labels = training_set.labels.assign(row=np.arange(len(training_set.labels))).query("split == 'train'")
    originals = labels.drop_duplicates("source")
    pairs = originals[~originals["narrow"]].merge(labels[labels["narrow"]], on="source", suffixes=("_wide", "_narrow"))
    if len(pairs) < dimension:
        return None
    pairs = pairs[:: 1 + len(pairs) // MAX_SAMPLE_ROWS]
    wideband = training_set.vectors[pairs["row_wide"]] - backends[WIDEBAND].mean
    narrowband = training_set.vectors[pairs["row_narrow"]] - backends[NARROWBAND].mean
    ridge = MAPPING_RIDGE * np.sum(wideband**2) / dimension * np.eye(dimension)
    return np.linalg.solve(wideband.T @ wideband + ridge, wideband.T @ narrowband + ridge).astype(np.float16)


def check_bandwidth_support(subsystems: tuple[Subsystem, ...], fusion: FusionConfig) -> list[Notice]:
    """Return a notice if the corpus was too small for the bandwidth back ends or mappings that `fusion` asks for."""
    backend_counts = [len(subsystem.bandwidth_backends) for subsystem in subsystems]
    if fusion.bandwidth_dependent and min(backend_counts) < len(BANDWIDTHS):
        text = "There is too little wide-band or narrow-band speech to fit a back end for each bandwidth."
        return [Notice("bandwidth_backends_omitted", text)]
    if fusion.bandwidth_mapping and any(subsystem.bandwidth_mapping is None for subsystem in subsystems):
        required_count = max(subsystem.backend.input_dimension for subsystem in subsystems)
        text = (
            f"A wide-band to narrow-band mapping for every back end takes {required_count:,} wide-band recordings, "
            "so at least one back end has none."
        )
        return [Notice("bandwidth_mapping_omitted", text)]
    return []


def fit_channel_subspace(
    embeddings_by_frontend: Mapping[str, np.ndarray], labels: pd.DataFrame, row_mask: np.ndarray, fusion: FusionConfig
) -> ChannelSubspace | None:
    """Fit the channel subspace of the leading low-dimensional front ends, if `row_mask` has random-channel copies.

    A high-dimensional embedding reveals every codec, whether or not that codec changes a score, so it supplies the
    residual instead.
    """
    row_mask = row_mask & ~get_corpus_names(labels).isin(fusion.shared_channel_corpora).to_numpy()
    augmented_rows = np.flatnonzero(row_mask & labels["channel"].isin(PER_RECORDING_CHANNELS).to_numpy())
    blocks = list(
        takewhile(lambda block: block.shape[1] <= MAX_SUBSPACE_FRONTEND_DIMENSION, embeddings_by_frontend.values())
    )
    if not (blocks and len(augmented_rows) and (labels["split"] == "calibration").any()):
        return None

    def sample_embeddings(rows: np.ndarray) -> np.ndarray:
        sampled_rows = rows[:: 1 + len(rows) // MAX_SAMPLE_ROWS]
        return np.hstack([block[sampled_rows] for block in blocks])

    ordinary_rows = _repeat_rows(labels, row_mask & (labels["split"] == "train").to_numpy(), fusion.corpus_weights)
    return estimate_channel_subspace(sample_embeddings(ordinary_rows), sample_embeddings(augmented_rows))
