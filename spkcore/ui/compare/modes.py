"""The kinds of comparison that the Compare page offers."""

import streamlit as st

from spkcore.ui.common.url_state import select_by_id

# The values of the URL parameter `table`.
CUSTOM_MODE = "Your systems"
SCORE_FILES_MODE = "Score files"
WLDA_PAPER_MODE = "Paper A"
FISHERVOICE_PAPER_MODE = "Paper B"
SAVED_MODE = "Saved"

MODE_LABELS = {
    CUSTOM_MODE: "Your systems",
    SCORE_FILES_MODE: "Score files alone",
    WLDA_PAPER_MODE: "Weighted LDA (Kanagasundaram and others, 2012)",
    FISHERVOICE_PAPER_MODE: "Fishervoice (Li, Jiang and Meng, 2010)",
    SAVED_MODE: "Saved",
}
MODE_DESCRIPTIONS = {
    SCORE_FILES_MODE: "Any toolkit's scores and a key, with breakdowns, calibration and fusion. No corpus is needed.",
    WLDA_PAPER_MODE: "The weighted-LDA paper's seven systems, at its settings: HT-PLDA, with and without S-norm. "
    "Fishervoice and Gaussian PLDA are added for comparison.",
    FISHERVOICE_PAPER_MODE: "The Fishervoice paper's task: closed-set identification of the enrolled speakers.",
    SAVED_MODE: "Comparisons that are saved in the workspace.",
}


def select_mode() -> str:
    """Select one of `MODE_LABELS`, and display its description."""
    mode = select_by_id("Comparison", MODE_LABELS, "table", CUSTOM_MODE, widget=st.radio)
    if mode in MODE_DESCRIPTIONS:
        st.caption(MODE_DESCRIPTIONS[mode])
    return mode
