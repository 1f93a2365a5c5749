"""The base classes of the scikit-learn estimators, which validate their parameters and inputs.

Each error is an `InputError` that names the argument as the caller passed it.
"""

from typing import Annotated, Any

import msgspec
import numpy as np
import pandas as pd
from msgspec import Meta, inspect
from sklearn.base import BaseEstimator
from sklearn.utils import Tags
from sklearn.utils.validation import validate_data

from spkcore.config import BackendConfig
from spkcore.projection.training import Training
from spkcore.utils.arrays import validate_vectors
from spkcore.utils.errors import InputError

CONFIG_FIELDS = {
    "n_components": "dimension",
    "n_neighbors": "neighbors",
    "n_pca": "pca",
    "n_whitened": "whitening",
    "n_directions": "nuisance",
    "n_eigenvoices": "eigenvoices",
}
"""The `BackendConfig` field of each estimator parameter that has a different name."""

_DegreesOfFreedom = Annotated[float, Meta(gt=0, le=1e9)]
_PARAMETER_TYPES = {field.name: field.type for field in msgspec.structs.fields(BackendConfig)} | {
    "max_iter": Annotated[int, Meta(ge=0)],
    "tol": Annotated[float, Meta(ge=0)],
    "n1": _DegreesOfFreedom,
    "nu": _DegreesOfFreedom,
}
_OPTIONAL_PARAMETERS = {"n_components", "n_pca", "n_whitened", "n_directions", "n_eigenvoices", "n1", "nu"}


def _describe_constraint(annotation: Any, value: Any) -> str:
    """Describe what `annotation` requires and `value` lacks, such as "an integer" or "at least 1"."""
    info = inspect.type_info(annotation)
    if isinstance(info, inspect.UnionType):
        info = info.types[0]
    if isinstance(info, inspect.LiteralType):
        return " or ".join(map(repr, info.values))
    if not isinstance(info, inspect.IntType | inspect.FloatType):
        return "True or False"
    if isinstance(info, inspect.IntType) and type(value) is not int:
        return "an integer"
    if type(value) not in (int, float):
        return "a number"
    bounds = {"above": info.gt, "at least": info.ge, "at most": info.le}
    return " and ".join(f"{relation} {bound:g}" for relation, bound in bounds.items() if bound is not None)


def validate_parameter(name: str, value: Any) -> Any:
    """Return an estimator parameter as a plain Python value within the range that `BackendConfig` gives it."""
    if value is None and name in _OPTIONAL_PARAMETERS:
        return None
    if isinstance(value, np.generic | np.ndarray):
        value = value.tolist()
    annotation = _PARAMETER_TYPES[CONFIG_FIELDS.get(name, name)]
    try:
        return msgspec.convert(value, annotation, strict=False)
    except msgspec.ValidationError:
        raise InputError(f"{name} must be {_describe_constraint(annotation, value)}, got {value!r}.") from None


def validate_labels(labels: Any, name: str, row_count: int) -> np.ndarray:
    """Return the argument `name` as an array with one label for each row of X."""
    if not isinstance(labels, np.ndarray):
        labels = np.asarray(labels, dtype=object)  # A list's NaN must not become the text "nan".
    if labels.shape != (row_count,):
        raise InputError(f"{name} must hold one label for each of the {row_count} rows of X, got shape {labels.shape}.")
    is_missing = pd.isna(labels)
    if is_missing.any():
        raise InputError(f"{name} has no label for row {is_missing.argmax()}.")
    return labels


class VectorEstimator(BaseEstimator):
    """An estimator on (N, D) vectors. It records the columns of X in `fit`, and refuses other columns later."""

    def _validate_parameters(self) -> dict[str, Any]:
        return {name: validate_parameter(name, value) for name, value in self.get_params().items()}

    def _validate_input(self, X: Any, *, reset: bool, min_rows: int = 0) -> np.ndarray:
        """Return X as a finite float array. With `reset`, record its columns, and otherwise compare them."""
        try:
            array = validate_data(
                self,
                X,
                reset=reset,
                dtype=[np.float64, np.float32, np.float16],
                ensure_all_finite=False,
                ensure_min_samples=min_rows,
            )
        except ValueError as error:
            raise InputError(str(error)) from None
        if reset:
            self._fitted_columns = list(X.columns) if isinstance(X, pd.DataFrame) else None
        else:
            self._check_columns(X, "X")
        return validate_vectors(array, name="vectors in X")

    def _check_columns(self, vectors: Any, name: str) -> None:
        """Refuse pandas input with other columns than in `fit`. scikit-learn compares only names that are strings."""
        if isinstance(vectors, list | tuple):
            for entry in vectors:
                if isinstance(entry, pd.DataFrame | pd.Series):
                    self._check_columns(entry, name)
        elif isinstance(vectors, pd.DataFrame | pd.Series) and self._fitted_columns is not None:
            columns = list(vectors.keys())
            if columns != self._fitted_columns:
                raise InputError(f"{name} must have the columns that were passed to fit, in the same order.")


class SupervisedEstimator(VectorEstimator):
    """An estimator that learns from speaker labels."""

    def _build_training_data(self, X: Any, y: Any, sources: Any, channels: Any = None) -> Training:
        if y is None:
            raise InputError(f"{type(self).__name__} requires y to be passed, but the target y is None.")
        X = self._validate_input(X, reset=True, min_rows=2)
        speakers = validate_labels(y, "y", len(X))
        if sources is not None:
            sources = validate_labels(sources, "sources", len(X))
        if channels is not None:
            channels = validate_labels(channels, "channels", len(X))
        return Training(X, speakers, sources, channels)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags
