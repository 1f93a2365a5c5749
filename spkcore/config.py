"""Immutable, typed back-end configurations, shared by the dashboard, the command line and saved models."""

from collections.abc import Container, Mapping
from functools import cache
from typing import Annotated, Any, Literal, TypeVar

import msgspec
from msgspec import Meta, Struct, field

from spkcore.utils.errors import InputError

ConfigType = TypeVar("ConfigType", bound=Struct)
Count = Annotated[int, Meta(ge=1)]
CHANNEL_PENALTY_KNOT = 0.15
Share = Annotated[float, Meta(ge=0, le=1)]
Exponent = Annotated[float, Meta(ge=0, le=100)]


class Settings(Struct, frozen=True, forbid_unknown_fields=True):
    """Base class of every configuration: immutable, hashable and convertible to JSON. An unknown key is an error."""


class BackendConfig(Settings, frozen=True):
    """A back end, from embeddings to scores: PCA, projection, length normalisation, scorer and score normalisation.

    Parameters
    ----------
    projection : str
        Name of a registered projection, such as "lda", "wlda" or "fishervoice".
    dimension : int
        Output dimension of the projection.
    n : float
        Exponent of the weighted methods: a speaker pair at distance d has the weight d ** -n.
    distance : {"euclidean", "mahalanobis"}
        Distance between speaker means in the weighted methods.
    alpha : float
        Exponent of Fishervoice's boundary weights.
    neighbors : int
        Number of nearest neighbours in Fishervoice (R in the paper).
    pca : int, optional
        Dimension of the PCA that precedes the projection.
    whitening : int, optional
        Dimension of Fishervoice's within-speaker whitening.
    nuisance : int
        Number of directions that NAP removes.
    shrinkage : float
        Shrinkage of the within-speaker scatter, from 0 to 1.
    length_norm : bool
        Whether projected embeddings are length-normalised.
    scorer : str
        Name of a registered scorer, such as "cosine" or "plda".
    eigenvoices : int
        Rank of the PLDA speaker subspace.
    plda_shrinkage : float
        Shrinkage of PLDA's between-to-within variance ratios towards their mean, from 0 to 1.
    score_norm : {"none", "s-norm", "as-norm"}
        Score normalisation.
    cohort_top : int
        Number of highest cohort scores that AS-norm uses.
    balance : float
        In "moment-plda", a speaker with m recordings has the weight m ** (1 - balance).
    """

    projection: str = field(name="projection", default="lda")
    dimension: Count = field(name="dimension", default=100)
    n: Exponent = field(name="n", default=4.0)
    distance: Literal["euclidean", "mahalanobis"] = field(name="distance", default="euclidean")
    alpha: Exponent = field(name="alpha", default=2.0)
    neighbors: Count = field(name="neighbors", default=2)
    pca: Count | None = field(name="pca", default=None)
    whitening: Count | None = field(name="whitening", default=None)
    nuisance: Count = field(name="nuisance", default=10)
    shrinkage: Share = field(name="shrinkage", default=0.0)
    length_norm: bool = field(name="length_norm", default=True)
    scorer: str = field(name="scorer", default="plda")
    eigenvoices: Count = field(name="eigenvoices", default=100)
    plda_shrinkage: Share = field(name="plda_shrinkage", default=0.0)
    score_norm: Literal["none", "s-norm", "as-norm"] = field(name="score_norm", default="none")
    cohort_top: Annotated[int, Meta(ge=2)] = field(name="cohort_top", default=100)
    balance: Share = field(name="balance", default=0.0)


class FusionConfig(Settings, frozen=True, kw_only=True):
    """The back ends whose scores a system fuses.

    Parameters
    ----------
    backends : dict of str to BackendConfig
        Each key is the name of a front end, or several names joined by "+".
    bandwidth_dependent : bool
        Whether each back end is also fitted on wideband and on narrowband speech separately.
    bandwidth_mapping : bool
        Whether the narrowband back end also scores mixed-bandwidth trials, from a prediction of the wideband
        recording's narrowband embedding.
    channel_penalty_scale : float
        A value above 1 increases the same-channel penalty, since real channels can shift a score more than the
        simulated ones that the penalty is fitted on.
    channel_penalty_knot : float
        The channel-subspace similarity above which that penalty applies.
    corpus_compensation : bool
        Whether the back ends discard the differences between the means of the `corpus` label's values, and the
        calibration trials stay within each corpus.
    corpus_weights : dict of str to int
        How many times the back ends count each recording of a named `corpus`. The default is 1.
    shared_channel_corpora : tuple of str
        The corpora whose speakers all share one microphone. The same-channel penalty's subspace is fitted without
        them, so that it does not take that microphone for an ordinary one.
    """

    backends: dict[str, BackendConfig] = field(name="backends")
    bandwidth_dependent: bool = field(name="by_band", default=False)
    bandwidth_mapping: bool = field(name="bridged", default=False)
    channel_penalty_scale: float = field(name="margin", default=1.0)
    channel_penalty_knot: float = field(name="penalty_knot", default=CHANNEL_PENALTY_KNOT)
    corpus_compensation: bool = field(name="corpus_compensation", default=False)
    corpus_weights: dict[str, Annotated[int, Meta(ge=1, le=10)]] = field(name="corpus_weights", default_factory=dict)
    shared_channel_corpora: tuple[str, ...] = field(name="shared_channel_corpora", default=())


def split_frontend_names(backend_name: str, frontend_names: Container[str]) -> list[str]:
    """Return the front ends whose concatenated embeddings are the input of the back end `backend_name`."""
    if backend_name in frontend_names:
        return [backend_name]
    return backend_name.split("+")


def parse_config(values: Mapping[str, Any], config_type: type[ConfigType]) -> ConfigType:
    """Build a `config_type` from user-supplied values under their stored keys, validating names, types and ranges."""
    field_types = _get_field_types(config_type)
    for key, value in values.items():
        if key not in field_types:
            raise InputError(f"The setting `{key}` is not valid: the settings are {', '.join(field_types)}.")
        _convert_value(value, field_types[key], f"The setting `{key}`")
    return _convert_value(dict(values), config_type, "The configuration")


@cache
def _get_field_types(config_type: type[Struct]) -> dict[str, Any]:
    return {info.encode_name: info.type for info in msgspec.structs.fields(config_type)}


def _convert_value(value: Any, expected_type: Any, description: str) -> Any:
    try:
        return msgspec.convert(value, expected_type, strict=False)
    except msgspec.ValidationError as error:
        raise InputError(f"{description} is not valid: {str(error).rstrip('.')}.") from None
