"""The display names of a back end's configuration, and the fields that affect its scores."""

from msgspec.structs import asdict

from spkcore.config import BackendConfig
from spkcore.projection.method import Method, get_method
from spkcore.projection.registry import PROJECTIONS
from spkcore.scoring.registry import SCORE_NORMS, SCORERS
from spkcore.utils.errors import InputError


def get_methods(config: BackendConfig) -> tuple[Method, Method]:
    """Return the registry entries of the projection and of the scorer."""
    return get_method(PROJECTIONS, config.projection, "projection"), get_method(SCORERS, config.scorer, "scorer")


def check_storable(config: BackendConfig) -> None:
    """Refuse a configuration whose back end a model file cannot hold."""
    projection, _ = get_methods(config)
    if not projection.storable:
        raise InputError(
            f"The projection {config.projection!r} is a scikit-learn transformer, which can be compared but not saved "
            "in a model: a model file holds only arrays and JSON."
        )


def get_used_fields(config: BackendConfig) -> tuple[str, ...]:
    """Return the fields that can change this back end's scores, in pipeline order."""
    projection, scorer = get_methods(config)
    fields = ["pca", "projection", *projection.fields, "length_norm", "scorer", *scorer.fields, "score_norm"]
    if config.score_norm == "as-norm":
        fields.append("cohort_top")
    return tuple(dict.fromkeys(fields))


def canonicalize_config(config: BackendConfig) -> BackendConfig:
    """Reset every unused field to its default, so that equivalent configurations compare equal."""
    values = asdict(config)
    return BackendConfig(**{name: values[name] for name in get_used_fields(config)})


def format_method_label(config: BackendConfig) -> str:
    """Return the projection's name in a table, such as "WLDA Euclidean"."""
    projection, _ = get_methods(config)
    if "distance" in projection.fields:
        return f"{projection.name} {config.distance.title()}"
    return projection.name


def format_backend_label(config: BackendConfig) -> str:
    """Return a short name for the whole back end, such as "WLDA Euclidean (n=4) 100 + PLDA + S-norm"."""
    projection, scorer = get_methods(config)
    label = format_method_label(config)
    for exponent in ("n", "alpha"):
        if exponent in projection.fields:
            label += f" ({exponent}={getattr(config, exponent):g})"
    if "dimension" in projection.fields:
        label += f" {config.dimension}"
    label += f" + {scorer.name}"
    if config.score_norm != "none":
        label += f" + {SCORE_NORMS[config.score_norm]}"
    return label
