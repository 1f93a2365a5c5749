"""Training a back end. Settings that the data cannot support are reduced, and its notes report that."""

from typing import Any

import numpy as np
from msgspec.structs import asdict, replace

from spkcore.config import BackendConfig, parse_config
from spkcore.corpus.duplicates import find_coincident_speakers, report_duplicate_speakers
from spkcore.projection.method import Projection
from spkcore.projection.pca import fit_after_pca, fit_identity, fit_pca
from spkcore.projection.scatter import compute_mean
from spkcore.projection.training import Training, stage
from spkcore.scoring.normalization import select_cohort_rows
from spkcore.scoring.scorer import Cosine
from spkcore.system.backend import Backend, TransformerBackend
from spkcore.system.backend_labels import canonicalize_config, get_methods
from spkcore.types.vector_set import VectorSet
from spkcore.utils.arrays import validate_vectors
from spkcore.utils.errors import InputError
from spkcore.utils.notices import Notice

MIN_REPEATS_PER_DIMENSION = 2
"""With barely more repeats than dimensions, Sw can be inverted, but its smallest eigenvalues are far too small."""


@stage
def _check_duplicate_speakers(data: Training) -> tuple[Notice, ...]:
    return report_duplicate_speakers(find_coincident_speakers(data.X, data.speakers, data.speaker_names))


@stage
def _select_default_cohort(data: Training) -> np.ndarray:
    return select_cohort_rows(data.speakers, data.channels)


def _validate_cohort(cohort: VectorSet | np.ndarray, train: VectorSet) -> np.ndarray:
    if isinstance(cohort, VectorSet):
        if cohort.frontend and train.frontend and cohort.frontend != train.frontend:
            raise InputError(f"The cohort comes from {cohort.frontend}, but the training vectors {train.frontend}.")
        cohort = cohort.vectors
    cohort = validate_vectors(cohort, train.vectors.shape[1], name="vectors in cohort")
    if len(cohort) < 2:
        raise InputError(f"A cohort needs at least two vectors, but this one has {len(cohort)}.")
    return cohort


class BackendFitter:
    """Fits many back ends on one training set, repeating only the stages whose settings changed.

    It is thread-safe, and its cache is bounded.

    Parameters
    ----------
    train : VectorSet
        The training vectors. Rows without a speaker are left out.
    cohort : VectorSet or ndarray of shape (C, D), optional
        The cohort for score normalization. The default is 400 training vectors, spread over speakers and channels.
    """

    def __init__(self, train: VectorSet, cohort: VectorSet | np.ndarray | None = None) -> None:
        is_unlabeled = (train.labels["speaker"] == "").to_numpy()
        if is_unlabeled.all():
            raise InputError("There are no training vectors with a speaker label.")
        self._notes: tuple[Notice, ...] = ()
        if is_unlabeled.any():
            train = train.select_rows(~is_unlabeled)
            text = f"Left out {is_unlabeled.sum()} of the training vectors for having no speaker label."
            self._notes = (Notice("unlabeled_vectors_dropped", text),)
        labels = train.labels
        self.training_data = Training(
            train.vectors, labels["speaker"], labels["source"], labels["channel"], ids=labels["id"].array
        )
        self.training_data.min_repeats_per_dimension = MIN_REPEATS_PER_DIMENSION
        self._cohort = None if cohort is None else _validate_cohort(cohort, train)

    def fit_projection(self, config: BackendConfig) -> Projection:
        """Return all directions of the configuration's projection, before truncation to its `dimension`."""
        method, scorer = get_methods(config)
        if config.pca is None:
            # The automatic PCA for D > N is skipped if nothing needs a covariance, or a user's transformer comes first.
            needs_no_covariance = method.fit is fit_identity and not scorer.fields
            if needs_no_covariance or not method.storable:
                return method.fit(self.training_data)
        return fit_after_pca(self.training_data, method.fit, config.pca, **method.get_settings(config))

    def fit(self, config: BackendConfig) -> Backend:
        """Train the back end that `config` describes. Its `notes` report any setting that had to be reduced."""
        values = {
            name: value.item() if isinstance(value, np.generic) else value for name, value in asdict(config).items()
        }
        config = parse_config(values, BackendConfig)  # A struct's constructor checks no ranges.
        data = self.training_data
        unnormalized_config = canonicalize_config(replace(config, score_norm="none"))
        backend, effective_settings = data.cache.get_or_compute(
            unnormalized_config, lambda: self._fit_without_cohort(unnormalized_config)
        )
        backend = replace(backend, config=replace(config, **effective_settings))
        if config.score_norm == "none":
            return backend
        cohort = data.X[_select_default_cohort(data)] if self._cohort is None else self._cohort
        return replace(backend, cohort=backend.project_vectors(cohort))

    def _fit_without_cohort(self, config: BackendConfig) -> tuple[Backend, dict[str, Any]]:
        """Return the back end without score normalization, and the settings that the data can change, as used."""
        data = self.training_data
        method, scorer_method = get_methods(config)
        backend, effective_settings = self._fit_projection_steps(config)
        projected = data
        if scorer_method.fields:  # A scorer without settings learns nothing, so the vectors need no projection.
            is_whitened = "shrinkage" in method.fields  # the setting of every projection that whitens Sw
            use_float32 = is_whitened and data.whitened_dtype is np.float32
            vectors = backend.project_validated_vectors(data.X, np.float32 if use_float32 else data.storage_dtype)
            projected = data.replace_vectors(vectors, cache_key=object())
            projected.is_whitened = is_whitened
            if method.fit not in (fit_identity, fit_pca):
                # A projection that was learned from Sw underestimates it, increasingly with its input dimension.
                input_dimension = effective_settings.get("pca") or backend.input_dimension
                projected.min_repeats_per_dimension = MIN_REPEATS_PER_DIMENSION * input_dimension / vectors.shape[1]
        result = scorer_method.fit(projected, **scorer_method.get_settings(backend.config))
        notes = tuple(dict.fromkeys(backend.notes + result.notes))
        return replace(backend, scorer=result.scorer, notes=notes), effective_settings | result.effective_settings

    def _fit_projection_steps(self, config: BackendConfig) -> tuple[Backend, dict[str, Any]]:
        """Fit everything before the scorer. The back end that is returned has the cosine as its scorer."""
        data = self.training_data
        method, _ = get_methods(config)
        projection = self.fit_projection(config)
        effective_settings = dict(projection.effective_settings)
        notes = self._notes + data.notes + _check_duplicate_speakers(data) + projection.notes
        transform = projection.matrix
        if transform is not None and "dimension" in method.fields:
            transform = np.ascontiguousarray(transform[:, : config.dimension])
            dimension = transform.shape[1]
            effective_settings["dimension"] = dimension
            if dimension < config.dimension:
                text = f"{projection.limit_reason}, so {config.dimension} was reduced to {dimension}."
                notes += (Notice("dimension_reduced", text),)

        mean = compute_mean(data)
        backend = Backend(config=config, mean=mean, transform=transform, scorer=Cosine())
        if projection.transformer is not None:
            # Without PCA the transformer was fitted on uncentered vectors, so the offset restores their mean.
            backend = replace(backend, offset=mean if transform is None else None)
            backend = TransformerBackend(**asdict(backend), transformer=projection.transformer)
        if config.length_norm and backend.output_dimension == 1:
            effective_settings["length_norm"] = False
            text = "Length normalisation would leave only the sign of one dimension, so it was switched off."
            notes += (Notice("length_norm_disabled", text),)
        return replace(backend, config=replace(config, **effective_settings), notes=notes), effective_settings


def fit_backend(config: BackendConfig, train: VectorSet, cohort: VectorSet | np.ndarray | None = None) -> Backend:
    """Train one back end on every labeled row of `train`.

    Parameters
    ----------
    config : BackendConfig
        The projection, the scorer and their settings. Those that the data cannot support are reduced.
    train : VectorSet
        The training vectors.
    cohort : VectorSet or ndarray of shape (C, D), optional
        The cohort for score normalization. The default is 400 training vectors, spread over speakers and channels.

    Returns
    -------
    Backend
    """
    return BackendFitter(train, cohort).fit(config)
