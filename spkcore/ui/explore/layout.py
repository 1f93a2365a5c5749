"""The containers of the Explore page, which are filled in order of urgency and not of position."""

from typing import NamedTuple

import streamlit as st
from streamlit.delta_generator import DeltaGenerator


class PageLayout(NamedTuple):
    """The containers, in the order of their positions. style.css wraps the three panels to the window's width."""

    verdict: DeltaGenerator
    metrics_row: DeltaGenerator
    notices: DeltaGenerator
    det_panel: DeltaGenerator
    effect_panel: DeltaGenerator
    embedding_panel: DeltaGenerator


def create_layout() -> PageLayout:
    """Add the empty containers to the page."""
    verdict = st.container(key="verdict", gap=None)
    metrics_row = st.container(horizontal=True, vertical_alignment="center")
    notices = st.container()
    with st.container(horizontal=True, gap="medium", key="plots"):
        panels = [st.container(key=f"{name}-panel") for name in ("det", "effect", "embedding")]
    return PageLayout(verdict, metrics_row, notices, *panels)
