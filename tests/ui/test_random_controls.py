"""Explore and Compare must display a result after every step of a seeded random sequence of control changes."""

import random

import pytest

from spkcore import bundle
from spkcore.experiment.results import METRIC_TITLES
from spkcore.experiment.study import Study
from spkcore.projection.registry import PROJECTIONS
from spkcore.scoring.registry import SCORE_NORMS, SCORERS
from spkcore.ui.common.display import escape_markdown
from spkcore.utils.errors import InputError

TAB_LABELS = {
    "explore": {"view": ["Scores", "Calibration", "Diagnostics"]},
    "compare": {"tab": ["Results", "Sweeps", "Errors", "Export"], "paper": ["Tables", "Results", "Sweeps", "Errors"]},
}
# AppTest sets a selectbox by its value, but lists only its labels.
SELECTBOX_VALUES = {
    "projection": PROJECTIONS,
    "scorer": SCORERS,
    "score_norm": SCORE_NORMS,
    "metric": METRIC_TITLES,
    "distance": ["euclidean", "mahalanobis"],
    "breakdown": [""],
    "sweep": ["neighbors"],
    "against": ["neighbors"],
    "table": ["Your systems", "Score files", "Paper A", "Paper B", "Saved"],
}
CORPUS_OPTIONS = {
    "small": {},
    "tiny": {"speaker_count": 6, "recording_count": 2, "dimensions": [("thin", 2), ("line", 1)]},
}
# Only views that hold out training speakers may show an error, and only these: the tiny corpus has too few speakers,
# and an extreme configuration, such as a dimension of 1, may be no better than chance.
HELD_OUT_ERROR_PREFIXES = ("Holding out training speakers", "The scores do no better than chance")
# A text of the result that each tab displays.
TAB_RESULT_TEXTS = {
    "Scores": "False alarms",
    "Calibration": "Tippett plot",
    "Diagnostics": "Eigenvalues",
    "Results": "DET curves",
    "Sweeps": "K is a front-end setting",
    "Errors": "The worst trials",
    "Export": "spkcore compare",
    "Tables": "The lowest mean EER",
}


def change_random_control(app, rng):
    widgets = [*app.selectbox, *app.selectbox, *app.slider, *app.toggle, *app.number_input, *app.multiselect]
    widgets += [*app.radio, *(button for button in app.button if button.label in ("Pin", "Unpin", ""))]
    widget = rng.choice([widget for widget in widgets if widget.key not in ("corpus", "folds", "by")])
    if widget.type in ("selectbox", "radio"):
        values_by_label = {widget.format_func(value): value for value in SELECTBOX_VALUES.get(widget.key, ())}
        label = rng.choice(widget.options)
        widget.set_value(values_by_label.get(label, label))
    elif widget.type == "slider":
        widget.set_value(type(widget.value)(rng.choice([widget.min, widget.max, widget.min + 4 * widget.step])))
    elif widget.type == "number_input":
        widget.set_value(type(widget.value)(rng.choice([widget.min, widget.max, min(widget.max, 5)])))
    elif widget.type == "toggle":
        widget.set_value(not widget.value)
    elif widget.type == "multiselect":
        widget.set_value(rng.sample(widget.options, rng.randint(0, min(2, len(widget.options)))))
    else:
        widget.click()


def get_expected_text(app, page_name, open_tabs):
    """Return a text that the page contains only if it displays the result that its controls ask for."""
    if page_name == "explore":
        return TAB_RESULT_TEXTS[open_tabs["view"]]
    mode = app.radio("table").value
    if mode == "Saved":
        return "Nothing is saved yet"
    if mode == "Score files":
        return "Upload one or more score files"
    if mode == "Paper B":
        return "Identification accuracy"
    if mode == "Paper A":
        return TAB_RESULT_TEXTS[open_tabs["paper"]]
    if not any(button.key == "remove-0" for button in app.button) and not app.multiselect("models").value:
        return "Add a system in the sidebar"
    return TAB_RESULT_TEXTS[open_tabs["tab"]]


def get_expected_errors(app, page_name, open_tabs):
    """Return the message of the error that the library raises for the open held-out view, as a list."""
    try:
        if page_name == "explore" and open_tabs["view"] == "Calibration":
            selection = app.session_state["selection"]
            build_study(selection).compute_llrs(selection.config, app.selectbox("condition").value)
        elif any(toggle.key == "best" and toggle.value for toggle in app.toggle):
            Study(next(iter(bundle.load_vector_sets().values()))).build_fold_factories()
    except InputError as error:
        assert str(error).startswith(HELD_OUT_ERROR_PREFIXES)
        return [escape_markdown(error)]
    return []


def build_study(selection):
    """Return a study that shares no cached results with the page."""
    return Study(selection.source.load_vector_sets()[selection.vector_set_name])


def assert_page_has_result(app, page_name, open_tabs):
    assert not app.exception, (app.exception[0].message, app.exception[0].stack_trace[-2:], app.query_params)
    assert not app.warning
    errors = [error.value for error in app.error]
    assert errors == get_expected_errors(app, page_name, open_tabs), f"Errors {errors} at {app.query_params}"
    if page_name == "explore":
        selection = app.session_state["selection"]
        roc = build_study(selection).compute_roc(selection.config, app.selectbox("condition").value)
        assert app.metric[0].value == f"{roc.eer:.2%}"
        assert "The axes have no unit" in app.get_text()
    if not errors:
        texts = [app.get_text(), *(metric.label for metric in app.metric), *(code.value for code in app.code)]
        assert get_expected_text(app, page_name, open_tabs) in " ".join(texts), app.query_params


@pytest.mark.filterwarnings("error::DeprecationWarning", "error::FutureWarning", "error::RuntimeWarning")
@pytest.mark.parametrize("corpus_size", CORPUS_OPTIONS)
@pytest.mark.parametrize(("page_name", "step_count"), [("explore", 40), ("compare", 16)])
def test_random_controls_give_a_result(open_vector_page, caplog, page_name, step_count, corpus_size):
    rng = random.Random(0)
    app = open_vector_page(page_name, CORPUS_OPTIONS[corpus_size])
    for _ in range(step_count):
        change_random_control(app, rng)
        open_tabs = {key: rng.choice(labels) for key, labels in TAB_LABELS[page_name].items()}
        for key, label in open_tabs.items():
            app.session_state[key] = label
        app.query_params.update(open_tabs)  # Tabs that were not rendered in the last run read the URL instead.
        assert_page_has_result(app.run(), page_name, open_tabs)
    assert "deprecat" not in caplog.text.lower()


@pytest.mark.parametrize("page_name", TAB_LABELS)
def test_result_assertion_fails_on_an_error_box(open_vector_page, monkeypatch, page_name):
    def raise_input_error(*arguments):
        raise InputError("Scoring failed.")

    monkeypatch.setattr(Study, "scores", raise_input_error)
    app = open_vector_page(page_name)
    open_tabs = {key: labels[0] for key, labels in TAB_LABELS[page_name].items()}
    with pytest.raises(AssertionError, match="Scoring failed"):
        assert_page_has_result(app, page_name, open_tabs)
