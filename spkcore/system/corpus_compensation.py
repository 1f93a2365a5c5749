"""Inter-dataset variability compensation (Aronowitz, 2014) for a system that is trained on several corpora.

All speakers of a corpus share its microphones, rooms and texts. A back end would take that common offset for a
likeness of voices, so the directions in which the corpus means differ are removed first.
"""

import numpy as np
import pandas as pd
from msgspec.structs import replace

from spkcore.config import BackendConfig
from spkcore.system.backend import Backend
from spkcore.system.backend_fit import fit_backend
from spkcore.types.vector_set import VectorSet

CORPUS_COLUMN = "corpus"
MIN_CORPUS_SPEAKERS = 10  # the mean of fewer is mostly that of their voices


def get_corpus_names(labels: pd.DataFrame) -> pd.Series:
    """Return each row's corpus, which is "" if `labels` names none."""
    return labels.get(CORPUS_COLUMN, pd.Series("", labels.index))


def fit_compensation_basis(training_set: VectorSet) -> np.ndarray | None:
    """Return an orthonormal (D, d) basis in which the corpus means coincide, or None for a single corpus."""
    from scipy import linalg

    if CORPUS_COLUMN not in training_set.labels:
        return None
    labels = training_set.labels.reset_index(drop=True)
    originals = labels[labels["split"] == "train"].drop_duplicates("source")
    means = [
        training_set.vectors[rows.index].mean(axis=0, dtype=float)
        for _, rows in originals.groupby(CORPUS_COLUMN)
        if rows["speaker"].nunique() >= MIN_CORPUS_SPEAKERS
    ]
    if not 1 < len(means) <= training_set.vectors.shape[1] // 4:
        return None
    return linalg.null_space(np.diff(means, axis=0)).astype(np.float32)


def fit_compensated_backend(config: BackendConfig, training_set: VectorSet, basis: np.ndarray | None) -> Backend:
    """Fit a back end on the coordinates in `basis`, and fold the basis into its transform."""
    if basis is None:
        return fit_backend(config, training_set)
    backend = fit_backend(config, replace(training_set, vectors=training_set.vectors @ basis))
    raw_mean = training_set.vectors.mean(axis=0, dtype=float)
    mean = raw_mean + basis @ (backend.mean - raw_mean @ basis)
    return replace(backend, mean=mean, transform=basis if backend.transform is None else basis @ backend.transform)
