"""The notes of a result: those that qualify its figures are displayed with them, and the others on request."""

from collections.abc import Sequence

import streamlit as st

from spkcore.experiment.export import select_caveats
from spkcore.ui.common.display import display_notes
from spkcore.utils.notices import Notice


def display_caveats(notes: Sequence[Notice]) -> None:
    """Display the notes that make a figure optimistic or change what it covers."""
    with st.container(key="caveats"):
        display_notes(select_caveats(notes))


def display_other_notes(notes: Sequence[Notice]) -> None:
    """Display the notes that `display_caveats` omits, in a closed expander."""
    caveats = select_caveats(notes)
    if other_notes := [note for note in notes if note not in caveats]:
        with st.expander("Notes on the data and the method"):
            display_notes(other_notes)
