"""A user's scikit-learn transformer as a projection."""

import pkgutil
import re
from typing import Any

import numpy as np
from sklearn.base import clone

from spkcore.projection.method import Method, Projection
from spkcore.projection.registry import PROJECTIONS
from spkcore.projection.training import Training, stage
from spkcore.utils.arrays import validate_vectors
from spkcore.utils.errors import InputError

KEY_PATTERN = re.compile(r"[a-z0-9][a-z0-9_-]*")
"""Keys must survive the system specifications of `spkcore compare`, which are lower-cased and split at commas."""


class FittedTransformer:
    """A fitted clone of a transformer. Calling it maps (N, D) vectors to (N, d), centered on the training output."""

    def __init__(self, template: Any, name: str, data: Training) -> None:
        self._name = name
        self._transformer = clone(template)
        try:
            # The copies protect the shared training data from a transformer that works in place.
            self._transformer.fit(data.X.astype(np.float64), data.speakers.copy())
        except (TypeError, ValueError) as error:
            raise InputError(f"{name} could not be fitted on the training vectors: {error}") from error
        self._output_mean = self._transform_vectors(data.X).mean(axis=0, dtype=np.float64)

    def _transform_vectors(self, X: np.ndarray) -> np.ndarray:
        try:
            output = self._transformer.transform(X.astype(np.float64))
        except (TypeError, ValueError) as error:
            raise InputError(f"{self._name} could not transform the vectors: {error}") from error
        output = validate_vectors(output, name=f"vectors that {self._name} returned")
        if len(output) != len(X):
            raise InputError(f"{self._name} returned {len(output)} vectors for {len(X)} input vectors.")
        return output

    @property
    def output_dimension(self) -> int:
        """The number of columns that the transformer returns."""
        return len(self._output_mean)

    def __call__(self, X: np.ndarray) -> np.ndarray:
        if not len(X):  # scikit-learn refuses an empty array.
            return np.empty((0, self.output_dimension))
        return self._transform_vectors(X) - self._output_mean


@stage
def _fit_transformer(data: Training, fitter: "TransformerFitter") -> Projection:
    return Projection(None, np.empty(0), transformer=FittedTransformer(fitter.template, fitter.name, data))


class TransformerFitter:
    """The `Method.fit` of a registered transformer. It is hashed by identity, so the transformer need not be."""

    def __init__(self, template: Any, name: str) -> None:
        self.template = template
        self.name = name

    def __call__(self, data: Training) -> Projection:
        return _fit_transformer(data, self)

    def matches_template(self, other: Any) -> bool:
        """Return whether `other` has the class and the parameters of this transformer."""
        return type(other) is type(self.template) and repr(other.get_params()) == repr(self.template.get_params())


def _build_template(transformer: Any) -> Any:
    """Return an unfitted instance for an instance, a class or a "module:attribute" reference to either."""
    if isinstance(transformer, str):
        try:
            transformer = pkgutil.resolve_name(transformer)
        except (ImportError, AttributeError, ValueError) as error:
            raise InputError(f"Cannot import the transformer {transformer!r}: {error}.") from None
    if not all(hasattr(transformer, method) for method in ("fit", "transform", "get_params")):
        raise InputError(f"transformer must have the methods fit, transform and get_params, got {transformer!r}.")
    try:
        return transformer() if isinstance(transformer, type) else clone(transformer)
    except (TypeError, RuntimeError) as error:
        raise InputError(f"Cannot construct a copy of the transformer: {error}") from None


def register_projection(key: str, transformer: Any, *, name: str | None = None) -> None:
    """Make a scikit-learn transformer available as ``BackendConfig(projection=key)``, in this process.

    A back end fits a clone with ``fit(X, y)``, where X holds the training vectors (after PCA if the `pca` setting is
    given) and y their speaker indices. The output of ``transform`` is centered, and then goes through the back end's
    length normalization, scorer and score normalization. The transformer may be nonlinear.

    Such a back end can be scored and compared, but not saved: a model file holds only arrays and JSON.

    Parameters
    ----------
    key : str
        The projection's key: lower-case letters, digits, "-" and "_".
    transformer : estimator, class or str
        A transformer or pipeline, a class to construct with its defaults, or "module:attribute" text that names
        either. Text is imported, so it must never come from an untrusted source.
    name : str, optional
        The name in tables and figures. The default is `key`.

    Raises
    ------
    InputError
        If `key` already stands for a different projection, or `transformer` is not a transformer.

    Examples
    --------
    >>> from sklearn.decomposition import FastICA
    >>> register_projection("ica", FastICA(n_components=50, random_state=0), name="ICA")
    """
    if not isinstance(key, str) or not KEY_PATTERN.fullmatch(key):
        raise InputError(f"key must consist of lower-case letters, digits, '-' and '_', got {key!r}.")
    template = _build_template(transformer)
    name = name or key
    if key in PROJECTIONS:
        # Fitted back ends and scores are cached by key, so a key must never change its meaning.
        fit = PROJECTIONS[key].fit
        if not (isinstance(fit, TransformerFitter) and fit.matches_template(template)):
            raise InputError(f"key {key!r} already stands for a different projection: choose another.")
    help_text = f"The scikit-learn transformer {type(template).__name__}."
    PROJECTIONS[key] = Method(name, (), help_text, "y = f(x)", TransformerFitter(template, name), storable=False)
