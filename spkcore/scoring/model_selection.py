"""Verification scores of held-out vectors, for scikit-learn's searches."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.pipeline import Pipeline

from spkcore.metrics.detection import compute_eer
from spkcore.projection.validation import validate_labels
from spkcore.utils.arrays import validate_vectors
from spkcore.utils.errors import InputError
from spkcore.utils.linalg import normalize_length

MAX_SCORED_ROWS = 2000


def _compute_score_matrix(estimator: Any, X: Any) -> np.ndarray:
    """Score every row against every row: by `llr` if the last step has it, and otherwise by the output's cosine."""
    if isinstance(estimator, Pipeline):
        last_step = estimator.steps[-1][1]
        if isinstance(last_step, Pipeline) or hasattr(last_step, "llr"):
            if len(estimator) > 1:
                X = estimator[:-1].transform(X)
            return _compute_score_matrix(last_step, X)
    if hasattr(estimator, "llr"):
        return estimator.llr(X, X)
    if not hasattr(estimator, "transform"):
        raise InputError(f"estimator must have the method llr or transform, got {type(estimator).__name__}.")
    unit_vectors = normalize_length(validate_vectors(estimator.transform(X), name="transformed vectors"), 1)
    return unit_vectors @ unit_vectors.T


def score_all_pairs(estimator: Any, X: ArrayLike, y: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    """Return the scores and target flags of all pairs of rows, or of a fixed sample of MAX_SCORED_ROWS rows."""
    vectors: Any = X if isinstance(X, pd.DataFrame) else np.asarray(X)
    speakers = validate_labels(y, "y", len(vectors))
    rows = np.random.default_rng(0).permutation(len(vectors))[:MAX_SCORED_ROWS]
    speakers, _ = pd.factorize(speakers[rows])
    first, second = np.triu_indices(len(rows), 1)
    is_target = speakers[first] == speakers[second]
    if is_target.all() or not is_target.any():
        raise InputError("y must hold at least two speakers, and at least one of them more than once.")
    scores = _compute_score_matrix(estimator, vectors.take(rows, axis=0))
    return scores[first, second], is_target


def eer_scorer(estimator: Any, X: ArrayLike, y: ArrayLike) -> float:
    """Return minus the equal error rate over all pairs of rows, for ``GridSearchCV(scoring=eer_scorer)``.

    The sign follows scikit-learn's convention that higher is better. Split by speaker, for example with
    ``GroupKFold`` and ``groups=y``, so that no scored speaker was seen in training.

    Parameters
    ----------
    estimator : fitted estimator or Pipeline
        If it is or ends in a PLDA estimator, trials are scored by its `llr`. Otherwise they are scored by the cosine
        between the outputs of `transform`, which should then be centered: end the pipeline in `LengthNorm`.
    X : array-like of shape (N, D)
        The held-out vectors. Of more than 2,000, a fixed random sample of 2,000 is scored.
    y : array-like of shape (N,)
        The speaker of each vector.

    Returns
    -------
    float
        From -1 to 0: an EER of 5% gives -0.05.

    Examples
    --------
    >>> pipeline = make_pipeline(WLDA(100), LengthNorm(), GaussianPLDA())
    >>> search = GridSearchCV(pipeline, {"wlda__n": [0, 2, 4]}, scoring=eer_scorer, cv=GroupKFold(4))
    >>> eer = -search.fit(X, speakers, groups=speakers).best_score_
    """
    return -compute_eer(*score_all_pairs(estimator, X, y))
