"""The editable list of systems in the sidebar of Compare."""

import html

import streamlit as st

from spkcore.experiment.compare import rename_reduced_systems
from spkcore.experiment.systems import ComparedSystem, SystemSpec, contenders
from spkcore.plots.style import get_method_color
from spkcore.ui.common.backend_controls import select_backend_config
from spkcore.ui.common.display import display_input_errors
from spkcore.ui.common.sources import CorpusStudies
from spkcore.ui.common.state import SystemList, get_compared_systems


@st.dialog("Add a system")
def _open_add_system_dialog(studies: CorpusStudies, system_list: SystemList) -> None:
    with display_input_errors():
        # The button is in the first row, so that it is visible without scrolling.
        first_row = st.container(horizontal=True, vertical_alignment="bottom")
        vector_set_name = first_row.selectbox("Vectors", list(studies), key="new-vectors")
        config = select_backend_config(studies[vector_set_name], lambda field: {"key": f"new-{field}"})
        if first_row.button("Add", width=120, type="primary", key="add"):
            system_list.add_system(SystemSpec(vector_set_name, config))
            st.rerun()


def _render_system_row(system: ComparedSystem, index: int, system_list: SystemList) -> None:
    color = get_method_color(system.family)
    with st.container(horizontal=True, vertical_alignment="center", gap="xsmall", wrap=False):
        st.html(f'<div class="spk-system" style="border-color: {color}">{html.escape(system.name)}</div>')
        st.button(
            "",
            key=f"remove-{index}",
            icon=":material/close:",
            type="tertiary",
            help="Remove this system",
            on_click=system_list.remove_system,
            args=(index,),
        )


def select_compared_systems(studies: CorpusStudies) -> tuple[ComparedSystem, ...]:
    """Render the back ends to compare, and return them."""
    system_list = get_compared_systems(studies)
    systems = rename_reduced_systems(studies, contenders(system_list.specs))
    st.subheader("Systems", anchor=False)
    with st.container(gap="xsmall"):
        for index, system in enumerate(systems):
            _render_system_row(system, index, system_list)
    if st.button("Add a system", icon=":material/add:", width="stretch"):
        _open_add_system_dialog(studies, system_list)
    return tuple(systems)
