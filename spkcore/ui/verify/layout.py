"""The containers that the three tasks of the Verify page fill."""

from typing import NamedTuple

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from spkcore.ui.verify.playback import PendingPlot


class PageLayout(NamedTuple):
    """`heading` stays on the screen while the page scrolls. `inputs` and `results` are columns below it."""

    heading: DeltaGenerator
    inputs: DeltaGenerator
    results: DeltaGenerator
    pending_plots: list[PendingPlot]  # of the recordings in `inputs`, which are drawn after the decision


def create_layout() -> PageLayout:
    """Add the empty containers to the page."""
    heading = st.container(key="decision", gap=None)
    input_column, result_column = st.columns(2, gap="medium")
    return PageLayout(heading, input_column, result_column, [])
