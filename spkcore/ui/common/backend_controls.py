"""Widgets that edit a `BackendConfig`."""

from collections.abc import Callable, Collection, Mapping
from functools import partial
from typing import Any, NamedTuple

import streamlit as st
from msgspec.structs import asdict

from spkcore.config import BackendConfig
from spkcore.experiment.study import Study
from spkcore.projection.method import Method
from spkcore.projection.registry import PROJECTIONS
from spkcore.scoring.registry import SCORE_NORMS, SCORERS
from spkcore.ui.common.controls import bind_query_param, select_slider_value
from spkcore.ui.common.opening_view import INITIAL_CONFIG
from spkcore.ui.common.state import simplify_config

MAX_DIMENSION = 400
# These sliders are always visible. If the selected projection lacks one, moving it selects the projection given here.
PROJECTION_BY_EXPONENT = {"n": "wlda", "alpha": "fishervoice"}


class Slider(NamedTuple):
    """The control of a bounded number."""

    label: str
    minimum: float
    maximum: float
    step: float
    help_text: str

    def render_widget(self, default: float, **options: Any) -> float:
        return select_slider_value(
            self.label, self.minimum, self.maximum, default, self.step, help=self.help_text, **options
        )


class DimensionLimit(NamedTuple):
    """The control of an optional dimension. The user enters 0 for None."""

    label: str
    help_text: str

    def render_widget(self, default: int | None, **options: Any) -> int | None:
        return st.number_input(self.label, 0, 10**5, default or 0, 10, help=self.help_text, **options) or None


class Choice(NamedTuple):
    """The control of a string with a fixed set of values."""

    label: str
    value_labels: Mapping[str, str]
    help_text: str

    def render_widget(self, default: str, **options: Any) -> str:
        values = list(self.value_labels)
        return st.selectbox(
            self.label, values, values.index(default), self.value_labels.__getitem__, help=self.help_text, **options
        )


class Toggle(NamedTuple):
    """The control of a boolean."""

    label: str
    help_text: str

    def render_widget(self, default: bool, **options: Any) -> bool:
        return st.toggle(self.label, default, help=self.help_text, **options)


Control = Slider | DimensionLimit | Choice | Toggle

# Both tables map `BackendConfig` fields to their controls, in display order.
MAIN_CONTROLS: dict[str, Control] = {
    "n": Slider(
        "Weighting exponent n", 0.0, 10.0, 0.5, "How much more weight close speakers get. At 0 all pairs are equal."
    ),
    "alpha": Slider(
        "Boundary exponent alpha",
        0.0,
        16.0,
        0.5,
        "How sharply the weight decays away from a speaker boundary. At 0 it is uniform.",
    ),
    "dimension": Slider("Dimension", 1, MAX_DIMENSION, 1, "The output dimension of the projection."),
    "distance": Choice(
        "Distance",
        {"euclidean": "Euclidean", "mahalanobis": "Mahalanobis"},
        "The distance between speakers. The weighted-LDA paper's n is 4 for Euclidean and 3 for Mahalanobis.",
    ),
    "neighbors": Slider("R", 1, 10, 1, "How many of each speaker's nearest recordings make a local mean."),
    "nuisance": Slider("Directions removed", 1, 100, 1, "How many within-speaker directions are removed."),
    "eigenvoices": Slider("Eigenvoices", 1, MAX_DIMENSION, 1, "The rank of the speaker space."),
    "cohort_top": Slider("Closest cohort scores", 10, 400, 10, "How many of the highest cohort scores are used."),
    "length_norm": Toggle("Length normalisation", "Scales every vector to one length, which reduces heavy tails."),
    "score_norm": Choice("Score normalisation", SCORE_NORMS, "Rescales scores by those against training speakers."),
}
REGULARIZATION_CONTROLS: dict[str, Control] = {
    "pca": DimensionLimit(
        "PCA first, to at most", "Larger vectors are reduced to this dimension before every other step. 0 is off."
    ),
    "whitening": DimensionLimit("Whitened dimensions", "How many dimensions the whitening step keeps. 0 is all."),
    "shrinkage": Slider("Shrinkage", 0.0, 1.0, 0.05, "Shrinks the within-speaker scatter towards a scaled identity."),
    "plda_shrinkage": Slider("PLDA shrinkage", 0.0, 1.0, 0.05, "Regularises the PLDA, which helps with little data."),
    "balance": Slider(
        "Balance", 0.0, 1.0, 0.05, "At 0 speakers are weighted by their recording counts. At 1 all have equal weight."
    ),
}


def _select_method(label: str, registry: Mapping[str, Method], default: str, **options: Any) -> str:
    """Select a projection or a scorer, and display its description and a popover with its formula."""
    keys = list(registry)
    with st.container(gap="xsmall"):
        row = st.container(horizontal=True, vertical_alignment="bottom", gap="xsmall")
        selected_key = row.selectbox(label, keys, keys.index(default), lambda key: registry[key].name, **options)
        method = registry[selected_key]
        with row.popover("ƒ", help=f"The formula of {method.name}", key=f"{options['key']}-formula"):
            st.latex(method.formula)
        st.caption(method.help)
    return selected_key


def select_backend_config(
    study: Study, get_widget_options: Callable[[str], dict[str, Any]] = bind_query_param
) -> BackendConfig:
    """Render the controls of the selected methods. `get_widget_options(field)` gives each widget its key."""
    values = asdict(INITIAL_CONFIG)

    def render_controls(controls: Mapping[str, Control], fields: Collection[str]) -> None:
        for field, control in controls.items():
            if field in fields:
                values[field] = control.render_widget(values[field], **get_widget_options(field))

    values["projection"] = _select_method(
        "Projection", PROJECTIONS, values["projection"], **get_widget_options("projection")
    )
    projection_fields = PROJECTIONS[values["projection"]].fields
    projection_key = get_widget_options("projection")["key"]
    for field, projection in PROJECTION_BY_EXPONENT.items():
        is_used = field in projection_fields
        on_change = None if is_used else partial(st.session_state.update, {projection_key: projection})
        with st.container(gap=None):
            value = MAIN_CONTROLS[field].render_widget(values[field], on_change=on_change, **get_widget_options(field))
            if is_used:
                values[field] = value
            else:
                st.caption(f"Moving it selects {PROJECTIONS[projection].name}.")
    render_controls(MAIN_CONTROLS, set(projection_fields) - set(PROJECTION_BY_EXPONENT))

    values["scorer"] = _select_method("Scorer", SCORERS, values["scorer"], **get_widget_options("scorer"))
    scorer_fields = SCORERS[values["scorer"]].fields
    render_controls(MAIN_CONTROLS, [*scorer_fields, "length_norm", "score_norm"])
    if values["score_norm"] == "as-norm":
        render_controls(MAIN_CONTROLS, ["cohort_top"])

    with st.expander("Regularisation"):
        render_controls(REGULARIZATION_CONTROLS, ["pca", *projection_fields, *scorer_fields])
    return simplify_config(BackendConfig(**values), study)
