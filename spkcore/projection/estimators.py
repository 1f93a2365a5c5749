"""The projections as scikit-learn transformers.

In the formulas, X holds N vectors of D dimensions from S speakers. Speaker s has n_s vectors and the center c_s, and
c is the mean of the centers weighted by n_s. The within-speaker scatter is ``Sw = sum (x - c_s)(x - c_s)'``.
"""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassNamePrefixFeaturesOutMixin, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from spkcore.config import BackendConfig
from spkcore.projection.nap import compute_nuisance_directions, remove_nuisance_directions
from spkcore.projection.pca import fit_after_pca
from spkcore.projection.registry import PROJECTIONS
from spkcore.projection.validation import CONFIG_FIELDS, SupervisedEstimator, VectorEstimator
from spkcore.utils.errors import InputError
from spkcore.utils.linalg import apply_affine_map, normalize_length


class _LinearProjection(ClassNamePrefixFeaturesOutMixin, TransformerMixin, SupervisedEstimator):
    """An estimator for the entry `_projection_key` of `PROJECTIONS`."""

    _projection_key: str

    def fit(
        self, X: ArrayLike, y: ArrayLike, sources: ArrayLike | None = None, channels: ArrayLike | None = None
    ) -> Self:
        """Learn the projection.

        Parameters
        ----------
        X : array-like of shape (N, D)
            The training vectors.
        y : array-like of shape (N,)
            The speaker of each vector.
        sources : array-like of shape (N,), optional
            The recording that each vector comes from. Augmented copies or segments of one recording share a value.
        channels : array-like of shape (N,), optional
            The channel of each vector, for the source-normalized methods.

        Returns
        -------
        self

        Raises
        ------
        InputError
            If an argument is invalid, or `n_components` is more than the data allows.
        """
        parameters = self._validate_parameters()
        fields: dict[str, Any] = {
            CONFIG_FIELDS.get(name, name): value for name, value in parameters.items() if value is not None
        }
        config = BackendConfig(**fields)
        method = PROJECTIONS[self._projection_key]
        data = self._build_training_data(X, y, sources, channels)
        projection = fit_after_pca(data, method.fit, config.pca, **method.get_settings(config))
        components = np.asarray(projection.matrix).T
        n_components = parameters.get("n_components")
        if n_components is not None and n_components > len(components):
            raise InputError(f"{projection.limit_reason}, but {n_components} were requested with n_components.")
        self.components_ = components[:n_components].copy()
        self.eigenvalues_ = projection.spectrum
        self.notes_ = data.notes + projection.notes
        self._n_features_out = len(self.components_)
        return self

    def transform(self, X: ArrayLike) -> np.ndarray:
        """Apply the linear map. As in the papers, no mean is subtracted.

        Parameters
        ----------
        X : array-like of shape (N, D)
            A DataFrame must have the columns that were passed to `fit`, in the same order.

        Returns
        -------
        ndarray of shape (N, d)
        """
        check_is_fitted(self, "components_")
        vectors = self._validate_input(X, reset=False)
        return apply_affine_map(vectors, np.zeros(self.n_features_in_), self.components_.T)


class LDA(_LinearProjection):
    """Linear discriminant analysis, followed by WCCN.

    The output is ``B' A' x``, where A holds the leading eigenvectors of::

        Sb v = lambda Sw v,   Sb = sum_s n_s (c_s - c)(c_s - c)',   and   B B' = inv(A' Sw A / S)

    Parameters
    ----------
    n_components : int, optional
        The output dimension d, at most min(S - 1, D). The default keeps all.
    shrinkage : float, default=0.0
        s in ``Sw <- (1 - s) Sw + s tr(Sw) / D I``, from 0 to 1. At 0, it is estimated if N - S is below D.

    Attributes
    ----------
    components_ : ndarray of shape (d, D)
        The linear map: ``transform(X)`` is ``X @ components_.T``.
    eigenvalues_ : ndarray
        All eigenvalues, largest first, including those beyond `n_components`.
    notes_ : tuple of str
        What was regularized or left out.

    References
    ----------
    Kanagasundaram and others (2012), the weighted-LDA paper.
    """

    _projection_key = "lda"

    def __init__(self, n_components: int | None = None, *, shrinkage: float = 0.0) -> None:
        self.n_components = n_components
        self.shrinkage = shrinkage


class WLDA(_LinearProjection):
    """Weighted LDA, which gives more weight to pairs of close speakers, followed by WCCN.

    It is `LDA` with the between-speaker scatter::

        Sbw = (1/N) sum_{i<j} w_ij n_i n_j (c_i - c_j)(c_i - c_j)',   w_ij = (squared distance of c_i and c_j) ** -n

    Parameters
    ----------
    n_components : int, optional
        The output dimension d, at most min(S - 1, D). The default keeps all.
    n : float, default=4
        The exponent of the pair weights, from 0 to 100. At 0 all pairs have equal weight.
    distance : {"euclidean", "mahalanobis"}, default="euclidean"
        The distance between centers. The Mahalanobis distance uses Sw.
    shrinkage : float, default=0.0
        s in ``Sw <- (1 - s) Sw + s tr(Sw) / D I``, from 0 to 1. At 0, it is estimated if N - S is below D.

    Attributes
    ----------
    components_ : ndarray of shape (d, D)
        The linear map: ``transform(X)`` is ``X @ components_.T``.
    eigenvalues_ : ndarray
        All eigenvalues, largest first, including those beyond `n_components`.
    notes_ : tuple of str
        What was regularized or left out.

    References
    ----------
    Kanagasundaram and others (2012), the weighted-LDA paper.
    """

    _projection_key = "wlda"

    def __init__(
        self, n_components: int | None = None, n: float = 4, distance: str = "euclidean", *, shrinkage: float = 0.0
    ) -> None:
        self.n_components = n_components
        self.n = n
        self.distance = distance
        self.shrinkage = shrinkage


class MFD(LDA):
    """The median Fisher discriminator, followed by WCCN.

    It is `LDA` with the coordinate-wise median ``c_s = median_i x_si`` as each speaker's center, in both Sb and Sw.

    Parameters
    ----------
    n_components : int, optional
        The output dimension d, at most min(S - 1, D). The default keeps all.
    shrinkage : float, default=0.0
        s in ``Sw <- (1 - s) Sw + s tr(Sw) / D I``, from 0 to 1. At 0, it is estimated if N - S is below D.

    Attributes
    ----------
    components_ : ndarray of shape (d, D)
        The linear map: ``transform(X)`` is ``X @ components_.T``.
    eigenvalues_ : ndarray
        All eigenvalues, largest first, including those beyond `n_components`.
    notes_ : tuple of str
        What was regularized or left out.

    References
    ----------
    Kanagasundaram and others (2012), the weighted-LDA paper.
    """

    _projection_key = "mfd"


class WMFD(WLDA):
    """The weighted median Fisher discriminator, followed by WCCN.

    It is `WLDA` with the coordinate-wise median ``c_s = median_i x_si`` as each speaker's center, in both Sbw and Sw.

    Parameters
    ----------
    n_components : int, optional
        The output dimension d, at most min(S - 1, D). The default keeps all.
    n : float, default=4
        The exponent of the pair weights, from 0 to 100. At 0 all pairs have equal weight.
    distance : {"euclidean", "mahalanobis"}, default="euclidean"
        The distance between centers. The Mahalanobis distance uses Sw.
    shrinkage : float, default=0.0
        s in ``Sw <- (1 - s) Sw + s tr(Sw) / D I``, from 0 to 1. At 0, it is estimated if N - S is below D.

    Attributes
    ----------
    components_ : ndarray of shape (d, D)
        The linear map: ``transform(X)`` is ``X @ components_.T``.
    eigenvalues_ : ndarray
        All eigenvalues, largest first, including those beyond `n_components`.
    notes_ : tuple of str
        What was regularized or left out.

    References
    ----------
    Kanagasundaram and others (2012), the weighted-LDA paper.
    """

    _projection_key = "wmfd"


class SNLDA(LDA):
    """Source-normalized LDA, followed by WCCN. Pass `channels` to `fit`.

    It is `LDA` with speakers compared only within a channel h. For the total scatter St::

        Sb = sum_h sum_s n_sh (c_sh - c_h)(c_sh - c_h)',   Sw = St - Sb

    Parameters
    ----------
    n_components : int, optional
        The output dimension d, at most min(S - 1, D). The default keeps all.
    shrinkage : float, default=0.0
        s in ``Sw <- (1 - s) Sw + s tr(Sw) / D I``, from 0 to 1. At 0, it is estimated if N - S is below D.

    Attributes
    ----------
    components_ : ndarray of shape (d, D)
        The linear map: ``transform(X)`` is ``X @ components_.T``.
    eigenvalues_ : ndarray
        All eigenvalues, largest first, including those beyond `n_components`.
    notes_ : tuple of str
        What was regularized or left out.

    References
    ----------
    McLaren and van Leeuwen (2011), on source-normalized LDA.
    """

    _projection_key = "sn-lda"


class SNWLDA(WLDA):
    """Source-normalized weighted LDA, followed by WCCN. Pass `channels` to `fit`.

    It is `WLDA` with speakers paired only within a channel h, and the usual Sw::

        Sbw = sum_h (1/N_h) sum_{i<j} w_ij n_ih n_jh (c_ih - c_jh)(c_ih - c_jh)'

    Parameters
    ----------
    n_components : int, optional
        The output dimension d, at most min(S - 1, D). The default keeps all.
    n : float, default=4
        The exponent of the pair weights, from 0 to 100. At 0 all pairs have equal weight.
    distance : {"euclidean", "mahalanobis"}, default="euclidean"
        The distance between centers. The Mahalanobis distance uses Sw.
    shrinkage : float, default=0.0
        s in ``Sw <- (1 - s) Sw + s tr(Sw) / D I``, from 0 to 1. At 0, it is estimated if N - S is below D.

    Attributes
    ----------
    components_ : ndarray of shape (d, D)
        The linear map: ``transform(X)`` is ``X @ components_.T``.
    eigenvalues_ : ndarray
        All eigenvalues, largest first, including those beyond `n_components`.
    notes_ : tuple of str
        What was regularized or left out.

    References
    ----------
    McLaren and van Leeuwen (2011), on source-normalized LDA.
    Kanagasundaram and others (2012), the weighted-LDA paper.
    """

    _projection_key = "sn-wlda"


class WCCN(_LinearProjection):
    """Within-class covariance normalization.

    The output is ``B' x``, where B is the Cholesky factor in ``B B' = inv(Sw / S)``.

    Parameters
    ----------
    shrinkage : float, default=0.0
        s in ``Sw <- (1 - s) Sw + s tr(Sw) / D I``, from 0 to 1. At 0, it is estimated if N - S is below D.

    Attributes
    ----------
    components_ : ndarray of shape (d, D)
        The linear map: ``transform(X)`` is ``X @ components_.T``.
    eigenvalues_ : ndarray
        Empty: WCCN does not rank directions.
    notes_ : tuple of str
        What was regularized or left out.

    References
    ----------
    Hatch, Kajarekar and Stolcke (2006), on WCCN for SVM-based speaker recognition.
    """

    _projection_key = "wccn"

    def __init__(self, *, shrinkage: float = 0.0) -> None:
        self.shrinkage = shrinkage


class Fishervoice(_LinearProjection):
    """Fishervoice: PCA, whitening of Sw, and nonparametric discriminant analysis.

    The last step keeps the leading eigenvectors of::

        Sb' = sum_x sum_{k != speaker of x} g (x - m_k(x))(x - m_k(x))'
        g   = min(a ** alpha, b ** alpha) / (a ** alpha + b ** alpha)

    ``m_k(x)`` is the mean of speaker k's R vectors nearest to x, and b is the distance to the R-th. a is the distance
    to the R-th nearest vector of x's own speaker from another source recording.

    Parameters
    ----------
    n_components : int, optional
        The output dimension d, at most min(S - 1, D). The default keeps all.
    alpha : float, default=2
        The exponent of the weights g, from 0 to 100. Larger values concentrate them at class boundaries.
    n_neighbors : int, default=2
        R, the number of nearest neighbors from each speaker.
    n_pca : int, optional
        The dimension after PCA. The default is the rank of X.
    n_whitened : int, optional
        The number of leading axes of Sw that whitening keeps. The default is the rank of Sw.
    shrinkage : float, default=0.0
        s in ``Sw <- (1 - s) Sw + s tr(Sw) / D I``, from 0 to 1.

    Attributes
    ----------
    components_ : ndarray of shape (d, D)
        The linear map: ``transform(X)`` is ``X @ components_.T``.
    eigenvalues_ : ndarray
        All eigenvalues, largest first, including those beyond `n_components`.
    notes_ : tuple of str
        What was regularized or left out.

    References
    ----------
    Li, Jiang and Meng (2010), the Fishervoice paper.
    """

    _projection_key = "fishervoice"

    def __init__(
        self,
        n_components: int | None = None,
        alpha: float = 2,
        n_neighbors: int = 2,
        *,
        n_pca: int | None = None,
        n_whitened: int | None = None,
        shrinkage: float = 0.0,
    ) -> None:
        self.n_components = n_components
        self.alpha = alpha
        self.n_neighbors = n_neighbors
        self.n_pca = n_pca
        self.n_whitened = n_whitened
        self.shrinkage = shrinkage


class NAP(OneToOneFeatureMixin, TransformerMixin, SupervisedEstimator):
    """Nuisance attribute projection.

    The output is ``(I - U U') x``, where U holds the leading eigenvectors of Sw.

    Parameters
    ----------
    n_directions : int, optional
        The number of directions to remove: at most the rank of Sw, and below D. The default is 10, or as many as the
        data allows if that is fewer.

    Attributes
    ----------
    directions_ : ndarray of shape (n_directions, D)
        The nuisance directions, as orthonormal rows.

    References
    ----------
    Campbell, Sturim, Reynolds and Solomonoff (2006), on the supervector SVM with NAP.
    """

    def __init__(self, n_directions: int | None = None) -> None:
        self.n_directions = n_directions

    def fit(self, X: ArrayLike, y: ArrayLike, sources: ArrayLike | None = None) -> Self:
        """Learn the nuisance directions.

        Parameters
        ----------
        X : array-like of shape (N, D)
            The training vectors.
        y : array-like of shape (N,)
            The speaker of each vector.
        sources : array-like of shape (N,), optional
            The recording that each vector comes from.

        Returns
        -------
        self
        """
        n_directions = self._validate_parameters()["n_directions"]
        data = self._build_training_data(X, y, sources)
        directions = compute_nuisance_directions(data, n_directions or BackendConfig().nuisance)
        if n_directions is not None and n_directions > len(directions):
            raise InputError(
                f"The vectors allow {len(directions)} nuisance directions, "
                f"but {n_directions} were requested with n_directions."
            )
        self.directions_ = directions
        return self

    def transform(self, X: ArrayLike) -> np.ndarray:
        """Remove the nuisance directions.

        Parameters
        ----------
        X : array-like of shape (N, D)

        Returns
        -------
        ndarray of shape (N, D)
        """
        check_is_fitted(self, "directions_")
        return remove_nuisance_directions(self._validate_input(X, reset=False), self.directions_)


class LengthNorm(OneToOneFeatureMixin, TransformerMixin, VectorEstimator):
    """Centering and length normalization: ``sqrt(D) (x - m) / |x - m|``, for the training mean m.

    Attributes
    ----------
    mean_ : ndarray of shape (D,)
        The training mean.

    References
    ----------
    Garcia-Romero and Espy-Wilson (2011), on i-vector length normalization.
    """

    def fit(self, X: ArrayLike, y: ArrayLike | None = None) -> Self:
        """Learn the mean.

        Parameters
        ----------
        X : array-like of shape (N, D)
            The training vectors.
        y : ignored

        Returns
        -------
        self
        """
        self.mean_ = self._validate_input(X, reset=True, min_rows=1).mean(axis=0, dtype=np.float64)
        return self

    def transform(self, X: ArrayLike) -> np.ndarray:
        """Center each vector, and scale it to length sqrt(D). A vector equal to the mean becomes zero.

        Parameters
        ----------
        X : array-like of shape (N, D)

        Returns
        -------
        ndarray of shape (N, D)
        """
        check_is_fitted(self, "mean_")
        return normalize_length(self._validate_input(X, reset=False) - self.mean_, np.sqrt(self.n_features_in_))
