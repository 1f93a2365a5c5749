"""A trained back end, which maps embeddings to scores. `backend_fit` trains one."""

from typing import Any, ClassVar, NamedTuple

import numpy as np
from msgspec import field

from spkcore.config import BackendConfig
from spkcore.scoring.normalization import (
    CohortStatistics,
    normalize_score_matrix,
    normalize_trial_scores,
    score_against_cohort,
)
from spkcore.scoring.plda import HeavyTailedPlda, Plda
from spkcore.scoring.scorer import (
    Cosine,
    Euclidean,
    PreparedEmbeddings,
    average_enrollments,
    check_single_test,
    stack_enrollments,
)
from spkcore.storage.record import FrozenRecord
from spkcore.utils.arrays import validate_vectors
from spkcore.utils.errors import InputError
from spkcore.utils.linalg import apply_affine_map, normalize_length
from spkcore.utils.notices import Notice


class PreparedTrialSide(NamedTuple):
    """Vectors that one back end has transformed, for any number of its trial lists."""

    embeddings: PreparedEmbeddings
    cohort_statistics: CohortStatistics | None  # None without score normalization


class Backend(FrozenRecord, frozen=True, eq=False, kw_only=True):
    """Centering, a linear map, length normalization, a scorer and score normalization.

    Its methods take D-dimensional vectors as the front end made them.

    Attributes
    ----------
    config : BackendConfig
        The settings as used, after any reduction that `notes` reports.
    mean : ndarray of shape (D,)
    transform : ndarray of shape (D, d), or None for the identity
    offset : ndarray of shape (d,), or None
        The projection is ``(x - mean) @ transform + offset``.
    scorer : Scorer
        It takes projected, length-normalized vectors.
    cohort : ndarray of shape (C, d), or None
        The projected vectors for score normalization.
    notes : tuple of str
        What was reduced or regularized.
    averages_raw_vectors : bool
        Whether an enrollment's vectors are averaged before length normalization, as in Kaldi's recipes, and not after.
    """

    KIND: ClassVar[str] = "Backend"

    config: BackendConfig = field(name="config")
    mean: np.ndarray = field(name="mean")
    transform: np.ndarray | None = field(name="transform", default=None)
    offset: np.ndarray | None = field(name="offset", default=None)
    scorer: Cosine | Euclidean | Plda | HeavyTailedPlda = field(name="scorer")
    cohort: np.ndarray | None = field(name="cohort", default=None)
    notes: tuple[Notice, ...] = field(name="notes", default=())
    averages_raw_vectors: bool = field(name="averages_raw_vectors", default=False)

    @property
    def input_dimension(self) -> int:
        """D, the dimension of the vectors that it takes."""
        return len(self.mean)

    @property
    def output_dimension(self) -> int:
        """d, the dimension of the vectors that the scorer takes."""
        return self.input_dimension if self.transform is None else self.transform.shape[1]

    def project_vectors(self, X: Any) -> np.ndarray:
        """Map (N, D) vectors to the (N, d) input of the scorer."""
        return self.project_validated_vectors(validate_vectors(X, self.input_dimension))

    def project_validated_vectors(self, X: np.ndarray, dtype: type = np.float64) -> np.ndarray:
        """Do the work of `project_vectors` in `dtype`, on an array that passed `validate_vectors`."""
        projected = self._apply_projection(X, dtype)
        if self.config.length_norm:
            normalize_length(projected, np.sqrt(projected.shape[1]), out=projected)
        return projected

    def _apply_projection(self, X: np.ndarray, dtype: type) -> np.ndarray:
        projected = apply_affine_map(X, self.mean, self.transform, dtype)
        if self.offset is not None:
            projected += self.offset
        return projected

    def prepare(self, vectors: Any) -> PreparedTrialSide:
        """Do the work that depends on one side of a trial alone, so that several trial lists can share it.

        Parameters
        ----------
        vectors : array-like of shape (E, D), or list of E arrays of shape (R, D)

        Returns
        -------
        PreparedTrialSide
            It can replace `vectors` in this back end's `matrix` and `pairs`.
        """
        return self._prepare_side(vectors, "vectors")

    def _prepare_side(self, vectors: Any, name: str) -> PreparedTrialSide:
        if isinstance(vectors, PreparedTrialSide):
            return vectors
        rows, counts = stack_enrollments(vectors, self.input_dimension, name)
        if self.averages_raw_vectors and len(rows) > len(counts):
            rows = np.repeat(average_enrollments(rows, counts), counts, axis=0)
        embeddings = self.scorer.prepare_embeddings(self.project_validated_vectors(rows), counts)
        return PreparedTrialSide(embeddings, self.score_cohort(embeddings))

    def score_cohort(self, embeddings: PreparedEmbeddings) -> CohortStatistics | None:
        """Return each entry's statistics for score normalization, or None if this back end has none."""
        if self.cohort is None or self.config.score_norm == "none":
            return None
        top_count = self.config.cohort_top if self.config.score_norm == "as-norm" else None
        return score_against_cohort(self.scorer, embeddings, self.cohort, top_count)

    def _prepare_sides(self, enrol: Any, test: Any) -> tuple[PreparedTrialSide, PreparedTrialSide]:
        enrollment_side = self._prepare_side(enrol, "vectors in enrol")
        test_side = enrollment_side if test is enrol else self._prepare_side(test, "vectors in test")
        check_single_test(test_side.embeddings)
        return enrollment_side, test_side

    def matrix(self, enrol: Any, test: Any) -> np.ndarray:
        """Score every enrollment against every test.

        Parameters
        ----------
        enrol : array-like of shape (E, D), list of E arrays of shape (R, D), or the result of `prepare`
            One vector for each enrollment, or the vectors of each enrollment's R recordings.
        test : array-like of shape (T, D), or the result of `prepare`

        Returns
        -------
        ndarray of shape (E, T)
        """
        enrollment_side, test_side = self._prepare_sides(enrol, test)
        raw_scores = self.scorer.score_matrix(enrollment_side.embeddings, test_side.embeddings)
        return normalize_score_matrix(raw_scores, enrollment_side.cohort_statistics, test_side.cohort_statistics)

    def pairs(self, enrol: Any, test: Any, i: Any, j: Any) -> np.ndarray:
        """Score a trial list, in memory linear in its length.

        Parameters
        ----------
        enrol, test
            As for `matrix`.
        i, j : array-like of int, of shape (trials,)
            Trial k is ``enrol[i[k]]`` against ``test[j[k]]``.

        Returns
        -------
        ndarray of shape (trials,)
        """
        enrollment_side, test_side = self._prepare_sides(enrol, test)
        enrollment_indices = validate_indices(i, len(enrollment_side.embeddings.counts), "i")
        test_indices = validate_indices(j, len(test_side.embeddings.counts), "j")
        if len(enrollment_indices) != len(test_indices):
            raise InputError(f"The trials have {len(enrollment_indices)} indices in i, but {len(test_indices)} in j.")
        raw_scores = self.scorer.score_pairs(
            enrollment_side.embeddings, test_side.embeddings, enrollment_indices, test_indices
        )
        return normalize_trial_scores(
            raw_scores, enrollment_side.cohort_statistics, test_side.cohort_statistics, enrollment_indices, test_indices
        )


class TransformerBackend(Backend, frozen=True, eq=False, kw_only=True):
    """A back end in which a user's fitted transformer follows the linear map. It cannot be saved."""

    transformer: Any  # a `projection.custom.FittedTransformer`

    @property
    def output_dimension(self) -> int:
        return self.transformer.output_dimension

    def _apply_projection(self, X: np.ndarray, dtype: type) -> np.ndarray:
        return self.transformer(super()._apply_projection(X, np.float64)).astype(dtype, copy=False)


def validate_indices(indices: Any, entry_count: int, name: str) -> np.ndarray:
    """Return trial indices as a contiguous array within range, since the compiled kernels do no bounds checks."""
    indices = np.asarray(indices)
    is_valid = indices.ndim == 1
    if is_valid and len(indices):
        is_valid = indices.dtype.kind in "iu" and indices.min() >= 0 and indices.max() < entry_count
    if not is_valid:
        raise InputError(f"The trials' indices {name} must be a list of integers from 0 to {entry_count - 1}.")
    return np.require(indices, np.intp, ["C", "W"])
