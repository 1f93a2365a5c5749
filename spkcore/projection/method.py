"""The registry entry of a projection or a scorer, and the result of fitting a projection."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from spkcore.utils.errors import InputError
from spkcore.utils.notices import Notice


class Method(NamedTuple):
    """A projection or a scorer. `fit` takes a `Training`, and by name each of `fields` other than `dimension`."""

    name: str
    fields: tuple[str, ...]  # the BackendConfig fields that it uses
    help: str
    formula: str  # LaTeX
    fit: Callable[..., Any]
    storable: bool = True  # False if its fitted state is a Python object, which a model file cannot hold

    def get_settings(self, config: Any) -> dict[str, Any]:
        """Return the keyword arguments of `fit`. `dimension` only truncates the result, so one fit serves all."""
        return {name: getattr(config, name) for name in self.fields if name != "dimension"}


class Projection(NamedTuple):
    """All directions that a method can give, in descending order of their eigenvalues."""

    matrix: np.ndarray | None  # (D, maximum dimension); None is the identity
    spectrum: np.ndarray  # the eigenvalues of the directions
    limit_reason: str = ""  # why there are no more directions, such as "10 speakers allow 9 dimensions"
    notes: tuple[Notice, ...] = ()
    effective_settings: Mapping[str, Any] = {}  # BackendConfig fields as used, where the data can change them
    transformer: Any = None  # a `custom.FittedTransformer`, applied after `matrix`


class DimensionLimit(NamedTuple):
    """The maximum number of discriminant directions, and its cause as the start of a sentence."""

    dimension: int
    reason: str


def get_method(registry: Mapping[str, Method], key: str, kind: str) -> Method:
    """Return `registry[key]`. `kind` is "projection" or "scorer", for the error message."""
    if key not in registry:
        raise InputError(f"There is no {kind} called {key!r}: choose from {', '.join(registry)}.")
    return registry[key]


def format_dimensions(count: int) -> str:
    """Return "1 dimension", "2 dimensions" and so on."""
    return "1 dimension" if count == 1 else f"{count} dimensions"


def compute_dimension_limit(speaker_count: int, rank: int) -> DimensionLimit:
    """Return `min(speaker_count - 1, rank)`, the highest possible rank of the between-speaker scatter."""
    if speaker_count - 1 <= rank:
        reason = f"{speaker_count} speakers allow {format_dimensions(speaker_count - 1)}"
        return DimensionLimit(speaker_count - 1, reason)
    return DimensionLimit(rank, f"The vectors allow {format_dimensions(rank)}")
