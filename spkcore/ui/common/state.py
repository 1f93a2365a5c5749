"""Session state that passes between pages: the back end selected in Explore, and lists of systems."""

import dataclasses
from collections.abc import Iterable
from typing import NamedTuple

import streamlit as st
from msgspec.structs import replace

from spkcore.config import BackendConfig
from spkcore.experiment.study import Study
from spkcore.experiment.systems import SystemSpec, format_system_spec, parse_system
from spkcore.system.backend_labels import canonicalize_config
from spkcore.types.vector_set import VectorSet
from spkcore.ui.common.display import display_input_errors
from spkcore.ui.common.opening_view import INITIAL_CONFIG, INITIAL_CORPUS_ID
from spkcore.ui.common.sources import CorpusSource, CorpusStudies, list_sources, load_studies
from spkcore.ui.common.url_state import get_url_values, set_url_values, switch_page

DEFAULT_COMPARED_CONFIGS = [replace(INITIAL_CONFIG, projection=name) for name in ("lda", "wlda", "fishervoice")]


class BackendSelection(NamedTuple):
    """A back-end configuration on one vector set of one corpus."""

    source: CorpusSource
    vector_set_name: str
    config: BackendConfig

    @property
    def study(self) -> Study:
        return load_studies(self.source)[self.vector_set_name]

    @property
    def system_spec(self) -> SystemSpec:
        return SystemSpec(self.vector_set_name, self.config)

    @property
    def training_vectors(self) -> VectorSet:
        """The vectors that a saved model of this back end is trained from. They exclude a trial list's speakers."""
        if self.source.trial_list_entry:
            return self.study.train
        return load_studies(self.source).vector_sets[self.vector_set_name]


def simplify_config(config: BackendConfig, study: Study) -> BackendConfig:
    """Reset the settings that have no effect on `study`, such as a `pca` that is at least the vector dimension."""
    if config.pca is not None and config.pca >= study.train.vectors.shape[1]:
        config = replace(config, pca=None)
    return canonicalize_config(config)


def set_selection(selection: BackendSelection) -> None:
    """Store the back end that Explore displays."""
    st.session_state["selection"] = selection


def get_selection() -> BackendSelection:
    """Return the back end that Explore last displayed in this session, or else its initial one."""
    sources = list_sources()
    selection = st.session_state.get("selection")
    if selection and selection.source.id in sources:
        current_name = sources[selection.source.id].name
        return selection._replace(source=dataclasses.replace(selection.source, name=current_name))
    source = sources[INITIAL_CORPUS_ID]
    vector_set_name, study = next(iter(load_studies(source).items()))
    return BackendSelection(source, vector_set_name, simplify_config(INITIAL_CONFIG, study))


def format_system_specs(specs: Iterable[SystemSpec]) -> list[str]:
    """Format systems in the syntax of `--system`."""
    return [format_system_spec(spec.config, spec.vector_set_name) for spec in specs]


class SystemList:
    """A list of systems in the session state and in the URL parameter `key`, in the syntax of `--system`."""

    def __init__(self, key: str, studies: CorpusStudies, default_configs: Iterable[BackendConfig] = ()) -> None:
        self._key = key
        spec_texts = get_url_values(key)
        if spec_texts is None:
            spec_texts = [format_system_spec(config) for config in default_configs]

        self.specs: list[SystemSpec] = []
        for text in spec_texts:
            with display_input_errors():
                vector_set_name, config = parse_system(text)
                if vector_set_name not in studies.vector_sets:  # The list may have been made on another corpus.
                    vector_set_name = next(iter(studies))
                spec = SystemSpec(vector_set_name, simplify_config(config, studies[vector_set_name]))
                if spec not in self.specs:
                    self.specs.append(spec)

    def set_systems(self, specs: Iterable[SystemSpec]) -> None:
        """Replace the list. `specs` changes at the next script run."""
        set_url_values(self._key, format_system_specs(specs))

    def add_system(self, spec: SystemSpec) -> None:
        """Append a system."""
        self.set_systems([*self.specs, spec])

    def remove_system(self, index: int) -> None:
        """Remove the system at `index`."""
        self.set_systems(self.specs[:index] + self.specs[index + 1 :])


def get_compared_systems(studies: CorpusStudies) -> SystemList:
    """Return the systems of the Compare page. The default is plain LDA and the projection of each paper."""
    return SystemList("system", studies, DEFAULT_COMPARED_CONFIGS)


def open_in_compare(selection: BackendSelection) -> None:
    """Add a system to the Compare page, and switch to that page."""
    specs = dict.fromkeys([*get_compared_systems(load_studies(selection.source)).specs, selection.system_spec])
    switch_page("compare", system=format_system_specs(specs), table=None)


def open_in_explore(source: CorpusSource) -> None:
    """Select a corpus, and switch to the Explore page."""
    switch_page("explore", corpus=[source.id])
