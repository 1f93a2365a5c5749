"""The two PLDA models as scikit-learn estimators, for N vectors of D dimensions from S speakers."""

from typing import Any, Self

import numpy as np
from msgspec.structs import replace
from numpy.typing import ArrayLike
from sklearn.metrics import roc_auc_score
from sklearn.utils.validation import check_is_fitted

from spkcore.projection.pca import reduce_with_pca
from spkcore.projection.scatter import compute_mean
from spkcore.projection.training import Training
from spkcore.projection.validation import SupervisedEstimator
from spkcore.scoring.model_selection import score_all_pairs
from spkcore.scoring.plda_fit import ScorerFitResult, fit_ht_plda, fit_plda
from spkcore.scoring.scorer import PreparedEmbeddings, check_single_test, stack_enrollments
from spkcore.utils.errors import InputError


class _PldaEstimator(SupervisedEstimator):
    """The methods that both PLDA estimators share."""

    def _fit_scorer(self, data: Training, parameters: dict[str, Any]) -> ScorerFitResult:
        raise NotImplementedError

    def fit(self, X: ArrayLike, y: ArrayLike, sources: ArrayLike | None = None) -> Self:
        """Train the model by EM with the minimum-divergence step.

        Parameters
        ----------
        X : array-like of shape (N, D)
            The training vectors.
        y : array-like of shape (N,)
            The speaker of each vector.
        sources : array-like of shape (N,), optional
            The recording that each vector comes from. Augmented copies or segments of one recording share a value.

        Returns
        -------
        self

        Raises
        ------
        InputError
            If an argument is invalid, or `n_eigenvoices` is more than the data allows.
        """
        parameters = self._validate_parameters()
        data = self._build_training_data(X, y, sources)
        reduced, pca = reduce_with_pca(data, None)
        result = self._fit_scorer(reduced, parameters)
        model = result.scorer
        requested = parameters["n_eigenvoices"]
        if requested is not None and requested > result.effective_settings["eigenvoices"]:
            raise InputError(
                f"{len(data.counts)} speakers in {len(model.transform)} dimensions allow "
                f"{result.effective_settings['eigenvoices']} eigenvoices, "
                f"but {requested} were requested with n_eigenvoices."
            )
        if pca.matrix is not None:  # Compose the model with the PCA, so that it takes the caller's vectors.
            mean = compute_mean(data) + pca.matrix @ model.mean
            model = replace(model, mean=mean, transform=model.transform @ pca.matrix.T)
        self.model_ = model
        self.objective_ = np.array(result.objective)
        self.notes_ = data.notes + pca.notes + result.notes
        return self

    def _prepare_side(self, vectors: Any, name: str) -> PreparedEmbeddings:
        self._check_columns(vectors, name)
        rows, counts = stack_enrollments(vectors, self.n_features_in_, f"vectors in {name}")
        return self.model_.prepare_embeddings(rows, counts)

    def llr(self, enrol: Any, test: Any) -> np.ndarray:
        """Compute the log-likelihood ratio of one speaker against two, for every enrollment and test.

        Parameters
        ----------
        enrol : array-like of shape (E, D), or list of E arrays of shape (R, D)
            One vector for each enrollment, or the vectors of each enrollment's R recordings.
        test : array-like of shape (T, D)
            The test vectors. A DataFrame on either side must have the columns of `fit`, in the same order.

        Returns
        -------
        ndarray of shape (E, T)
            Natural logarithms.
        """
        check_is_fitted(self, "model_")
        prepared_enrollment = self._prepare_side(enrol, "enrol")
        prepared_test = check_single_test(self._prepare_side(test, "test"))
        return self.model_.score_matrix(prepared_enrollment, prepared_test)

    def score(self, X: ArrayLike, y: ArrayLike) -> float:
        """Compute the area under the ROC curve over all pairs of rows. `spkcore.eer_scorer` gives the EER instead.

        Parameters
        ----------
        X : array-like of shape (N, D)
            The vectors. Of more than 2,000, a fixed random sample of 2,000 is scored.
        y : array-like of shape (N,)
            The speaker of each vector.

        Returns
        -------
        float
        """
        check_is_fitted(self, "model_")
        scores, is_target = score_all_pairs(self, self._validate_input(X, reset=False), y)
        return float(roc_auc_score(is_target, scores))


class GaussianPLDA(_PldaEstimator):
    """Gaussian probabilistic LDA, scored by the exact likelihood ratio.

    The recordings r of one speaker share the factors y::

        x_r = m + U y + e_r,   y ~ N(0, I),   e_r ~ N(0, W)

    Parameters
    ----------
    n_eigenvoices : int, optional
        The rank of U, at most min(S - 1, D). The default is that maximum: the two-covariance model.
    shrinkage : float, default=0.0
        s in ``psi <- (1 - s) psi + s mean(psi)``, from 0 to 1, where psi is between- over within-speaker variance.
    length_norm : bool, default=False
        Whether to apply Kaldi's length normalization in the model's basis.
    max_iter : int, default=200
        The maximum number of EM iterations.
    tol : float, default=1e-7
        EM stops when the log-likelihood gains less than this for each value in X.

    Attributes
    ----------
    model_ : Plda
        `mean` (D,), `transform` (d, D) and `psi` (d,). For ``transform @ (x - mean)``, the within-speaker covariance
        is I and the between-speaker covariance is diag(psi).
    objective_ : ndarray of shape (iterations,)
        The log-likelihood per vector at each iteration, up to a constant.
    notes_ : tuple of str
        What was regularized or left out.

    References
    ----------
    Ioffe (2006), on probabilistic linear discriminant analysis.
    """

    def __init__(
        self,
        n_eigenvoices: int | None = None,
        *,
        shrinkage: float = 0.0,
        length_norm: bool = False,
        max_iter: int = 200,
        tol: float = 1e-7,
    ) -> None:
        self.n_eigenvoices = n_eigenvoices
        self.shrinkage = shrinkage
        self.length_norm = length_norm
        self.max_iter = max_iter
        self.tol = tol

    def _fit_scorer(self, data: Training, parameters: dict[str, Any]) -> ScorerFitResult:
        return fit_plda(
            data,
            plda_shrinkage=parameters["shrinkage"],
            length_norm=parameters["length_norm"],
            eigenvoices=parameters["n_eigenvoices"],
            max_iter=parameters["max_iter"],
            tol=parameters["tol"],
        )


class HeavyTailedPLDA(_PldaEstimator):
    """Heavy-tailed PLDA, with Student's t distributions in place of Gaussians.

    The recordings r of one speaker share the factors y::

        x_r = m + U y + e_r
        y   ~ N(0, I / u),        u   ~ Gamma(n1/2, rate n1/2)
        e_r ~ N(0, inv(P) / v_r), v_r ~ Gamma(nu/2, rate nu/2)

    The score is ``L(enrol, test) - L(enrol) - L(test)``, where L is the variational lower bound on the log evidence.

    Parameters
    ----------
    n_eigenvoices : int, optional
        K, the rank of U, at most min(S - 1, D). The default is that maximum.
    n1, nu : float, optional
        The degrees of freedom of the speaker factors and of the residual, above 0 and at most 1e9. By default they
        are learned, from 1 to 1,000.
    shrinkage : float, default=0.0
        s in ``psi <- (1 - s) psi + s mean(psi)``, from 0 to 1, where psi is between- over within-speaker variance.
    max_iter : int, default=200
        The maximum number of EM iterations.
    tol : float, default=1e-7
        EM stops when the bound gains less than this for each value in X.

    Attributes
    ----------
    model_ : HeavyTailedPlda
        `mean` (D,), `transform` (d, D) and `psi` (K,), as for `GaussianPLDA`.
    n1_, nu_ : float
        The degrees of freedom, as given or learned.
    objective_ : ndarray of shape (iterations,)
        The bound per vector at each iteration, up to a constant.
    notes_ : tuple of str
        What was regularized or left out.

    References
    ----------
    Kenny (2010), on Bayesian speaker verification with heavy-tailed priors.
    """

    def __init__(
        self,
        n_eigenvoices: int | None = None,
        *,
        n1: float | None = None,
        nu: float | None = None,
        shrinkage: float = 0.0,
        max_iter: int = 200,
        tol: float = 1e-7,
    ) -> None:
        self.n_eigenvoices = n_eigenvoices
        self.n1 = n1
        self.nu = nu
        self.shrinkage = shrinkage
        self.max_iter = max_iter
        self.tol = tol

    def _fit_scorer(self, data: Training, parameters: dict[str, Any]) -> ScorerFitResult:
        result = fit_ht_plda(
            data,
            eigenvoices=parameters["n_eigenvoices"],
            plda_shrinkage=parameters["shrinkage"],
            n1=parameters["n1"],
            nu=parameters["nu"],
            max_iter=parameters["max_iter"],
            tol=parameters["tol"],
        )
        self.n1_ = result.scorer.n1
        self.nu_ = result.scorer.nu
        return result
