"""Widgets that select a corpus and detection costs. A widget's key is its URL parameter, so keys are public."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import streamlit as st

from spkcore.corpus.synthetic import SyntheticConfig
from spkcore.metrics.costs import NAMED_COSTS, SRE08, Costs
from spkcore.ui.common.opening_view import INITIAL_CORPUS_ID
from spkcore.ui.common.sources import SYNTHETIC_CORPUS_ID, CorpusSource, build_synthetic_source, list_sources
from spkcore.ui.common.url_state import select_by_id

SUBSAMPLING_THRESHOLD = 150_000  # A corpus with more vectors opens as a subsample.


class TraitLabel(NamedTuple):
    """The label and the tooltip of a `SyntheticConfig` field."""

    label: str
    help_text: str


TRAIT_LABELS = {
    "closeness": TraitLabel(
        "Close speakers", "Speakers come in families that differ only in fine detail. n and alpha help."
    ),
    "outliers": TraitLabel("Outliers", "Some training recordings lie far from their speaker. Medians help."),
    "tails": TraitLabel("Heavy tails", "The noise is Student's t. HT-PLDA and length normalisation help."),
}


def bind_query_param(key: str) -> dict[str, Any]:
    """Return the widget arguments that store its value in the URL, and retain it while the widget is not rendered."""
    return {"key": key, "bind": "query-params", "persist_state": "session"}


def select_slider_value(label: str, minimum: float, maximum: float, default: float, step: float, **options: Any) -> Any:
    """Render a slider, and return its value without the rounding error that the steps accumulate."""
    return round(st.slider(label, minimum, maximum, default, step, "%g", **options), 6)


def _select_synthetic_config() -> SyntheticConfig:
    defaults = SyntheticConfig()
    traits: dict[str, Any] = {}
    with st.popover("Traits", icon=":material/science:"):
        st.caption("Random vectors, not speech. Set a trait to 0 to switch it off.")
        for field, (label, help_text) in TRAIT_LABELS.items():
            default = getattr(defaults, field)
            traits[field] = select_slider_value(
                label, 0.0, 1.0, default, 0.1, help=help_text, **bind_query_param(field)
            )
        seed = st.number_input("Seed", 0, 10**6, defaults.seed, **bind_query_param("seed"))
    return SyntheticConfig(**traits, seed=seed)


def select_source(extra_sources: Iterable[CorpusSource] = ()) -> CorpusSource:
    """Select one of `list_sources` or of `extra_sources`. All pages share the selection."""
    sources = list_sources() | {source.id: source for source in extra_sources}
    names_by_id = {source.id: source.name for source in sources.values()}
    source = sources[select_by_id("Corpus", names_by_id, "corpus", INITIAL_CORPUS_ID, width=220)]
    if source.id == SYNTHETIC_CORPUS_ID:
        return build_synthetic_source(_select_synthetic_config())
    if source.row_count > SUBSAMPLING_THRESHOLD:
        help_text = f"Uses fewer recordings of each speaker, for speed. Switch it off to use all {source.row_count:,}."
        if st.toggle("Sample", True, help=help_text, **bind_query_param("sample")):
            return source.subsample_recordings()
    return source


def enter_cost(label: str, default: float, key: str) -> float:
    """Render the input of an error cost."""
    return st.number_input(label, 0.001, 1e6, default, 1.0, "%g", **bind_query_param(key))


def enter_prior(label: str, default: float, key: str, help_text: str | None = None) -> float:
    """Render the input of a target prior."""
    return st.number_input(label, 1e-6, 0.999999, default, 0.01, "%g", help=help_text, **bind_query_param(key))


def select_costs() -> Costs:
    """Select named or custom detection costs."""
    help_text = "The costs of a miss and of a false alarm, and the prior of a target, that every DCF uses."
    name = st.selectbox("Costs", [*NAMED_COSTS, "custom"], help=help_text, width=110, **bind_query_param("dcf"))
    if name in NAMED_COSTS:
        return NAMED_COSTS[name]
    with st.popover("Set costs"):
        return Costs(
            miss=enter_cost("Cost of a miss", SRE08.miss, "cmiss"),
            false_alarm=enter_cost("Cost of a false alarm", SRE08.false_alarm, "cfa"),
            prior=enter_prior("Prior of a target", SRE08.prior, "prior"),
        )
