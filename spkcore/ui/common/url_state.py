"""Selections that are stored in the URL by id, so that they survive a rename, a reload, Back and a page switch.

Streamlit's own `bind="query-params"` stores an option's label, which changes when its workspace entry is renamed.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NoReturn

import streamlit as st
from streamlit.runtime.scriptrunner import get_script_run_ctx

from spkcore.ui import get_page_path
from spkcore.ui.common.display import display_warnings

_STATE_KEY = "url-values"


def set_url_values(key: str, values: Sequence[str] | None) -> None:
    """Store `values` in the session and in the URL parameter `key`. None removes the parameter."""
    st.session_state.setdefault(_STATE_KEY, {})[key] = values
    url_values = [] if values is None else list(values) or [""]  # "key=" is the empty list
    if st.query_params.get_all(key) == url_values:
        return
    if url_values:
        st.query_params[key] = url_values
    else:
        del st.query_params[key]


def get_url_values(key: str) -> Sequence[str] | None:
    """Return the values of the URL parameter `key`, or None if it is unset.

    A page switch clears the URL parameters, so a missing one is restored from the session, except after Back.
    """
    context = get_script_run_ctx()
    values: Sequence[str] | None
    if key in st.query_params:
        values = [value for value in st.query_params.get_all(key) if value]
    elif context and context.is_history_navigation:
        values = None
    else:
        values = st.session_state.get(_STATE_KEY, {}).get(key)
    set_url_values(key, values)
    return values


def switch_page(page_name: str, **values_by_key: Sequence[str] | None) -> NoReturn:
    """Open another page with these URL parameters. The current page's URL is unchanged, so that Back restores it."""
    st.session_state.setdefault(_STATE_KEY, {}).update(values_by_key)
    query_params = {key: values for key, values in values_by_key.items() if values}
    st.switch_page(get_page_path(page_name), query_params=query_params)


def _resolve_ids(key: str, labels_by_id: Mapping[str, str]) -> list[str]:
    """Return the ids that the URL parameter `key` holds, by id or by label, and report any that no longer exists."""
    ids_by_text = {label: id_ for id_, label in labels_by_id.items()} | {id_: id_ for id_ in labels_by_id}
    texts = get_url_values(key) or []
    ids = [ids_by_text[text] for text in texts if text in ids_by_text]
    if len(ids) < len(texts):
        display_warnings(["Your selection was deleted or is not available here, so it has changed."])
    return list(dict.fromkeys(ids))


def select_by_id(
    label: str,
    labels_by_id: Mapping[str, str],
    key: str,
    default_id: str | None = None,
    widget: Callable[..., Any] = st.selectbox,
    **options: Any,
) -> str:
    """Select a key of `labels_by_id`, whose labels must be distinct, with any single-choice `widget`.

    The initial selection is `default_id`, which is omitted from the URL, or else the first id.
    """

    def store_id(selected_id: str) -> None:
        set_url_values(key, None if selected_id == default_id else [selected_id])

    fallback_id = next(iter(labels_by_id)) if default_id is None else default_id
    selected_id = next(iter(_resolve_ids(key, labels_by_id)), fallback_id)
    store_id(selected_id)
    st.session_state[key] = selected_id
    widget(
        label,
        list(labels_by_id),
        format_func=lambda id_: labels_by_id.get(id_, id_),
        key=key,
        on_change=lambda: store_id(st.session_state[key]),
        **options,
    )
    return selected_id


def select_several_by_id(label: str, labels_by_id: Mapping[str, str], key: str, **options: Any) -> list[str]:
    """Select any number of keys of `labels_by_id`, whose labels must be distinct."""
    selected_ids = _resolve_ids(key, labels_by_id)
    set_url_values(key, selected_ids or None)
    st.session_state[key] = selected_ids
    st.multiselect(
        label,
        list(labels_by_id),
        format_func=lambda id_: labels_by_id.get(id_, id_),
        key=key,
        on_change=lambda: set_url_values(key, st.session_state[key] or None),
        **options,
    )
    return selected_ids
