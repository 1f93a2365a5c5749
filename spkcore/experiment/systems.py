"""The systems in a comparison: their names, and the specification text that describes one on a command line."""

from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple, TypeVar

from msgspec import field
from msgspec.structs import asdict, replace

from spkcore.config import BackendConfig, Settings, parse_config
from spkcore.storage.record import FrozenRecord
from spkcore.system.backend_labels import canonicalize_config, format_backend_label, get_methods, get_used_fields
from spkcore.utils.errors import InputError

T = TypeVar("T")
OPTIONAL_SETTINGS = ("pca", "whitening")


class SystemSpec(NamedTuple):
    """A back end and the vector set that it is trained on, where "" is the corpus's first."""

    vector_set_name: str
    config: BackendConfig


class ComparedSystem(FrozenRecord, frozen=True):
    """A named row of a comparison: a back end on a vector set, or external scores if `config` is None."""

    name: str = field(name="name")
    config: BackendConfig | None = field(name="config", default=None)
    vector_set_name: str = field(name="vectors", default="")

    @property
    def family(self) -> str:
        """The key of its colour in plots."""
        return self.config.projection if self.config else self.name

    def build_description(self) -> dict[str, str | None]:
        """Build the leading columns of its rows in a table of results."""
        config = self.config
        if config is None:
            return {"system": self.name, "method": self.name, "scorer": None, "score_norm": None, "settings": None}
        method = config.projection
        if "distance" in get_used_fields(config):
            method += f"-{config.distance}"
        return {
            "system": self.name,
            "method": method,
            "scorer": config.scorer,
            "score_norm": config.score_norm,
            "settings": format_system_spec(config, self.vector_set_name),
        }


def get_by_vector_set(mapping: Mapping[str, T], name: str) -> T:
    """Get the vector set, or the study, called `name`, where "" is the first."""
    if name and name not in mapping:
        raise InputError(f"This corpus has no vectors called {name!r}: it has {', '.join(map(repr, mapping))}.")
    return mapping[name or next(iter(mapping))]


def contenders(systems: Iterable[BackendConfig | tuple[str, BackendConfig]]) -> list[ComparedSystem]:
    """Give each distinct system a unique name, for `compare`.

    Parameters
    ----------
    systems : iterable of BackendConfig or (str, BackendConfig)
        The back ends, each optionally with the name of its vector set.

    Returns
    -------
    list of ComparedSystem
        Without duplicates. Where two labels are equal, the names add the settings that differ.
    """
    pairs = (system if isinstance(system, tuple) else ("", system) for system in systems)
    specs = list(dict.fromkeys(SystemSpec(name, canonicalize_config(config)) for name, config in pairs))
    has_several_sets = len({spec.vector_set_name for spec in specs}) > 1
    labels = {}
    for spec in specs:
        prefix = f"{spec.vector_set_name}: " if has_several_sets and spec.vector_set_name else ""
        labels[spec] = prefix + format_backend_label(spec.config)

    compared_systems = []
    for spec, label in labels.items():
        same_label_settings = [asdict(other.config) for other in specs if labels[other] == label]
        differing_settings = {
            key: value
            for key, value in asdict(spec.config).items()
            if any(settings[key] != value for settings in same_label_settings)
        }
        name = ", ".join([label, *_format_assignments(differing_settings)])
        compared_systems.append(ComparedSystem(name, spec.config, spec.vector_set_name))
    return compared_systems


def apply_used_dimensions(
    systems: Iterable[ComparedSystem], get_used_config: Callable[[str, BackendConfig], BackendConfig]
) -> list[ComparedSystem]:
    """Put into each name the dimension of `get_used_config(vector_set_name, config)`. Names stay unique."""
    systems = list(systems)
    names = [system.name for system in systems]
    for index, system in enumerate(systems):
        if system.config and (label := format_backend_label(system.config)) in system.name:
            used_label = format_backend_label(get_used_config(system.vector_set_name, system.config))
            name = system.name.replace(label, used_label)
            if name in names[:index] + names[index + 1 :]:
                name += f", reduced from {system.config.dimension}"
            names[index] = name
    return [replace(system, name=name) for system, name in zip(systems, names, strict=True)]


def _format_assignments(values: Mapping[str, object]) -> list[str]:
    return [f"{key}={str(value).lower().removesuffix('.0')}" for key, value in values.items()]


def format_settings(prefix: str, settings: Settings, omitted_key: str = "") -> str:
    """Format "PREFIX,KEY=VALUE,..." with each setting that differs from its default."""
    defaults = asdict(type(settings)())
    changed = {key: value for key, value in asdict(settings).items() if value != defaults[key] and key != omitted_key}
    return ",".join([prefix, *_format_assignments(changed)])


def parse_setting_name(text: str) -> str:
    """Convert a name that a user typed to a field name. Fishervoice's R is `neighbors`."""
    name = text.strip().lower().replace("-", "_")
    return "neighbors" if name == "r" else name


def parse_setting_value(name: str, text: str) -> str | None:
    """Normalise a value that a user typed, for `parse_config`. "none" unsets one of `OPTIONAL_SETTINGS`."""
    if name == "vectors":
        return text.strip()
    value = text.strip().lower()
    return None if value == "none" and name in OPTIONAL_SETTINGS else value


def split_settings(text: str) -> tuple[str, dict[str, str | None]]:
    """Split "PREFIX,KEY=VALUE,..." into the prefix and the settings."""
    prefix, *assignments = text.split(",")
    settings: dict[str, str | None] = {}
    for assignment in assignments:
        key, separator, value = assignment.partition("=")
        name = parse_setting_name(key)
        if not separator or name in settings:
            raise InputError(f"Cannot read {assignment!r} in {text!r}: give each setting once, as KEY=VALUE.")
        settings[name] = parse_setting_value(name, value)
    return prefix.strip(), settings


def check_settings_used(config: BackendConfig, setting_names: Iterable[str]) -> None:
    """Refuse a setting that has no effect on this system, since specifying it is a mistake."""
    used_fields = get_used_fields(config)
    for name in setting_names:
        if name not in used_fields:
            projection, scorer = get_methods(config)
            raise InputError(
                f"{projection.name} with {scorer.name} has no setting {name!r}: it has {', '.join(used_fields)}."
            )


def parse_system(text: str) -> SystemSpec:
    """Parse a specification such as "wlda,n=2,scorer=cosine,vectors=ssv"."""
    projection, settings = split_settings(text)
    vector_set_name = settings.pop("vectors", None) or ""
    config = parse_config({"projection": projection.lower()} | settings, BackendConfig)
    check_settings_used(config, settings)
    return SystemSpec(vector_set_name, config)


def format_system_spec(config: BackendConfig, vector_set_name: str = "") -> str:
    """Format the shortest text that `parse_system` converts to this system."""
    text = format_settings(config.projection, canonicalize_config(config), omitted_key="projection")
    return f"{text},vectors={vector_set_name}" if vector_set_name else text
