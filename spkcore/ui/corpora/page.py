"""The layout of the Corpora page."""

import streamlit as st

from spkcore.ui.common.display import escape_markdown
from spkcore.ui.common.entries import describe_corpus
from spkcore.ui.common.jobs import render_unfinished_jobs
from spkcore.ui.common.session import get_workspace
from spkcore.ui.common.url_state import get_url_values, set_url_values
from spkcore.ui.corpora.details import render_corpus_details
from spkcore.ui.corpora.forms import OPEN_CORPUS_KEY, render_add_corpus_forms


def _render_list_item(label: str, corpus_id: str, is_selected: bool) -> None:
    st.button(
        label,
        key=f"open-{corpus_id or 'new'}",
        type="secondary" if is_selected else "tertiary",
        width="stretch",
        on_click=set_url_values,
        args=(OPEN_CORPUS_KEY, [corpus_id] if corpus_id else None),
    )


def render_page() -> None:
    """Render the page: the selected corpus, or the forms that add one."""
    render_unfinished_jobs(["Download"])
    entries_by_id = {entry.id: entry for entry in get_workspace().corpora.list_entries()}
    selected_id, *_ = get_url_values(OPEN_CORPUS_KEY) or [""]
    selected_entry = entries_by_id.get(selected_id)

    with st.sidebar.container(gap="xsmall", key="corpus-list"):
        _render_list_item(":material/add: **Add a corpus**", "", is_selected=selected_entry is None)
        for entry in entries_by_id.values():
            label = f"**{escape_markdown(entry.name)}**  \n:gray[{describe_corpus(entry)}]"
            _render_list_item(label, entry.id, is_selected=entry is selected_entry)
    st.sidebar.caption("The built-in corpora are always in Explore and Compare.")

    if selected_entry:
        render_corpus_details(selected_entry)
    else:
        render_add_corpus_forms()
